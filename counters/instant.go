package counters

import "time"

// Instant is a time in nanoseconds, not negative. Those of Table.Now are close to Unix time but never jump.
type Instant int64

// Add returns the instant d later.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

func (i Instant) seconds() uint64 { return uint64(i) / uint64(time.Second) }

// coarse is i in units of about a millisecond, which fits in coarseBits.
func (i Instant) coarse() uint64 { return uint64(max(i, 0)) >> coarseShift }

func fromCoarse(c uint64) Instant { return Instant(c & coarseMask << coarseShift) }

const (
	coarseShift = 20
	coarseBits  = 63 - coarseShift
	coarseMask  = 1<<coarseBits - 1
)

// signed reads the low bits of a difference between two wrapping counters as a signed number.
func signed(difference uint64, bits uint) int64 {
	return int64(difference<<(64-bits)) >> (64 - bits)
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
