// Package h2upstream is the transport for upstreams that speak HTTP/2 (RFC 9113).
//
//   - Each loop has connections of its own to a server. A connection runs on a coroutine that belongs to no
//     client, and wakes the requests whose streams have news. Nothing is locked.
//   - No request is sent before the server's SETTINGS have come. When its streams are all taken, another
//     connection is opened, so a request never waits behind a long stream.
//   - A stream buffers at most one window of its reply. The connection's window covers those of all its
//     streams, so a slow client holds up no other.
//   - A request that the server has not begun, by its own word, is sent again whatever its method.
package h2upstream
