package screen

import (
	"sync"
	"sync/atomic"
)

// stripes is how many threads can count without sharing a cache line.
const stripes = 16

// tally counts one limit's decisions in this process.
type tally [stripes]struct {
	passed, refused atomic.Uint64
	_               [48]byte
}

func (t *tally) pass(loop int)   { t[uint(loop)%stripes].passed.Add(1) }
func (t *tally) refuse(loop int) { t[uint(loop)%stripes].refused.Add(1) }

// tallies are found by the limit's name when a policy is bound. Only an operator adds to them.
type tallies struct{ byName sync.Map }

func (t *tallies) of(name string) *tally {
	found, _ := t.byName.LoadOrStore(name, new(tally))
	return found.(*tally)
}

// Count is what a limit has decided since the process began. Refused includes what dry-run let pass.
type Count struct{ Passed, Refused uint64 }

// Counts returns those of the policy's limits by name. A route's own rate is named ip:ROUTE.
func (s *Screen) Counts() map[string]Count {
	counts := map[string]Count{}
	add := func(name string, t *tally) {
		var sum Count
		for i := range t {
			sum.Passed += t[i].passed.Load()
			sum.Refused += t[i].refused.Load()
		}
		counts[name] = sum
	}
	for name, l := range s.limits {
		add(name, l.tally)
	}
	for _, route := range s.Routes {
		if l := route.address; l != nil {
			add(l.own.rate.Spec().Name, l.tally)
		}
	}
	return counts
}

// ruleTally counts a rule's matches. It has few stripes, as there may be thousands of rules.
type ruleTally [4]struct {
	matches atomic.Uint64
	_       [56]byte
}

func (t *ruleTally) add(loop int) { t[uint(loop)%uint(len(t))].matches.Add(1) }

type ruleTallies struct{ byName sync.Map }

func (t *ruleTallies) of(name string) *ruleTally {
	found, ok := t.byName.Load(name)
	if !ok {
		found, _ = t.byName.LoadOrStore(name, new(ruleTally))
	}
	return found.(*ruleTally)
}

func (t *ruleTallies) sums() map[string]uint64 {
	sums := map[string]uint64{}
	for name, found := range t.byName.Range {
		tally, sum := found.(*ruleTally), uint64(0)
		for i := range tally {
			sum += tally[i].matches.Load()
		}
		sums[name.(string)] = sum
	}
	return sums
}
