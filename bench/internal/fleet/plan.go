package fleet

import (
	"fmt"
	"time"
)

const (
	longestDrill = 30 * time.Minute
	highestRate  = 50_000 // of a fleet, each second
	mostNodes    = 8
)

// Start is how a flood begins.
type Start string

// The ways to begin.
const (
	AtOnce  Start = "once"
	Growing Start = "growing" // from nothing to full strength in Duration, and on for half as long again
	Before  Start = "before"  // with the proxy's first moment, so that nobody has a history
)

// Plan is one drill.
type Plan struct {
	Fleet    Fleet
	Start    Start
	PageTime time.Duration
	Workers  int
	Nodes    int
	WarmUp   time.Duration // of visits that do not count
	Duration time.Duration
	Marked   bool // see MarkField
}

// NewPlan has one node and eight workers. Slow pages get more time, since they have few views each second.
func NewPlan(f Fleet, start Start, pageTime time.Duration) Plan {
	return Plan{Fleet: f, Start: start, PageTime: pageTime, Workers: 8, Nodes: 1,
		WarmUp: max(8*time.Second, 20*pageTime), Duration: max(8*time.Second, min(60*pageTime, time.Minute))}
}

// Patience is the time that a page view has.
func (p Plan) Patience() time.Duration { return 2*time.Second + 2*p.PageTime }

// capacity is the pages that the origin can serve each second.
func (p Plan) capacity() float64 { return float64(p.Workers) / p.PageTime.Seconds() }

// Rate is the views that the fleet starts each second, at full strength.
func (p Plan) Rate() float64 { return Strength * p.capacity() }

// Requests is about how many the fleet makes each second. One that climbs makes several for a view.
func (p Plan) Requests() float64 {
	if p.Fleet.climbs {
		return 2 * p.Rate()
	}
	return p.Rate()
}

// Sockets is about the most that the clients hold at once, if the fleet does not climb.
func (p Plan) Sockets() int {
	return int((p.Rate() + honestLoad*p.capacity()*float64(len(assets))) * p.Patience().Seconds())
}

func (p Plan) growth() time.Duration {
	if p.Start == Growing {
		return p.Duration
	}
	return 0
}

// length is the time over which views count.
func (p Plan) length() time.Duration { return p.Duration + p.growth()/2 }

func (p Plan) check() error {
	switch {
	case p.Duration <= 0 || p.WarmUp <= 0 || max(p.Duration, p.WarmUp) > longestDrill:
		return fmt.Errorf("a drill and its warm-up must each last more than 0s and at most %v, not %v and %v", longestDrill, p.Duration, p.WarmUp)
	case p.Workers < 1 || p.PageTime <= 0 || p.Rate() > highestRate:
		return fmt.Errorf("%d workers and pages of %v: want a fleet of at most %d views a second", p.Workers, p.PageTime, highestRate)
	case p.Nodes < 1 || p.Nodes > mostNodes:
		return fmt.Errorf("a drill takes 1 to %d nodes, not %d", mostNodes, p.Nodes)
	}
	return nil
}
