package l7

import (
	"slices"

	"seawall/counters"
)

// Status is what a proxy has done since its process began, and how busy its upstreams are.
type Status struct {
	// Limits go by name. A route's own rate is named ip:ROUTE.
	Limits map[string]Count
	// Upstreams holds those that have seats.
	Upstreams map[string]Load
	// Warnings are what the traffic has shown to be wrong with the set-up.
	Warnings []string
	// Health holds every upstream.
	Health map[string]Health
}

// Health is whether an upstream answers.
type Health struct {
	// Down lists the servers that fail their check, or have just refused a connection.
	Down []string
	// Waiting is the requests that it has not begun to answer. Ended counts those that no longer wait.
	Waiting, Ended uint64
}

// Count is a limit's decisions. Refused includes what dry-run let pass.
type Count struct{ Passed, Refused uint64 }

// Load is the state of an upstream's seats and queue.
type Load struct {
	// Seats, under Auto, is the present number.
	Seats, Taken, Queued, Streams int
	Auto, Overloaded              bool
}

// Status is not for the request path.
func (p *Proxy) Status() Status {
	current, now := p.current.Load(), p.options.Edge.Now()
	status := Status{Limits: map[string]Count{}, Upstreams: map[string]Load{}, Warnings: slices.Concat(current.screen.Warnings(), p.shield.Warnings())}
	if fault := p.spool.Fault(); fault != nil {
		status.Warnings = append(status.Warnings, fault.Error())
	}
	for name, count := range current.screen.Counts() {
		status.Limits[name] = Count(count)
	}
	status.Health = map[string]Health{}
	for name, u := range current.upstreams {
		sent, ended := u.demand.Counts()
		status.Health[name] = Health{Down: u.Down(now), Waiting: sent - ended, Ended: ended}
		if g := p.shield.Gate(name); g != nil {
			load := g.Status(now)
			status.Upstreams[name] = Load{
				Seats: load.Seats, Taken: load.Taken, Queued: load.Queued, Streams: load.Streams,
				Auto: u.Seats <= 0, Overloaded: load.Overloaded,
			}
		}
	}
	return status
}

// KeyOf returns the key that a limit counts a client under, from one value for each of the limit's keys.
func (p *Proxy) KeyOf(limit string, values []string) (counters.Key, error) {
	return p.current.Load().screen.KeyOf(limit, values)
}
