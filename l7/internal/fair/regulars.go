package fair

import (
	"time"

	"seawall/counters"
)

const (
	// standingAge is how long before an overload a client must have been served, so that the first
	// bots through the door are not taken for regulars.
	standingAge = 3 * time.Second
	// standingLasts is how long a client may stay away and still be known.
	standingLasts = 24 * time.Hour

	regularSets = 1 << 15
	regularWays = 4
)

// regulars remembers the addresses that were served in calm times. A newcomer to a full set takes the
// place of the one whose visits span the least time, so passers-by do not push out those who return.
type regulars struct {
	sets *[regularSets][regularWays]regular
}

type regular struct {
	hash        uint64
	first, last uint32 // in seconds
}

func seconds(at counters.Instant) uint32 { return uint32(time.Duration(at) / time.Second) }

func (r *regular) current(now uint32) bool {
	return r.hash != 0 && time.Duration(int32(now-r.last))*time.Second < standingLasts
}

func (r *regulars) served(address counters.Key, at counters.Instant) {
	if r.sets == nil {
		r.sets = new([regularSets][regularWays]regular)
	}
	hash, now := address.Hash()|1, seconds(at)
	set := &r.sets[hash>>32%regularSets]
	weakest := &set[0]
	for i := range set {
		switch entry := &set[i]; {
		case !entry.current(now):
			*entry, weakest = regular{}, entry
		case entry.hash == hash:
			entry.last = now
			return
		case weakest.hash != 0 && entry.last-entry.first < weakest.last-weakest.first:
			weakest = entry
		}
	}
	*weakest = regular{hash, now, now}
}

func (r *regulars) knownAt(address counters.Key, at counters.Instant) bool {
	if r.sets == nil {
		return false
	}
	hash, now := address.Hash()|1, seconds(at)
	for _, entry := range &r.sets[hash>>32%regularSets] {
		if entry.hash == hash && entry.current(now) {
			return time.Duration(int32(now-entry.first))*time.Second >= standingAge
		}
	}
	return false
}

// Served lets a request that needed no seat, such as a cache hit, earn standing too.
func (g *Gate) Served(address counters.Key, now counters.Instant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting == 0 && now >= g.overloadUntil {
		g.regulars.served(address, now)
	}
}
