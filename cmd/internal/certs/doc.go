// Package certs finds each site's certificate for a handshake, and keeps those from ACME fresh, through certmagic.
//
//   - Handshakes and validations are answered from memory. Nothing that a client sends causes I/O, let alone an order.
//   - A certificate is served until another has taken its place, whatever the authority, the disk or Redis does.
//   - Nodes that share a Redis and a secret order each certificate once, and all of them answer its validation.
package certs
