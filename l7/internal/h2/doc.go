// Package h2 is the front for HTTP/2 (RFC 9113). Each stream runs on a netedge connection of its own,
// fills a request, and writes its reply as frames.
//
//   - A session buffers at most one flow-control window of input, and about one batch of output.
//   - Frames that move no request forward draw on an allowance; a client that spends it is cut off.
//
// There is no server push, and priorities are ignored.
package h2
