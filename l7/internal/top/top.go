// Package top follows the busiest clients of one event loop, in fixed memory and with no lock.
package top

import (
	"math"
	"net/netip"
	"time"

	"seawall/counters"
)

const (
	halfLife = 10 * time.Second
	sets     = 512
	ways     = 4
	// requestsPerSecondUsed weighs upstream time against requests, when a place is needed.
	requestsPerSecondUsed = 100
	// A client counts as settled once it has come for settledAfter, while under a tenth of its requests are refused.
	settledAfter = time.Minute
	// insistentFrom is more recent refusals than a person sits through.
	insistentFrom = 50
)

// Table gives a newcomer to a full set the place of its least busy client, so one-off clients
// replace each other and not the busy ones.
type Table struct {
	sets [sets][ways]entry
}

// entry holds sums that halve with each halfLife.
type entry struct {
	hash uint64
	// first and last are the seconds of its requests; second is that of its sums.
	first, last, second uint32
	requests            float32
	refused             float32
	upstream            float32 // seconds
	bodies, bytes       float32
	addr                netip.Addr
}

// Request is what one request adds.
type Request struct {
	Refused  bool
	Upstream time.Duration
	BodySize int64
}

func secondOf(now counters.Instant) uint32 { return uint32(time.Duration(now) / time.Second) }

func fading(seconds uint32) float32 {
	return float32(math.Exp2(-float64(seconds) / halfLife.Seconds()))
}

func (e *entry) age(second uint32) {
	if elapsed := second - e.second; int32(elapsed) > 0 {
		factor := fading(elapsed)
		e.requests, e.refused, e.upstream = e.requests*factor, e.refused*factor, e.upstream*factor
		e.bodies, e.bytes, e.second = e.bodies*factor, e.bytes*factor, second
	}
}

func (e *entry) weight() float32 { return e.requests + e.upstream*requestsPerSecondUsed }

// Conduct is how a client has behaved until now.
type Conduct struct {
	Settled bool
	// Insistent is set for one that goes on asking although it is refused.
	Insistent bool
}

// Add counts a request.
func (t *Table) Add(key counters.Key, addr netip.Addr, r Request, now counters.Instant) (before Conduct) {
	second := secondOf(now)
	e := t.find(key.Hash()|1, addr, second)
	before = Conduct{second-e.first >= uint32(settledAfter/time.Second) && e.refused*10 <= e.requests, e.refused >= insistentFrom}
	e.requests, e.last = e.requests+1, second
	e.upstream += float32(r.Upstream) / float32(time.Second)
	if r.Refused {
		e.refused++
	}
	if r.BodySize > 0 {
		e.bodies, e.bytes = e.bodies+1, e.bytes+float32(r.BodySize)
	}
	return before
}

func (t *Table) find(hash uint64, addr netip.Addr, second uint32) *entry {
	set := &t.sets[hash>>32%sets]
	for i := range set {
		if e := &set[i]; e.hash == hash {
			e.age(second)
			return e
		}
	}
	least := &set[0]
	for i := range set {
		set[i].age(second)
		if set[i].weight() < least.weight() || set[i].hash == 0 {
			least = &set[i]
		}
	}
	*least = entry{hash: hash, first: second, second: second, addr: addr}
	return least
}

// Client is a client's recent traffic. All but Addr and Silent are per second.
type Client struct {
	Addr                                       netip.Addr
	Requests, Refused, Upstream, Bodies, Bytes float64
	Silent                                     time.Duration
}

// AddTo sums the table's clients into those of other loops, by hashed key.
func (t *Table) AddTo(all map[uint64]Client, now counters.Instant) {
	const faded = 0.05
	second := secondOf(now)
	for i := range t.sets {
		for j := range t.sets[i] {
			e := &t.sets[i][j]
			e.age(second)
			if e.hash == 0 || e.requests < faded {
				continue
			}
			// The weighted length of the client's stay: whole past seconds, and the part of this one.
			step := float64(fading(1))
			stay := (step-float64(fading(second-e.first+1)))/(1-step) + (time.Duration(now) % time.Second).Seconds()
			if e.first == e.last && e.requests <= 1 {
				stay = 1 / (1 - step) // one request shows no rate, and a fleet's would add up to far too much
			}
			perSecond := 1 / max(stay, 1)
			c, isKnown := all[e.hash]
			if silent := time.Duration(int32(second-e.last)) * time.Second; !isKnown || silent < c.Silent {
				c.Silent = silent
			}
			c.Addr = e.addr
			c.Requests += float64(e.requests) * perSecond
			c.Refused += float64(e.refused) * perSecond
			c.Upstream += float64(e.upstream) * perSecond
			c.Bodies += float64(e.bodies) * perSecond
			c.Bytes += float64(e.bytes) * perSecond
			all[e.hash] = c
		}
	}
}
