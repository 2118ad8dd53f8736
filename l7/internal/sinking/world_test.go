//go:build !race

// These simulations have one goroutine each, and the race detector would make them ten times as long.

package sinking

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"seawall/counters"
)

const (
	seeds = 50
	// change is when a flood or another event begins. Times in the simulation are seconds.
	change = 60.0
)

type event struct {
	at float64
	do func()
}

type events []event

func (e events) Len() int           { return len(e) }
func (e events) Less(i, j int) bool { return e[i].at < e[j].at }
func (e events) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)        { *e = append(*e, x.(event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

// world is an upstream whose workers take pages in order, and finish those whose callers have left.
type world struct {
	*rand.Rand
	watch  *Watch
	now    float64
	events events
	page   float64
	freeAt []float64
}

func newWorld(seed uint64, page float64) *world {
	// Quick pages get one worker, which keeps the simulation short.
	workers := 8
	if page < 0.1 {
		workers = 1
	}
	return &world{Rand: rand.New(rand.NewPCG(seed, 0)), watch: New(2), page: page, freeAt: make([]float64, workers)}
}

func (w *world) capacity() float64 { return float64(len(w.freeAt)) / w.page }

func (w *world) at(when float64, do func()) { heap.Push(&w.events, event{when, do}) }

func (w *world) request(takes, patience float64, then func()) {
	loop, took := w.IntN(2), min(takes, patience)
	w.watch.Sent(loop)
	w.at(w.now+took, func() {
		w.watch.Ended(loop, takes <= patience, time.Duration(took*float64(time.Second)))
		if then != nil {
			then()
		}
	})
}

// work returns how long a page will take from now.
func (w *world) work() float64 {
	first := 0
	for i, at := range w.freeAt {
		if at < w.freeAt[first] {
			first = i
		}
	}
	w.freeAt[first] = max(w.freeAt[first], w.now) + w.page*(0.5+w.Float64())
	return w.freeAt[first] - w.now
}

func (w *world) arrivals(from, to, perSecond float64, do func()) {
	if next := from + w.ExpFloat64()/perSecond; next < to {
		w.at(next, func() {
			do()
			w.arrivals(next, to, perSecond, do)
		})
	}
}

// visitors come at a share of the capacity.
func (w *world) visitors(from, to, load, patience float64) {
	w.arrivals(from, to, load*w.capacity(), func() { w.request(w.work(), patience, nil) })
}

// connections each send their next request when the last has ended.
func (w *world) connections(from float64, count int, takes func() float64) {
	var again func()
	again = func() { w.request(takes(), 60, again) }
	for range count {
		w.at(from+w.Float64(), again)
	}
}

func (w *world) stall(seconds float64) {
	for i := range w.freeAt {
		w.freeAt[i] = max(w.freeAt[i], w.now) + seconds
	}
}

// run returns the verdict of each second.
func (w *world) run(seconds int) (verdicts []bool) {
	for second := 1; second <= seconds; second++ {
		for len(w.events) > 0 && w.events[0].at <= float64(second) {
			next := heap.Pop(&w.events).(event)
			w.now = next.at
			next.do()
		}
		verdicts = append(verdicts, w.watch.Tick(counters.Instant(second)*1e9))
	}
	return verdicts
}

func forEachWorld(t *testing.T, name string, test func(*world) error) {
	t.Run(name, func(t *testing.T) {
		for _, page := range []float64{0.005, 0.05, 0.5, 2} {
			count := uint64(seeds)
			if page < 0.01 {
				count /= 10 // each of these has a hundred times the requests, and so less chance in it
			}
			for seed := range count {
				if err := test(newWorld(seed, page)); err != nil {
					t.Fatalf("pages of %v s, seed %d: %v", page, seed, err)
				}
			}
		}
	})
}

func holds(verdicts []bool, from, to int, want bool) error {
	for second := from; second < to; second++ {
		if verdicts[second] != want {
			return fmt.Errorf("at %d s, sinking is %v", second+1, !want)
		}
	}
	return nil
}

var never = math.Inf(1)

func TestASinkingUpstreamIsNoticed(t *testing.T) {
	for name, c := range map[string]struct {
		// The upstream is well until calm, and must be seen sinking from noticed on.
		calm, noticed int
		begin         func(*world)
	}{
		"callers give up": {change, change + 35, func(w *world) { w.visitors(change, never, 5, 10) }},
		"callers wait":    {change, change + 30, func(w *world) { w.visitors(change, never, 5, 60) }},
		"a slight excess": {change, change + 90, func(w *world) { w.visitors(change, never, 0.9, 60) }},
		"a flood that grows": {change, change + 100, func(w *world) {
			for step := range 30 {
				w.visitors(change+5*float64(step), never, 0.1, 60)
			}
		}},
		"a fixed crowd": {change, change + 45, func(w *world) { w.connections(change, int(15*w.capacity()), w.work) }},
		"the flood was first": {0, 30, func(w *world) {
			w.stall(100)
			w.visitors(0, never, 5, 10)
		}},
		"a patient flood was first": {0, 80, func(w *world) {
			w.stall(20)
			w.visitors(0, never, 5, 60)
		}},
		"the flood begins with the watch": {0, 40, func(w *world) { w.visitors(0, never, 5, 60) }},
	} {
		forEachWorld(t, name, func(w *world) error {
			w.visitors(0, never, 0.6, 30)
			c.begin(w)
			verdicts := w.run(c.noticed + 10)
			if err := holds(verdicts, 0, c.calm, false); err != nil {
				return err
			}
			return holds(verdicts, c.noticed, len(verdicts), true)
		})
	}
}

func TestTheWarningEndsWithTheBacklog(t *testing.T) {
	forEachWorld(t, "a short flood", func(w *world) error {
		w.visitors(0, never, 0.5, 10)
		w.visitors(change, change+10, 5, 10)
		verdicts := w.run(260)
		if err := holds(verdicts, change+35, change+40, true); err != nil {
			return err
		}
		return holds(verdicts, 240, 260, false)
	})
}

func TestAnUpstreamThatCopesIsLeftAlone(t *testing.T) {
	calm := func(w *world) { w.visitors(0, never, 0.6, 30) }
	for name, begin := range map[string]func(*world){
		"a crowd at 80%": func(w *world) {
			w.visitors(0, never, 0.1, 30)
			w.visitors(change, never, 0.7, 30)
		},
		"pauses": func(w *world) {
			calm(w)
			for at := 20.0; at < 180; at += 30 {
				w.at(at, func() { w.stall(3) })
			}
		},
		"long polls begin": func(w *world) {
			calm(w)
			w.arrivals(change, never, 30, func() { w.request(30, 60, nil) })
		},
		"long polls outlast the pages": func(w *world) {
			w.visitors(0, 120, 0.6, 30)
			w.connections(0, 500, func() float64 { return 25 + 10*w.Float64() })
		},
		"only long polls, which events end": func(w *world) {
			w.arrivals(0, never, 30, func() { w.request(min(20*w.ExpFloat64(), 55), 60, nil) })
		},
		"each page leaves a long poll behind": func(w *world) {
			w.arrivals(0, never, 0.6*w.capacity(), func() {
				w.request(w.work(), 30, func() { w.request(never, 10*w.ExpFloat64(), nil) })
			})
		},
		"slow but steady": func(w *world) {
			w.arrivals(0, never, 20, func() { w.request(10*math.Exp(0.3*w.NormFloat64()), 60, nil) })
		},
		"refused connections": func(w *world) {
			w.visitors(0, change, 0.6, 30)
			w.arrivals(change, never, 50, func() { w.request(never, 0.001, nil) })
		},
		"a load test": func(w *world) {
			w.visitors(0, never, 0.05, 30)
			w.connections(change, max(len(w.freeAt), int(w.capacity())), w.work)
		},
	} {
		forEachWorld(t, name, func(w *world) error {
			begin(w)
			return holds(w.run(180), 0, 180, false)
		})
	}
}
