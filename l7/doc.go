// Package l7 is the HTTP/1.0 and 1.1 proxy: strict in what it accepts, byte-faithful in what it forwards.
//
// A request is parsed, screened, received, forwarded and accounted for, in that order, by sequential
// code on a coroutine of a netedge loop; exchange.go holds that sequence. Its invariants:
//
//   - Nothing blocks: every wait is a netedge.Conn.Wait.
//   - Passing or refusing a small request on an open connection allocates nothing.
//   - An upstream never gets a complete request that crossed a cap, and never gets one twice unless
//     that is harmless.
//   - An upstream connection is reused only after a whole request and a whole reply, with no byte over.
//   - A reply that was cut short never looks whole to the client.
package l7
