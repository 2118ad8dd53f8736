package pipeline

import (
	"sync"
	"sync/atomic"
	"time"

	"seawall/counters"
)

// demandPeriod is how long requests go unanswered before they count as waiting for their upstream.
const demandPeriod = 100 * time.Millisecond

// Demand tells whether requests wait for an upstream. One with a few workers keeps them in a queue that we
// cannot see, so this goes by whether it has answered as many as it had been sent a moment ago.
type Demand struct {
	// loops are a cache line apart.
	loops [16]struct {
		sent, answered atomic.Uint64
		_              [48]byte
	}

	mu         sync.Mutex
	lookedAt   counters.Instant
	sentBefore uint64
	behind     bool
}

// Sent counts a request.
func (d *Demand) Sent(loop int) { d.loops[uint(loop)%uint(len(d.loops))].sent.Add(1) }

// Answered ends a request's wait for its reply's head, whether or not that came.
func (d *Demand) Answered(loop int) { d.loops[uint(loop)%uint(len(d.loops))].answered.Add(1) }

// Counts returns the calls of Sent and of Answered, which are never more.
func (d *Demand) Counts() (sent, answered uint64) {
	for i := range d.loops {
		answered += d.loops[i].answered.Load()
		sent += d.loops[i].sent.Load()
	}
	return sent, answered
}

func (d *Demand) waits(now counters.Instant) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now.Sub(d.lookedAt) < demandPeriod {
		return d.behind
	}
	sent, answered := d.Counts()
	d.lookedAt, d.behind, d.sentBefore = now, answered < d.sentBefore, sent
	return d.behind
}
