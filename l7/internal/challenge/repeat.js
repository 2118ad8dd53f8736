// The browser hides a text fragment from location, but not from the record of the navigation.
function askedURL() {
  var entry = performance.getEntriesByType && performance.getEntriesByType("navigation")[0];
  return entry && entry.name.indexOf(":~:") > 0 ? entry.name : location.href;
}

function hasFragment() {
  return askedURL().indexOf("#") >= 0;
}

// A reload would keep this page's scroll position, and going to the same address with a fragment would
// load nothing. So the page first takes a slightly different address.
function stepAside() {
  var url = askedURL(), bare = url.split("#")[0];
  if (url !== bare) history.replaceState(null, "", bare + (bare.indexOf("?") < 0 ? "?" : "&"));
  return url;
}

function repeat() {
  location.replace(stepAside());
}
