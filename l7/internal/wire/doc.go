// Package wire reads HTTP/1.0 and 1.1 from bytes, and refuses whatever two readers might frame in two ways.
//
// A strict scan finds the lines of a head, and fasthttp then parses exactly those bytes. Nothing is
// copied or rewritten: what is forwarded are the scanned lines themselves. Errors never quote the input.
package wire

import "errors"

// What can be wrong with a message.
var (
	ErrMalformed = errors.New("malformed HTTP")
	ErrTooLarge  = errors.New("head too large")
)
