package netedge

import (
	"sync/atomic"
	"time"

	"seawall/counters"
)

// quittersFor is about how long an address is remembered; up to twice that.
const quittersFor = time.Minute

// quitters remembers the addresses whose last handshake cost us a signature and was never finished.
// A cell holds part of the address's hash and the minute. A newcomer to a cell replaces the one before.
type quitters [1 << 16]atomic.Uint32

func (q *quitters) cell(address counters.Key, now counters.Instant) (cell *atomic.Uint32, mark uint32) {
	hash := address.Hash()
	return &q[hash%uint64(len(q))], uint32(hash>>48|1)<<16 | uint32(uint16(time.Duration(now)/quittersFor))
}

func (q *quitters) note(address counters.Key, quit bool, now counters.Instant) {
	if cell, mark := q.cell(address, now); quit {
		cell.Store(mark)
	} else if q.has(address, now) {
		cell.Store(0)
	}
}

func (q *quitters) has(address counters.Key, now counters.Instant) bool {
	cell, mark := q.cell(address, now)
	held := cell.Load()
	return held>>16 == mark>>16 && uint16(mark)-uint16(held) <= 1
}
