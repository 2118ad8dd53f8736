package l7

import (
	"seawall/counters"
	"seawall/l7/policy"
)

// Status is what a proxy has done since its process began, and how busy its upstreams are.
type Status struct {
	// Limits go by name. A route's own rate is named ip:ROUTE.
	Limits map[string]Count
	// Upstreams holds those that have seats.
	Upstreams map[string]Load
	// Warnings are what the traffic has shown to be wrong with the set-up.
	Warnings []string
}

// Count is a limit's decisions. Refused includes what dry-run let pass.
type Count struct{ Passed, Refused uint64 }

// Load is the state of an upstream's seats and queue.
type Load struct {
	// Seats is 0 while Auto holds nothing back.
	Seats, Taken, Queued, Streams int
	Auto, Overloaded              bool
}

// Status is not for the request path.
func (p *Proxy) Status() Status {
	current, now := p.current.Load(), p.options.Edge.Now()
	status := Status{Limits: map[string]Count{}, Upstreams: map[string]Load{}, Warnings: current.screen.Warnings()}
	for name, count := range current.screen.Counts() {
		status.Limits[name] = Count{Passed: count.Passed, Refused: count.Refused}
	}
	for name, u := range current.upstreams {
		if u.gate != nil {
			load := u.gate.Load(now)
			status.Upstreams[name] = Load{
				Seats: load.Seats, Taken: load.Taken, Queued: load.Queued, Streams: load.Long,
				Auto: u.Seats == policy.AutoSeats, Overloaded: load.Overloaded,
			}
		}
	}
	return status
}

// KeyOf returns the key that a limit counts a client under, from one value for each of the limit's keys.
func (p *Proxy) KeyOf(limit string, values []string) (counters.Key, error) {
	return p.current.Load().screen.KeyOf(limit, values)
}
