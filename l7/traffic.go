package l7

import (
	"math/bits"
	"net/netip"
	"time"

	"seawall/l7/internal/top"
	"seawall/l7/policy"
)

// Traffic is what this process has served since it began. Refusals by reason are in netedge's census.
type Traffic struct {
	// Passed counts the requests that the upstream or the cache answered, by the first digit of the status.
	Passed    [6]uint64
	CacheHits uint64
	// GoodRefused counts the refusals of real people, which are probably mistakes: members, returning visitors, and those
	// who have come for a minute and were hardly ever refused, unless they flood. Faults of the upstream are not among them.
	GoodRefused uint64
	// UpstreamTime, to the reply's head, and QueueTime are in microseconds; BodySize is in bytes.
	UpstreamTime, QueueTime, BodySize Histogram
	SpoolUsed                         int64
	// LinesDropped counts what the access log has lost.
	LinesDropped uint64
	// Ranks counts the requests that met the shield or a queue, in the order of [RankNames].
	// DryRanks counts what the shield would have done to those of a dry run.
	Ranks, DryRanks [4]Outcomes
}

// RankNames returns the names of the ranks, from the lowest.
func RankNames() [4]string { return policy.Ranks() }

// Outcomes is what became of the requests of one rank. One that waited is also counted by its end.
type Outcomes struct{ Served, Waited, Challenged, Refused uint64 }

func (o *Outcomes) add(other Outcomes) {
	o.Served += other.Served
	o.Waited += other.Waited
	o.Challenged += other.Challenged
	o.Refused += other.Refused
}

// Histogram counts values by their size: Counts[i] are those above 2^(i-1), up to 2^i. The last holds all larger ones too.
type Histogram struct {
	Counts [36]uint64
	Sum    uint64
}

func (h *Histogram) observe(value int64) {
	h.Counts[min(bits.Len64(uint64(max(value, 1)-1)), len(h.Counts)-1)]++
	h.Sum += uint64(max(value, 0))
}

func (h *Histogram) add(other *Histogram) {
	for i, n := range other.Counts {
		h.Counts[i] += n
	}
	h.Sum += other.Sum
}

// Traffic visits every loop.
func (p *Proxy) Traffic() Traffic {
	total := Traffic{SpoolUsed: p.spool.Used()}
	if p.accessLog != nil {
		total.LinesDropped = p.accessLog.Dropped()
	}
	for loop := range p.workers {
		var part Traffic
		p.options.Edge.Visit(loop, func() { part = p.workers[loop].traffic })
		for class, n := range part.Passed {
			total.Passed[class] += n
		}
		for rank := range part.Ranks {
			total.Ranks[rank].add(part.Ranks[rank])
			total.DryRanks[rank].add(part.DryRanks[rank])
		}
		total.CacheHits += part.CacheHits
		total.GoodRefused += part.GoodRefused
		total.UpstreamTime.add(&part.UpstreamTime)
		total.QueueTime.add(&part.QueueTime)
		total.BodySize.add(&part.BodySize)
	}
	return total
}

// Client is the traffic of one address, mostly of the last ten seconds.
type Client struct {
	// Addr is one of the addresses of an IPv6 prefix.
	Addr netip.Addr
	// Requests and Refused are per second, as is UpstreamTime.
	Requests, Refused float64
	UpstreamTime      time.Duration
	// BodySize is the mean of the requests that had a body.
	BodySize int64
	// Silent is the time since its last request, in whole seconds.
	Silent time.Duration
}

// Clients returns the busiest clients, up to 2,048 for each loop, in no order.
func (p *Proxy) Clients() []Client {
	all, now := map[uint64]top.Client{}, p.options.Edge.Now()
	copied := new(top.Table)
	for loop := range p.workers {
		// The loop only copies; the sums are made here.
		p.options.Edge.Visit(loop, func() { *copied = p.workers[loop].top })
		copied.AddTo(all, now)
	}
	clients := make([]Client, 0, len(all))
	for _, c := range all {
		client := Client{Addr: c.Addr, Requests: c.Requests, Refused: c.Refused, UpstreamTime: time.Duration(c.Upstream * float64(time.Second))}
		client.Silent = c.Silent
		if c.Bodies > 0 {
			client.BodySize = int64(c.Bytes/c.Bodies + 0.5)
		}
		clients = append(clients, client)
	}
	return clients
}
