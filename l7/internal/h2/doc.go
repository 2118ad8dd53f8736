// Package h2 serves HTTP/2 (RFC 9113) by turning each stream into an HTTP/1.1 request on a netedge
// stream, and its reply back into frames. Screening, cache, queue and forwarding are thus the same
// code for both versions.
//
//   - The request that is made has one request line, valid field lines and a framing of our own, whatever
//     the client sent. It is then parsed as strictly as any other.
//   - A session and its streams run on one loop, so nothing is locked.
//   - A session buffers at most one flow-control window of input, and about one batch of output.
//   - Frames that move no request forward draw on an allowance; a client that spends it is cut off.
//
// There is no server push, and priorities are ignored.
package h2
