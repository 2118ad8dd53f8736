package counters

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/cespare/xxhash/v2"
)

// The hash places cells, so it is part of the file's layout.
func TestTheHashIsXXHash(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		table, tag, k := &Table{seed: random.Uint64()}, random.Uint64(), Key{random.Uint64(), random.Uint64()}
		text, _ := binary.Append(nil, binary.LittleEndian, []uint64{tag ^ table.seed, k.hi, k.lo})
		want(t, "hash", table.hash(tag, k), xxhash.Sum64(text))
	}
}
