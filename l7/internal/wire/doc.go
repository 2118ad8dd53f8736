// Package wire reads HTTP/1.0 and 1.1 from bytes, and refuses whatever two readers might frame in two ways.
//
// A strict scan finds the end of a head, indexes its lines and refuses what is ambiguous. fasthttp then
// reads exactly those bytes, and says what they mean: method, target, version, status, length and whether
// the connection stays. What is forwarded are the scanned lines themselves. Errors never quote the input.
//
// Only replies are ever repaired: a head is rewritten in clean form, and then read in the same strict way.
package wire

import (
	"errors"
	"fmt"
)

// What can be wrong with a message.
var (
	ErrMalformed = errors.New("malformed HTTP")
	ErrTooLarge  = errors.New("head too large")
	// ErrLongTarget is the ErrTooLarge of a head that is cut within its target.
	ErrLongTarget = fmt.Errorf("%w: the target is too long", ErrTooLarge)
)
