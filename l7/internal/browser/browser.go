// Package browser tells from a request's fields what a browser wants it for.
package browser

import (
	"bytes"

	"seawall/l7/internal/wire"
)

// PrefersHTML reads an Accept field.
func PrefersHTML(accept []byte) bool {
	html, json := bytes.Index(accept, []byte("text/html")), bytes.Index(accept, []byte("json"))
	return html >= 0 && (json < 0 || html < json)
}

// IsNavigation reports whether a browser will show the reply. Over plain HTTP it sends no Sec-Fetch-Mode.
func IsNavigation(r *wire.Request) bool {
	return string(r.Method) == "GET" && r.BodySize == 0 && !r.Upgrades && isShown(r)
}

func isShown(r *wire.Request) bool {
	if !PrefersHTML(r.First(wire.Accept)) {
		return false
	}
	mode := r.Named("sec-fetch-mode")
	// A service worker that passes a navigation on may make it same-origin.
	return mode == nil || string(mode) == "navigate" || string(mode) == "same-origin"
}

// IsPage reports a navigation that is not known to be a frame's. A frame in another site can neither
// send nor set the shield's cookies.
func IsPage(r *wire.Request) bool {
	if !IsNavigation(r) {
		return false
	}
	destination := r.Named("sec-fetch-dest")
	return destination == nil || string(destination) == "document" || string(destination) == "empty"
}

// IsForm reports a form that a browser submits, from any site.
func IsForm(r *wire.Request) bool {
	return string(r.Method) == "POST" && isShown(r) && (r.Has(wire.Origin) || r.Named("sec-fetch-mode") != nil)
}

// IsAsset reports whether a request seems to be for a part of a page. Over plain HTTP a browser sends no Sec-Fetch-Dest.
func IsAsset(r *wire.Request) bool {
	if string(r.Method) != "GET" {
		return false
	}
	switch string(r.Named("sec-fetch-dest")) {
	case "image", "style", "script", "font", "manifest":
		return true
	}
	path := r.Path()
	switch string(path[bytes.LastIndexByte(path, '.')+1:]) {
	case "css", "js", "mjs", "png", "jpg", "jpeg", "gif", "webp", "avif", "svg", "ico", "woff", "woff2":
		return true
	}
	return false
}

// SaysRobot reports whether the user agent calls itself a crawler or a monitor. Anybody can say so.
func SaysRobot(r *wire.Request) bool {
	agent := r.Named("user-agent")
	for _, word := range [...]string{"bot", "Bot", "pider", "rawl", "onitor", "ptime", "+http"} {
		if bytes.Contains(agent, []byte(word)) {
			return true
		}
	}
	return false
}
