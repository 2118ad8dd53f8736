// Package handover starts a successor process and passes it open sockets.
//
// The successor gets a pipe as descriptor 3 and the sockets from 4 on. A variable of its environment names them,
// and gives this protocol's version. It writes to the pipe that it serves, or why it cannot, and closes it.
//
// Invariants:
//   - The predecessor serves until it has read that the successor does. Any other outcome changes nothing for it.
//   - No copy of a socket stays open here, so that a port which is closed later is really closed.
//   - A successor may hand over in turn while its predecessor still drains.
//
// The last two are why this is not cloudflare/tableflip, which holds on to its copies and waits for the predecessor.
package handover
