package drill

import (
	"errors"
	"sync"
	"time"
)

// Result is what a drill has seen since the attack's first byte.
type Result struct {
	elapsed             time.Duration
	Regulars, Newcomers Tally
	Searches            Tally // those among the regulars' visits
	Challenged          int   // newcomers that were set a proof of work
	Load                Load
	// Busy is the share of the origin's worker time that was taken. It is set at the end.
	Busy float64
	// PeakMemory is the most that the proxy had resident. It is set at the end.
	PeakMemory int64
	// Lag is the longest that the drill itself took to start a visit. It counts
	// against the site, so a large one means the machine was too busy to judge.
	Lag time.Duration
}

// Tally counts the visits of one kind of visitor.
type Tally struct {
	Visits, Served int
	Latencies      []time.Duration // of the served visits
	MissesBySecond map[int]int     // by when they were due; the attack's first second is 0
	MissesByCause  map[string]int  // "late", "closed", "cut short", "wrong reply" or "status 503"
}

// Load is what the attackers really did. A connection is open from their side,
// which includes one that waits in the listener's backlog.
type Load struct {
	Opened, open, PeakOpen int
	MeanOpen               float64
	Replies                map[int]int // by status
	wrong                  int         // replies to a flood that were another's, or changed
	Unanswered             int         // requests of a flood that were closed or given up
}

// outcome is one visit. Its times are since the attack began, then since it was due.
// After a challenge, the latency is since the solution was found.
type outcome struct {
	due, lag, latency time.Duration
	err               error
	challenged        bool
}

// scoreboard gathers a Result from many goroutines.
type scoreboard struct {
	mu      sync.Mutex
	result  Result
	samples int
}

func newScoreboard() *scoreboard {
	tally := func() Tally { return Tally{MissesBySecond: map[int]int{}, MissesByCause: map[string]int{}} }
	return &scoreboard{result: Result{Regulars: tally(), Newcomers: tally(), Searches: tally(), Load: Load{Replies: map[int]int{}}}}
}

func (s *scoreboard) visited(t *Tally, o outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.Lag = max(s.result.Lag, o.lag)
	t.Visits++
	if o.challenged {
		s.result.Challenged++
	}
	if o.err == nil && o.latency > Patience {
		o.err = errLate
	}
	if o.err != nil {
		t.MissesBySecond[int(o.due/time.Second)]++
		t.MissesByCause[o.err.Error()]++
		return
	}
	t.Served++
	t.Latencies = append(t.Latencies, o.latency)
}

func (s *scoreboard) update(change func(*Load)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.result.Load)
}

func (s *scoreboard) opened() {
	s.update(func(l *Load) { l.Opened, l.open, l.PeakOpen = l.Opened+1, l.open+1, max(l.PeakOpen, l.open+1) })
}

func (s *scoreboard) closed()             { s.update(func(l *Load) { l.open-- }) }
func (s *scoreboard) answered(status int) { s.update(func(l *Load) { l.Replies[status]++ }) }

func (s *scoreboard) unanswered(cause error) {
	s.update(func(l *Load) {
		l.Unanswered++
		if errors.Is(cause, errWrongReply) {
			l.wrong++
		}
	})
}

// sample adds the present number of open connections to their mean.
func (s *scoreboard) sample() {
	s.update(func(l *Load) {
		s.samples++
		l.MeanOpen += (float64(l.open) - l.MeanOpen) / float64(s.samples)
	})
}

// snapshot shares its maps and latencies with the scoreboard. While clients run, read only its counts.
func (s *scoreboard) snapshot(elapsed time.Duration) Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.elapsed = elapsed
	return s.result
}
