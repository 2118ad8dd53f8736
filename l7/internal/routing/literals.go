package routing

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"seawall/l7/internal/glob"
)

const (
	gramSize = 4
	// longestStride trades tests for candidates: the more grams a pattern is filed under, the commoner they are.
	longestStride = 3
	// bitsPerPattern keeps false alarms of the filter to about one for every few texts.
	bitsPerPattern = 256
)

// literals finds the patterns that may match a text, in any letter case. A search tests one bit for the four bytes at every stride-th
// place of the text; unlike an automaton's steps, those tests do not wait for each other. So each pattern is filed under as many
// neighbouring grams, those that the fewest others have.
type literals struct {
	pending []pendingPattern
	filter  []uint64
	shift   uint8
	stride  int
	filed   map[uint32][]int32
}

type pendingPattern struct {
	// runs holds the grams of each stretch of fixed text.
	runs [][]uint32
	rule int32
}

// gramAt takes some other bytes for each other too, which only adds candidates.
func gramAt(text []byte) uint32 { return binary.LittleEndian.Uint32(text) | 0x20202020 }

// add files a rule unless it has no patterns, or one with too little fixed text.
func (l *literals) add(patterns glob.List, rule int32) (filed bool) {
	var all []pendingPattern
	for i := range patterns {
		var runs [][]uint32
		for _, literal := range patterns[i].Literals() {
			var grams []uint32
			for ; len(literal) >= gramSize; literal = literal[1:] {
				grams = append(grams, gramAt(literal))
			}
			if grams != nil {
				runs = append(runs, grams)
			}
		}
		if runs == nil {
			return false
		}
		all = append(all, pendingPattern{runs, rule})
	}
	l.pending = append(l.pending, all...)
	return all != nil
}

func (l *literals) seal() {
	if l.pending == nil {
		return
	}
	l.stride = longestStride
	uses := map[uint32]int{}
	for _, p := range l.pending {
		longest := 0
		for _, run := range p.runs {
			longest = max(longest, len(run))
			for _, gram := range run {
				uses[gram]++
			}
		}
		l.stride = min(l.stride, longest)
	}
	size := bits.Len(uint(len(l.pending)*bitsPerPattern - 1))
	l.filter, l.shift, l.filed = make([]uint64, 1<<size/64), uint8(32-size), map[uint32][]int32{}
	for _, p := range l.pending {
		for _, gram := range p.rarest(l.stride, uses) {
			l.filed[gram] = append(l.filed[gram], p.rule)
			bit := l.bitOf(gram)
			l.filter[bit/64] |= 1 << (bit % 64)
		}
	}
	l.pending = nil
}

// rarest returns n neighbouring grams.
func (p pendingPattern) rarest(n int, uses map[uint32]int) (rarest []uint32) {
	least := math.MaxInt
	for _, run := range p.runs {
		for ; len(run) >= n; run = run[1:] {
			sum := 0
			for _, gram := range run[:n] {
				sum += uses[gram]
			}
			if sum < least {
				rarest, least = run[:n], sum
			}
		}
	}
	return rarest
}

func (l *literals) isUsed() bool { return l.filter != nil }

func (l *literals) bitOf(gram uint32) uint32 { return gram * 0x9e3779b1 >> (l.shift & 31) }

func (l *literals) appendFound(found []int32, text []byte) []int32 {
	// A client may repeat a gram thousands of times, so each is taken once.
	var room [16]uint32
	taken := room[:0]
	for at, filter := 0, l.filter; filter != nil && at+gramSize <= len(text); at += l.stride {
		gram := gramAt(text[at:])
		if bit := l.bitOf(gram); filter[bit/64]>>(bit%64)&1 == 0 {
			continue
		}
		if filed := l.filed[gram]; filed != nil && !slices.Contains(taken, gram) {
			found, taken = append(found, filed...), append(taken, gram)
		}
	}
	return found
}
