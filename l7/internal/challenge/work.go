package challenge

import (
	"bytes"
	"encoding/binary"

	"seawall/counters"
	"seawall/l7/internal/seal"
	"seawall/l7/internal/wire"
)

// WorkCookieName names the shield's pass.
const WorkCookieName = "seawall_work"

// workSize is that of a time and an id, which a puzzle and a pass each hold.
const workSize = 4 + 8

// Work is a solved puzzle of the shield's. It belongs to a browser's id, on whatever network.
type Work struct {
	ID      uint64
	expires int64
}

func appendSigned(dst []byte, key *seal.Key, id uint64, second int64) []byte {
	payload := binary.BigEndian.AppendUint32(make([]byte, 0, workSize), uint32(second))
	return key.Append(dst, binary.BigEndian.AppendUint64(payload, id))
}

func readSigned(text []byte, prefix string, key *seal.Key) (id uint64, second int64, ok bool) {
	var room [workSize + seal.SignatureSize]byte
	payload, ok := key.Open(room[:], text, prefix)
	if !ok || len(payload) != workSize {
		return 0, 0, false
	}
	return binary.BigEndian.Uint64(payload[4:]), int64(binary.BigEndian.Uint32(payload)), true
}

// AppendWorkPuzzle writes a puzzle for the browser that has the id.
func (g *Gate) AppendWorkPuzzle(dst []byte, id uint64, now counters.Instant) []byte {
	return appendSigned(append(dst, g.prefix...), &g.workPuzzleKey, id, seconds(now))
}

// CheckWork returns what a right solution has earned. The puzzle names the id, so it does not matter
// if another tab has replaced the browser's cookie meanwhile.
func (g *Gate) CheckWork(solution []byte, now counters.Instant) (Work, bool) {
	puzzle, nonces, _ := bytes.Cut(solution, []byte{':'})
	id, set, ok := readSigned(puzzle, g.prefix, &g.workPuzzleKey)
	if !ok || !isCurrent(set, now) || !g.solves(puzzle, nonces) {
		return Work{}, false
	}
	return Work{ID: id, expires: set + seconds(passTime)}, true
}

// AppendWorkPass writes the Set-Cookie line of the pass.
func (g *Gate) AppendWorkPass(dst []byte, work Work, domain string, secure bool, now counters.Instant) []byte {
	dst = appendSigned(append(dst, "Set-Cookie: "+WorkCookieName+"="+version...), &g.workPassKey, work.ID, work.expires)
	return wire.EndCookie(dst, work.expires-seconds(now), domain, secure)
}

// ReadWorkPass returns the id that a good pass was earned under, or 0.
func (g *Gate) ReadWorkPass(value []byte, now counters.Instant) uint64 {
	id, expires, ok := readSigned(value, version, &g.workPassKey)
	if !ok || seconds(now) >= expires {
		return 0
	}
	return id
}
