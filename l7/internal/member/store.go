package member

import (
	"hash/maphash"

	"seawall/counters"
)

const ways = 8

// store is a map of fixed size whose entries expire. A key has a bucket of eight slots, chosen with a secret seed;
// when that is full, the entry that would expire first makes room.
type store[V any] struct {
	seed  maphash.Seed
	slots []slot[V]
}

type slot[V any] struct {
	key   counters.Key
	until counters.Instant
	value V
}

func newStore[V any](size int) store[V] {
	return store[V]{seed: maphash.MakeSeed(), slots: make([]slot[V], size)}
}

func (s *store[V]) bucket(key counters.Key) (first int) {
	return int(maphash.Comparable(s.seed, key)%uint64(len(s.slots)/ways)) * ways
}

// find returns nil for a key that is missing or has expired.
func (s *store[V]) find(key counters.Key, now counters.Instant) *slot[V] {
	bucket := s.slots[s.bucket(key):][:ways]
	for i := range bucket {
		if bucket[i].key == key && bucket[i].until > now {
			return &bucket[i]
		}
	}
	return nil
}

// put returns the index of the slot that it used.
func (s *store[V]) put(key counters.Key, value V, until counters.Instant) int {
	first := s.bucket(key)
	chosen := first
	for i := first; i < first+ways; i++ {
		if s.slots[i].key == key {
			chosen = i
			break
		}
		if s.slots[i].until < s.slots[chosen].until {
			chosen = i
		}
	}
	s.slots[chosen] = slot[V]{key, until, value}
	return chosen
}

func (s *store[V]) remove(key counters.Key) {
	if found := s.find(key, 0); found != nil {
		*found = slot[V]{}
	}
}

// sightings remembers that a value has come before. A new one overwrites whichever had its place,
// so a flood shortens the memory and does nothing else.
type sightings struct {
	seed  maphash.Seed
	marks []uint32
}

// note reports whether the key was already known.
func (s *sightings) note(key counters.Key) bool {
	hash := maphash.Comparable(s.seed, key)
	place, mark := &s.marks[hash%uint64(len(s.marks))], uint32(hash>>32)|1
	isKnown := *place == mark
	*place = mark
	return isKnown
}
