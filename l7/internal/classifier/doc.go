// Package classifier says who is asking: it turns the evidence in a request into a rank and a place among its peers.
//
// An address says little, since a fleet has a new one for each request, and a solved puzzle says little. What tells
// is the application's own session, a history from before the overload, and being one of very many that look alike.
// A [Classifier] remembers addresses and shapes in tables of a fixed size. It does no I/O, reads no clock and takes no lock.
package classifier
