// Package recent remembers which hashes were seen lately, in a fixed size and without a lock.
package recent

import (
	"sync/atomic"
	"time"

	"seawall/counters"
)

// Set has cells that hold half of a hash and a time in seconds. A collision forgets the older hash.
type Set []atomic.Uint64

func (s Set) cell(hash uint64) *atomic.Uint64 { return &s[hash%uint64(len(s))] }

func seconds(now counters.Instant) uint32 { return uint32(time.Duration(now) / time.Second) }

// Add writes only a change, as all loops share the cache line.
func (s Set) Add(hash uint64, now counters.Instant) {
	if cell, mark := s.cell(hash), hash>>32<<32|uint64(seconds(now)); cell.Load() != mark {
		cell.Store(mark)
	}
}

func (s Set) Remove(hash uint64) {
	if cell := s.cell(hash); cell.Load()>>32 == hash>>32 {
		cell.Store(0)
	}
}

// Has reports whether the hash was added within the given time.
func (s Set) Has(hash uint64, within time.Duration, now counters.Instant) bool {
	held := s.cell(hash).Load()
	return held>>32 == hash>>32 && int32(seconds(now)-uint32(held)) <= int32(within/time.Second)
}
