package recent

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"seawall/l7/internal/routing"
	"seawall/l7/policy"
)

// A tap holds up to tapRoom requests between two calls of Take. Others are only counted.
const mostTaps, tapRoom = 8, 512

// ErrTooManyTaps comes from Open.
var ErrTooManyTaps = errors.New("eight readers follow the requests already; end one of them")

// Taps are those that are open.
type Taps struct {
	changing sync.Mutex
	open     atomic.Pointer[[]*Tap]
}

// Tap gets every request that its filter selects, for a reader that may be slow.
type Tap struct {
	filter   routing.Filter
	takesAll bool

	mu      sync.Mutex
	waiting []Request
	lost    uint64
}

// Open returns a new tap, which the caller closes.
func (t *Taps) Open(match policy.Match) (*Tap, error) {
	t.changing.Lock()
	defer t.changing.Unlock()
	if len(t.Tapped()) == mostTaps {
		return nil, ErrTooManyTaps
	}
	tap := &Tap{filter: routing.NewFilter(match), takesAll: match.IsEmpty()}
	t.open.Store(new(append(slices.Clone(t.Tapped()), tap)))
	return tap, nil
}

// Close ends a tap.
func (t *Taps) Close(tap *Tap) {
	t.changing.Lock()
	defer t.changing.Unlock()
	t.open.Store(new(slices.DeleteFunc(slices.Clone(t.Tapped()), func(other *Tap) bool { return other == tap })))
}

// Tapped returns the open taps.
func (t *Taps) Tapped() []*Tap {
	if open := t.open.Load(); open != nil {
		return *open
	}
	return nil
}

// Selects uses buffers. A request whose head could not be read matches nothing.
func (t *Tap) Selects(buffers *routing.Match, subject *routing.Subject, isParsed bool) bool {
	return t.takesAll || isParsed && t.filter.Selects(buffers, subject)
}

// Put has fill copy a request to its place, if there is one.
func (t *Tap) Put(fill func(*Request)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == tapRoom {
		t.lost++
		return
	}
	t.waiting = append(t.waiting, Request{})
	fill(&t.waiting[len(t.waiting)-1])
}

// Take returns what has come since the last call, and how many found no room. The tap takes over spare, an earlier result.
func (t *Tap) Take(spare []Request) (taken []Request, lost uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken, lost, t.waiting, t.lost = t.waiting, t.lost, spare[:0], 0
	return taken, lost
}
