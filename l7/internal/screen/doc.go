// Package screen decides what becomes of a request, cheapest refusal first.
//
//   - Screening touches no socket, reads no clock and never waits, so tests and tools run the code
//     that serves traffic. It asks its caller to wait, and resumes where it stopped.
//   - Passing and refusing allocate nothing, except to verify a token that is not remembered.
//   - A request that one of a route's limits refuses spends nothing of the others. The limit per
//     address and the joint rule see every request.
//   - Text that a client chooses reaches the counters only as a digest, salted with its key's name.
package screen
