// Package gate stands before one upstream, and joins the parts of the shield: the limiter says whether a seat is free,
// the classifier who is asking, the scheduler who goes next, and the ladder what becomes of those who wait.
//
// While a seat is free and nobody waits, a request costs a look-up in two tables. A [Gate] holds fixed tables and a few
// small nodes for each queued request, so its memory does not grow with the number of clients. It does no I/O, reads
// no clock, and holds its lock only briefly.
package gate
