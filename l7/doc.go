// Package l7 is the HTTP proxy: strict in what it accepts, byte-faithful in what it forwards.
//
// A request is sequential code on a coroutine of a netedge loop. It passes the steps that the function
// order lists, in request.go; each step has a package under internal. The invariants:
//
//   - Nothing blocks: every wait is a netedge.Conn.Wait.
//   - Passing or refusing a small request on an open connection allocates nothing.
//   - An upstream never gets a complete request that crossed a cap.
//   - A reply that was cut short never looks whole to the client.
package l7
