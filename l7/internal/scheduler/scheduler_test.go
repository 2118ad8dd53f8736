package scheduler

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"seawall/counters"
)

const start = counters.Instant(1e18)

// add queues an entry whose path parts from the others at one level.
func add(tree *Tree[int], item, level int, branch Branch) *Entry[int] {
	e := &Entry[int]{Penalty: 1}
	for i := range e.Path {
		e.Path[i].Weight = 1
	}
	e.Path[level] = branch
	tree.Add(e, item, start)
	return e
}

// The model serves whoever has had the least time for its weight.
func TestBusyBranchesShareTimeByWeight(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tree Tree[int]
		var branches [5]Branch
		var waiting [5]*Entry[int]
		var had [5]float64
		level := random.IntN(Levels)
		for i := range branches {
			branches[i] = Branch{ID: uint64(i+1) * (1<<32 + 1), Weight: float64(seed%2) * float64(1+random.IntN(18))}
			waiting[i] = add(&tree, i, level, branches[i])
		}
		for range 500 {
			i, cost := tree.Next(), time.Duration(1+random.Int64N(1e9))
			if had[i] > slices.Min(had[:])+1e-6 {
				t.Fatalf("seed %d: served %d of %v", seed, i, had)
			}
			served := waiting[i]
			waiting[i] = add(&tree, i, level, branches[i])
			tree.Remove(served)
			tree.Charge(served, cost, start)
			tree.Release(served)
			had[i] += cost.Seconds() / max(branches[i].Weight, 1)
		}
	}
}

func TestEveryEntryLeavesOnceAndNoBranchStays(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tree Tree[int]
		waiting := map[int]*Entry[int]{}
		for item := 0; item < 1000 || len(waiting) > 0; item++ {
			if item < 1000 && (len(waiting) == 0 || random.IntN(3) > 0) {
				waiting[item] = add(&tree, item, random.IntN(Levels), Branch{ID: random.Uint64N(4), Weight: 1})
				continue
			}
			leaver := random.IntN(item)
			if waiting[leaver] == nil {
				leaver = tree.Next()
			}
			e := waiting[leaver]
			if e == nil {
				t.Fatalf("seed %d: %d is next, and does not wait", seed, leaver)
			}
			delete(waiting, leaver)
			tree.Remove(e)
			tree.Charge(e, time.Millisecond, start)
			tree.Release(e)
		}
		if tree.Branches() != 0 {
			t.Fatalf("seed %d: %d branches stay", seed, tree.Branches())
		}
	}
}
