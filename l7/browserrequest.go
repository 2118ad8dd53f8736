package l7

import (
	"bytes"

	"seawall/l7/internal/provenance"
	"seawall/l7/internal/wire"
)

// isNavigation reports whether a browser will show the reply. Over plain HTTP it sends no Sec-Fetch-Mode.
func isNavigation(r *wire.Request) bool {
	return string(r.Method) == "GET" && r.BodySize == 0 && !r.WebSocket && isShown(r)
}

func isShown(r *wire.Request) bool {
	if !prefersHTML(r.First(wire.Accept)) {
		return false
	}
	mode := r.Named("sec-fetch-mode")
	// A service worker that passes a navigation on may make it same-origin.
	return mode == nil || string(mode) == "navigate" || string(mode) == "same-origin"
}

// isPage reports a navigation that is not known to be a frame's. A frame in another site can neither
// send nor set the shield's cookies.
func isPage(r *wire.Request) bool {
	if !isNavigation(r) {
		return false
	}
	destination := r.Named("sec-fetch-dest")
	return destination == nil || string(destination) == "document" || string(destination) == "empty"
}

// isForm reports a form that a browser submits, from any site.
func isForm(r *wire.Request) bool {
	return string(r.Method) == "POST" && isShown(r) && (r.Has(wire.Origin) || r.Named("sec-fetch-mode") != nil)
}

func isRobotsFile(r *wire.Request) bool {
	path, _, _ := bytes.Cut(r.Target, []byte{'?'})
	return string(path) == "/robots.txt" && (string(r.Method) == "GET" || r.IsHead())
}

// belongsToPage reports a request that a browser makes for a page which it shows already: a form, a
// frame, an asset, a script's call. No challenge can be shown in its place.
func (x *exchange) belongsToPage() bool {
	r := &x.request
	switch {
	case x.browser.page:
		return false
	case isNavigation(r), isForm(r):
		return true
	}
	if site := r.Named("sec-fetch-site"); site != nil {
		return string(site) == "same-origin" || string(site) == "same-site"
	}
	return provenance.IsAt(r.Named("referer"), x.publicHost()) || provenance.IsAt(r.First(wire.Origin), x.publicHost())
}
