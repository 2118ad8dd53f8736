package fair

import (
	"encoding/binary"

	"seawall/counters"
)

// savedRegular is the size of a stored entry: the hash, then the first and the last second, all big-endian.
const savedRegular = 16

// SaveRegulars returns the addresses that have standing now. The first bots through the door are left
// out, since to another process their visits would look older than its overload.
func (g *Gate) SaveRegulars(now counters.Instant) (saved []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	at := seconds(g.standingTime(now))
	for i := 0; g.regulars.sets != nil && i < regularSets; i++ {
		for _, entry := range &g.regulars.sets[i] {
			if entry.hasStanding(at) {
				saved = binary.BigEndian.AppendUint64(saved, entry.hash)
				saved = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(saved, entry.first), entry.last)
			}
		}
	}
	return saved
}

// LoadRegulars undoes SaveRegulars.
func (g *Gate) LoadRegulars(saved []byte, now counters.Instant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for ; len(saved) >= savedRegular; saved = saved[savedRegular:] {
		entry := regular{binary.BigEndian.Uint64(saved), binary.BigEndian.Uint32(saved[8:]), binary.BigEndian.Uint32(saved[12:])}
		if entry.current(seconds(now)) {
			g.regulars.placeOf(entry.hash, seconds(now)).merge(entry)
		}
	}
}
