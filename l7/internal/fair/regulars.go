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

func (r *regular) hasStanding(now uint32) bool {
	return r.current(now) && time.Duration(int32(now-r.first))*time.Second >= standingAge
}

// merge replaces the entry of another address.
func (r *regular) merge(visits regular) {
	if r.hash != visits.hash {
		*r = visits
	}
	r.last = visits.last
}

func (r *regulars) served(address counters.Key, at counters.Instant) {
	hash, now := address.Hash()|1, seconds(at)
	r.placeOf(hash, now).merge(regular{hash, now, now})
}

// placeOf returns the entry with this hash, or else the one that is to make room.
func (r *regulars) placeOf(hash uint64, now uint32) *regular {
	if r.sets == nil {
		r.sets = new([regularSets][regularWays]regular)
	}
	set := &r.sets[hash>>32%regularSets]
	weakest := &set[0]
	for i := range set {
		switch entry := &set[i]; {
		case !entry.current(now):
			*entry, weakest = regular{}, entry
		case entry.hash == hash:
			return entry
		case weakest.hash != 0 && entry.last-entry.first < weakest.last-weakest.first:
			weakest = entry
		}
	}
	return weakest
}

func (r *regulars) knownAt(address counters.Key, at counters.Instant) bool {
	if r.sets == nil {
		return false
	}
	hash := address.Hash() | 1
	for _, entry := range &r.sets[hash>>32%regularSets] {
		if entry.hash == hash && entry.hasStanding(seconds(at)) {
			return true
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
