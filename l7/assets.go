package l7

import (
	"bytes"

	"seawall/l7/internal/wire"
)

// isAsset reports whether a request seems to be for a part of a page. Over plain HTTP a browser sends no Sec-Fetch-Dest.
func isAsset(r *wire.Request) bool {
	if string(r.Method) != "GET" {
		return false
	}
	switch string(r.Named("sec-fetch-dest")) {
	case "image", "style", "script", "font", "manifest":
		return true
	}
	path, _, _ := bytes.Cut(r.Target, []byte{'?'})
	switch string(path[bytes.LastIndexByte(path, '.')+1:]) {
	case "css", "js", "mjs", "png", "jpg", "jpeg", "gif", "webp", "avif", "svg", "ico", "woff", "woff2":
		return true
	}
	return false
}
