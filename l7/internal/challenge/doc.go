// Package challenge sets browsers a proof of work, and gives those that solve it a pass.
//
// It keeps no state and reads no clock: a puzzle and a pass each carry a time, and a signature over that
// time and the client's network or, under the shield, the browser's id.
// docs/reference/challenge.md has the protocol. Its invariants:
//
//   - A pass ends a fixed time after its puzzle was set, so handing a solution in again gains nothing.
//   - Nothing in a page comes from the client, except the escaped end of its target in a refresh.
//   - Setting a puzzle and checking a solution or a pass allocate nothing.
package challenge
