package counters

import (
	"iter"
	"math/bits"
	"sync/atomic"
)

// bitmap is a set of cells, by index. It lies in the file, so it cannot overflow and it survives a crash.
type bitmap []atomic.Uint64

func (b bitmap) set(i int) {
	if word, bit := &b[i/64], uint64(1)<<(i%64); word.Load()&bit == 0 {
		word.Or(bit)
	}
}

// clear reports whether it was this call that removed i.
func (b bitmap) clear(i int) bool {
	bit := uint64(1) << (i % 64)
	return b[i/64].And(^bit)&bit != 0
}

func (b bitmap) count() (n int) {
	for i := range b {
		n += bits.OnesCount64(b[i].Load())
	}
	return n
}

// all yields the members, each at most once, without removing them.
func (b bitmap) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range b {
			for word := b[i].Load(); word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
