package gate

import (
	"time"

	"seawall/counters"
)

// Status is a gate's state at one moment.
type Status struct {
	Seats, Taken, Queued, Streams int
	Overloaded                    bool
}

// Status returns the gate's state.
func (g *Gate) Status(now counters.Instant) Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	load := Status{Queued: g.pressure.waiting, Streams: g.streams, Overloaded: g.pressure.overloaded(now)}
	load.Seats, load.Taken = g.limiter.Seats(now)
	return load
}

// Overloaded reports whether more is being asked for than the upstream can do.
func (g *Gate) Overloaded(now counters.Instant) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.pressure.overloaded(now)
}

// Cohort is the requests of one shape that are waiting.
type Cohort struct {
	// ID is 0 for shapes that have not been seen before, and without the shield.
	ID uint64
	// Agent is that of one of them, cut short. It is a client's text.
	Agent   string
	Waiting int
	work    time.Duration
}

// MostWaiting returns the cohort that has the most work in the newer part of the queue, or if that is empty one that has just left it.
func (g *Gate) MostWaiting() (most Cohort) {
	const sample = 4096
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pressure.waiting == 0 {
		return g.turnedAway
	}
	cohorts := map[uint64]Cohort{}
	var agent []byte
	for link, n := g.queue.Newest(), 0; link != nil && n < sample; link, n = link.Older(), n+1 {
		t := link.Item
		cohort := cohorts[t.cohort]
		cohort = Cohort{ID: t.cohort, Waiting: cohort.Waiting + 1, work: cohort.work + t.cost}
		cohorts[t.cohort] = cohort
		if cohort.work > most.work {
			most, agent = cohort, t.Agent
		}
	}
	most.Agent = shorten(agent)
	return most
}

// noteTurnedAway takes a sample now and then, as it copies the agent.
func (g *Gate) noteTurnedAway(t *Ticket, now counters.Instant) {
	const every = 100 * time.Millisecond
	if now.Sub(g.turnedAwayAt) >= every {
		g.turnedAway, g.turnedAwayAt = Cohort{ID: t.cohort, Agent: shorten(t.Agent), Waiting: 1}, now
	}
}

func shorten(agent []byte) string {
	const longest = 200
	return string(agent[:min(len(agent), longest)])
}
