// Package loopback reserves ports on 127.0.0.1 and dials them from other
// loopback addresses, so that one machine can play thousands of clients.
//
// A Port is the only thing that can be dialled, and the only way to get one is
// to reserve it: load never leaves the machine or meets a server that was
// already there.
package loopback
