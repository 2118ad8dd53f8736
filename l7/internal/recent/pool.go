package recent

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"seawall/counters"
)

// pool holds up to size requests of the last while.
type pool struct {
	size  int
	while time.Duration
	// A request of this age is half as likely to be kept as a new one.
	halfChanceAt time.Duration
	requests     []Request
}

func (p *pool) add(r *Request, now counters.Instant) {
	if len(p.requests) >= p.size {
		p.expire(now)
		if len(p.requests) > p.size*7/8 {
			p.thin(now)
		}
	}
	if len(p.requests) == cap(p.requests) {
		// Memory is taken as it is needed, and append would take more than the size.
		p.requests = append(make([]Request, 0, min(max(4*len(p.requests), p.size/64), p.size)), p.requests...)
	}
	p.requests = append(p.requests, *r)
}

func (p *pool) expire(now counters.Instant) {
	kept := 0
	for i := range p.requests {
		if now.Sub(p.requests[i].At) <= p.while {
			p.keep(i, kept)
			kept++
		}
	}
	p.requests = p.requests[:kept]
}

// tidy gives back the memory of a busy time that has passed.
func (p *pool) tidy(now counters.Instant) {
	if p.expire(now); len(p.requests) < cap(p.requests)/8 {
		p.requests = append([]Request(nil), p.requests...)
	}
}

func (p *pool) keep(from, to int) {
	if from != to {
		p.requests[to] = p.requests[from]
	}
}

// thin drops about a quarter, and makes the rest weigh more by as much as they were unlikely to stay. Chances go by age and
// by earlier thinning, but not by what the lanes left out: a second of flood would push out an hour of calm.
func (p *pool) thin(now counters.Instant) {
	claims := make([]float64, len(p.requests))
	for i := range claims {
		claims[i] = p.requests[i].stride / (max(now.Sub(p.requests[i].At), 0) + p.halfChanceAt).Seconds()
	}
	scale, kept := scaleFor(claims, float64(p.size)*3/4), 0
	for i, claim := range claims {
		if chance := math.Min(1, claim*scale); rand.Float64() < chance {
			p.keep(i, kept)
			p.requests[kept].Weight /= chance
			p.requests[kept].stride /= chance
			kept++
		}
	}
	p.requests = p.requests[:min(kept, p.size-1)]
}

// scaleFor returns the factor under which the claims, each capped at 1, sum to the target.
func scaleFor(claims []float64, target float64) float64 {
	sorted, sum := slices.Sorted(slices.Values(claims)), 0.0
	for _, claim := range sorted {
		sum += claim
	}
	for _, claim := range slices.Backward(sorted) {
		if claim*target <= sum {
			break
		}
		sum, target = sum-claim, target-1
	}
	return target / sum
}

func (p *pool) appendSince(all []*Request, since counters.Instant) []*Request {
	for i := range p.requests {
		if p.requests[i].At >= since {
			all = append(all, &p.requests[i])
		}
	}
	return all
}
