// Package accesslog writes one JSON line for each request, off the request path.
//
// A loop only appends to a bounded buffer of its own. A worker writes the buffers out; while it is
// stuck or failing, lines are dropped and counted.
package accesslog

import (
	"bytes"
	"hash/maphash"
	"io"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"seawall/netedge/offload"
)

const (
	// maxBuffered is for each loop. At wakeAt the writer is called ahead of its time.
	maxBuffered = 2 << 20
	wakeAt      = 256 << 10
	writeEvery  = 200 * time.Millisecond
	// closeTimeout bounds the wait for a writer that is stuck.
	closeTimeout = time.Second

	// A run of refusals of one client for one reason gets its first line, and then one with a count for
	// each countEvery. A loop follows runSlots runs; one that is displaced gets its count early.
	countEvery = 10 * time.Second
	runSlots   = 1 << 12
)

// Log is an access log.
type Log struct {
	out     io.Writer
	now     func() time.Time
	lanes   []lane
	seed    maphash.Seed
	dropped atomic.Uint64
	closed  atomic.Bool
	// writer alone touches spare, and torn, which is set when a write ended in the middle of a line.
	writer offload.Pool
	spare  []byte
	torn   bool
}

// lane is one loop's part. Its lock is shared only with the writer, which holds it briefly.
type lane struct {
	mu    sync.Mutex
	lines []byte
	clock clock
	runs  map[uint64]*run
	_     [64]byte
}

type runKey struct {
	client        netip.Addr
	reason, limit string
}

type run struct {
	runKey
	details       []byte
	repeats       int64
	shownAt, last time.Time
}

// New starts a log that is written to out until Close.
func New(out io.Writer, loops int, now func() time.Time) *Log {
	l := &Log{out: out, now: now, lanes: make([]lane, loops), seed: maphash.MakeSeed(), writer: offload.Pool{Workers: 1, Queue: 1}}
	for i := range l.lanes {
		l.lanes[i].runs = map[uint64]*run{}
	}
	time.AfterFunc(writeEvery, l.tick)
	return l
}

func (l *Log) tick() {
	if !l.closed.Load() {
		l.writer.Submit(l.write)
		time.AfterFunc(writeEvery, l.tick)
	}
}

// Add never blocks.
func (l *Log) Add(loop int, e *Entry) {
	lane := &l.lanes[loop]
	lane.mu.Lock()
	defer lane.mu.Unlock()
	if e.Reason != "" && l.continuesRun(lane, e) {
		return
	}
	before := len(lane.lines)
	if before >= maxBuffered {
		l.dropped.Add(1)
		return
	}
	lane.lines = append(e.appendDetails(lane.clock.appendTime(lane.lines, e.Began)), "}\n"...)
	if before < wakeAt && len(lane.lines) >= wakeAt {
		l.writer.Submit(l.write) // it fails only if a write is waiting already
	}
}

func (l *Log) continuesRun(lane *lane, e *Entry) bool {
	key := runKey{e.Client, e.Reason, e.Limit}
	slot := maphash.Comparable(l.seed, key) % runSlots
	r := lane.runs[slot]
	switch {
	case r != nil && r.runKey == key:
		r.repeats, r.last = r.repeats+1, e.Began
		return true
	case r != nil:
		l.count(lane, r)
	default:
		r = &run{}
		lane.runs[slot] = r
	}
	*r = run{runKey: key, details: e.appendDetails(r.details[:0]), shownAt: e.Began}
	return false
}

func (l *Log) count(lane *lane, r *run) {
	switch {
	case r.repeats == 0:
	case len(lane.lines) >= maxBuffered:
		l.dropped.Add(1)
	default:
		line := append(append(lane.clock.appendTime(lane.lines, r.last), r.details...), `,"repeats":`...)
		lane.lines = append(strconv.AppendInt(line, r.repeats, 10), "}\n"...)
	}
	r.repeats = 0
}

// Dropped returns the number of lines that were lost.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Close writes what is left, unless the writer is stuck.
func (l *Log) Close() {
	l.closed.Store(true)
	l.writer.Finish(l.write, closeTimeout)
}

func (l *Log) write() {
	for i := range l.lanes {
		l.spare = l.take(&l.lanes[i])
		l.writeOut(l.spare)
	}
}

func (l *Log) take(lane *lane) []byte {
	now := l.now()
	lane.mu.Lock()
	defer lane.mu.Unlock()
	for slot, r := range lane.runs {
		if l.closed.Load() || now.Sub(r.shownAt) >= countEvery {
			if r.repeats == 0 {
				delete(lane.runs, slot)
			}
			l.count(lane, r)
			r.shownAt = now
		}
	}
	lines := lane.lines
	lane.lines = l.spare[:0]
	return lines
}

func (l *Log) writeOut(lines []byte) {
	if len(lines) == 0 {
		return
	}
	if l.torn {
		n, _ := l.out.Write([]byte{'\n'})
		l.torn = n == 0
	}
	written := 0
	if !l.torn {
		written, _ = l.out.Write(lines) // the count of lost lines tells of a failure
		l.torn = written > 0 && lines[written-1] != '\n'
	}
	l.dropped.Add(uint64(bytes.Count(lines[written:], []byte{'\n'})))
}
