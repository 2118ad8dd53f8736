package classifier

import (
	"math"
	"time"

	"seawall/counters"
)

// record is the requests of one address or shape that were served in calm times.
type record struct {
	hash        uint64
	first, last uint32 // in seconds
	requests    uint32
}

func seconds(at counters.Instant) uint32 { return uint32(time.Duration(at) / time.Second) }

func between(earlier, later uint32) time.Duration {
	return time.Duration(int32(later-earlier)) * time.Second
}

func isSettled(first uint32, horizon counters.Instant) bool {
	return between(first, seconds(horizon)) >= settlingTime
}

func (r *record) keptComingBack() bool {
	return r.requests >= keptComingBack && between(r.first, r.last) >= settlingTime
}

// history is a table of records. A newcomer to a full set takes the place of the one whose requests
// span the least time, so passers-by do not push out those who return.
type history struct {
	size        uint64
	forgetAfter time.Duration
	sets        [][4]record
}

func (h *history) isCurrent(r *record, now uint32) bool {
	return r.hash != 0 && between(r.last, now) < h.forgetAfter
}

func (h *history) note(key uint64, at counters.Instant) {
	now := seconds(at)
	h.merge(record{key | 1, now, now, 1}, now)
}

func (h *history) merge(news record, now uint32) {
	r := h.placeOf(news.hash, now)
	if r.hash != news.hash {
		*r = news
		return
	}
	r.last, r.requests = news.last, uint32(min(uint64(r.requests)+uint64(news.requests), math.MaxUint32))
}

// placeOf returns the record with this hash, or else the one that is to make room.
func (h *history) placeOf(hash uint64, now uint32) *record {
	if h.sets == nil {
		h.sets = make([][4]record, h.size)
	}
	set := &h.sets[hash>>32&(h.size-1)]
	weakest := &set[0]
	for i := range set {
		switch r := &set[i]; {
		case !h.isCurrent(r, now):
			*r, weakest = record{}, r
		case r.hash == hash:
			return r
		case weakest.hash != 0 && r.last-r.first < weakest.last-weakest.first:
			weakest = r
		}
	}
	return weakest
}

// settled returns the key's record if that began well before the horizon.
func (h *history) settled(key uint64, horizon counters.Instant) *record {
	if h.sets == nil {
		return nil
	}
	set := &h.sets[key>>32&(h.size-1)]
	for i := range set {
		if r := &set[i]; r.hash == key|1 && h.isCurrent(r, seconds(horizon)) && isSettled(r.first, horizon) {
			return r
		}
	}
	return nil
}

// recent remembers a key until another takes its cell: some seconds in a large flood, and far longer otherwise.
type recent struct{ cells *[1 << 18]uint32 }

func (r *recent) has(key uint64) bool {
	return r.cells != nil && r.cells[key>>32%uint64(len(r.cells))] == uint32(key)|1
}

// note reports whether the key was there already.
func (r *recent) note(key uint64) (again bool) {
	if r.cells == nil {
		r.cells = new([1 << 18]uint32)
	}
	again = r.has(key)
	r.cells[key>>32%uint64(len(r.cells))] = uint32(key) | 1
	return again
}
