package recent

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// lane samples one loop's requests of one kind, between two collections. It takes all while there is room,
// and then each with the same chance (Vitter's algorithm R).
type lane struct {
	seen atomic.Int64
	// room is what the lane takes until the next collection. It is saved up in quiet times, so that a burst is kept whole.
	room atomic.Int64

	mu    sync.Mutex
	taken []Request
	_     [64]byte // keeps the next lane off this one's cache line
}

// admits counts a request, and reports whether to put it in.
func (l *lane) admits() bool {
	seen, room := l.seen.Add(1), l.room.Load()
	return seen <= room || rand.Int64N(seen) < room
}

func (l *lane) put(fill func(*Request)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := int64(len(l.taken)); n < l.room.Load() {
		l.taken = append(l.taken, Request{})
		fill(&l.taken[n])
	} else {
		fill(&l.taken[rand.Int64N(n)])
	}
}

// tidy gives back the memory of a burst.
func (l *lane) tidy() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.taken) == 0 {
		l.taken = nil
	}
}

// drain hands the sample over, with its weights. The lane earns more room, from least up to most.
func (l *lane) drain(earned, least, most int64, take func(*Request)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := int64(len(l.taken))
	l.room.Store(min(max(l.room.Load()-taken+earned, least), most))
	if taken == 0 {
		return
	}
	// A request may have been counted for the last collection, and put in after it.
	weight := float64(max(l.seen.Swap(0), taken)) / float64(taken)
	for i := range l.taken {
		l.taken[i].Weight = weight
		take(&l.taken[i])
	}
	l.taken = l.taken[:0]
}
