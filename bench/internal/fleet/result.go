package fleet

import (
	"sync"
	"sync/atomic"
	"time"
)

// Tally counts page views.
type Tally struct {
	Views, Served int
	Challenged    int
	Solved        int // views in which a solution was accepted
	Misses        map[string]int
}

func (t *Tally) add(result outcome) {
	t.Views++
	if result.challenged {
		t.Challenged++
	}
	if result.solved {
		t.Solved++
	}
	if result.miss == "" {
		t.Served++
		return
	}
	if t.Misses == nil {
		t.Misses = map[string]int{}
	}
	t.Misses[result.miss]++
}

// Result is what a drill measured, from the flood's start.
type Result struct {
	Visitors [Classes]Tally
	Fleet    Tally
	// Busy is the share of the workers' time, with the fleet at full strength, that went into replies which a client received.
	Busy float64
	// LastLate is when the last member's view that missed was due, if one did.
	LastLate   time.Duration
	PeakMemory int64         // of the largest node
	Lag        time.Duration // the most that a view began behind its time
}

type scoreboard struct {
	mu     sync.Mutex
	result Result
	useful atomic.Int64 // nanoseconds of the workers' time
}

func (s *scoreboard) visitor(v visit, result outcome, lag time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.Visitors[v.class].add(result)
	s.result.Lag = max(s.result.Lag, lag)
	if v.class == Members && result.miss != "" {
		s.result.LastLate = max(s.result.LastLate, v.due)
	}
}

func (s *scoreboard) bot(result outcome, lag time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.Fleet.add(result)
	s.result.Lag = max(s.result.Lag, lag)
}
