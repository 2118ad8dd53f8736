package routing

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"seawall/l7/internal/glob"
)

const (
	gramSize = 4
	// bitsPerGram keeps false alarms of the filter to about one for every few texts.
	bitsPerGram = 256
)

// literals finds the patterns that may match a text, in any letter case. Each is filed under the four of its bytes that the fewest
// others have. A search tests one bit for each byte of the text; unlike an automaton's steps, those tests do not wait for each other.
type literals struct {
	pending []pendingPattern
	filter  []uint64
	shift   uint8
	filed   map[uint32][]int32
}

type pendingPattern struct {
	grams []uint32
	rule  int32
}

// gramAt takes some other bytes for each other too, which only adds candidates.
func gramAt(text []byte) uint32 { return binary.LittleEndian.Uint32(text) | 0x20202020 }

// add files a rule unless it has no patterns, or one with too little fixed text.
func (l *literals) add(patterns glob.List, rule int32) (filed bool) {
	var all []pendingPattern
	for i := range patterns {
		var grams []uint32
		for _, literal := range patterns[i].Literals() {
			for ; len(literal) >= gramSize; literal = literal[1:] {
				grams = append(grams, gramAt(literal))
			}
		}
		if grams == nil {
			return false
		}
		all = append(all, pendingPattern{grams, rule})
	}
	l.pending = append(l.pending, all...)
	return all != nil
}

func (l *literals) seal() {
	if l.pending == nil {
		return
	}
	uses := map[uint32]int{}
	for _, p := range l.pending {
		for _, gram := range p.grams {
			uses[gram]++
		}
	}
	size := bits.Len(uint(len(l.pending)*bitsPerGram - 1))
	l.filter, l.shift, l.filed = make([]uint64, 1<<size/64), uint8(32-size), map[uint32][]int32{}
	for _, p := range l.pending {
		gram := slices.MinFunc(p.grams, func(a, b uint32) int { return uses[a] - uses[b] })
		l.filed[gram] = append(l.filed[gram], p.rule)
		bit := l.bitOf(gram)
		l.filter[bit/64] |= 1 << (bit % 64)
	}
	l.pending = nil
}

func (l *literals) isUsed() bool { return l.filter != nil }

func (l *literals) bitOf(gram uint32) uint32 { return gram * 0x9e3779b1 >> (l.shift & 31) }

func (l *literals) appendFound(found []int32, text []byte) []int32 {
	// A client may repeat a gram thousands of times, so each is taken once.
	var room [16]uint32
	taken := room[:0]
	for filter := l.filter; filter != nil && len(text) >= gramSize; text = text[1:] {
		gram := gramAt(text)
		if bit := l.bitOf(gram); filter[bit/64]>>(bit%64)&1 == 0 {
			continue
		}
		if filed := l.filed[gram]; filed != nil && !slices.Contains(taken, gram) {
			found, taken = append(found, filed...), append(taken, gram)
		}
	}
	return found
}
