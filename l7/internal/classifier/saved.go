package classifier

import (
	"encoding/binary"

	"seawall/counters"
)

// A stored record is its hash, then its first and its last second, all big-endian. A shape's also has its number of requests.
const (
	savedAddressSize = 16
	savedShapeSize   = savedAddressSize + 4
)

// SaveAddresses returns the addresses whose history is older than the horizon.
func (c *Classifier) SaveAddresses(horizon counters.Instant) []byte {
	return c.addresses.save(savedAddressSize, horizon)
}

// LoadAddresses undoes SaveAddresses.
func (c *Classifier) LoadAddresses(saved []byte, now counters.Instant) {
	c.addresses.load(saved, savedAddressSize, now)
}

// SaveShapes returns the shapes whose history is older than the horizon.
func (c *Classifier) SaveShapes(horizon counters.Instant) []byte {
	return c.shapes.save(savedShapeSize, horizon)
}

// LoadShapes undoes SaveShapes.
func (c *Classifier) LoadShapes(saved []byte, now counters.Instant) {
	c.shapes.load(saved, savedShapeSize, now)
}

func (h *history) save(size int, horizon counters.Instant) (saved []byte) {
	for i := range h.sets {
		for _, r := range &h.sets[i] {
			if !h.isCurrent(&r, seconds(horizon)) || !isSettled(r.first, horizon) {
				continue
			}
			if size == savedAddressSize && r.requests < keptComingBack {
				r.last = r.first // the stored form has no count, so only its span tells that it kept coming back
			}
			saved = binary.BigEndian.AppendUint64(saved, r.hash)
			saved = binary.BigEndian.AppendUint32(saved, r.first)
			saved = binary.BigEndian.AppendUint32(saved, r.last)
			if size == savedShapeSize {
				saved = binary.BigEndian.AppendUint32(saved, r.requests)
			}
		}
	}
	return saved
}

func (h *history) load(saved []byte, size int, now counters.Instant) {
	for ; len(saved) >= size; saved = saved[size:] {
		r := record{binary.BigEndian.Uint64(saved), binary.BigEndian.Uint32(saved[8:]), binary.BigEndian.Uint32(saved[12:]), keptComingBack}
		if size == savedShapeSize {
			r.requests = binary.BigEndian.Uint32(saved[savedAddressSize:])
		} else if r.first == r.last {
			r.requests = 1
		}
		if h.isCurrent(&r, seconds(now)) {
			h.merge(r, seconds(now))
		}
	}
}
