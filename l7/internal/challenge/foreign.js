// A sandboxed frame belongs to no site, so the browser says cross-site and keeps its Strict cookies back.
function repeatFromFrame(stop) {
  var frame = document.createElement("iframe");
  onmessage = function (message) {
    if (message.source === frame.contentWindow) stop("The check is done. Reload the page to go on.");
  };
  frame.hidden = true;
  frame.setAttribute("sandbox", "allow-scripts allow-top-navigation allow-downloads");
  frame.name = stepAside();
  frame.srcdoc = "<script>{{frameScript}}<\/script>";
  document.body.appendChild(frame);
}
