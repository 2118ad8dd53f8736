// Package accesslog writes one JSON line for each request, off the request path.
//
// A loop only appends to a bounded buffer of its own. A worker writes the buffers out; while it is
// stuck or failing, lines are dropped and counted.
package accesslog

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"io"
	"io/fs"
	"log/slog"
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
	// At the end, a reader is waited for until it has taken nothing for closeStall, or for closeTimeout in all.
	closeStall, closeTimeout = time.Second, 20 * time.Second
	// A run of dropped lines has one event, and ends after this long without a drop.
	dropsEndAfter = time.Minute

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
	// inHand is the bytes that the writer has taken and not yet written, and written those that it has.
	inHand, written atomic.Int64
	// tick alone touches what it last saw dropped, and when.
	events    *slog.Logger
	reported  uint64
	droppedAt time.Time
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
	client               netip.Addr
	reason, limit, cause string
}

type run struct {
	runKey
	details       []byte
	repeats       int64
	shownAt, last time.Time
}

// New starts a log that is written to out until Close. Unless out has a Stat that shows a regular file, it is
// written in pieces that a pipe keeps whole.
func New(out io.Writer, loops int, now func() time.Time, events *slog.Logger) *Log {
	l := &Log{out: out, now: now, events: cmp.Or(events, slog.New(slog.DiscardHandler)), lanes: make([]lane, loops), seed: maphash.MakeSeed(), writer: offload.Pool{Workers: 1, Queue: 1}}
	for i := range l.lanes {
		l.lanes[i].runs = map[uint64]*run{}
	}
	time.AfterFunc(writeEvery, l.tick)
	return l
}

func (l *Log) tick() {
	if !l.closed.Load() {
		l.writer.Submit(l.write)
		l.reportDrops()
		time.AfterFunc(writeEvery, l.tick)
	}
}

func (l *Log) reportDrops() {
	dropped, now := l.dropped.Load(), l.now()
	if dropped == l.reported {
		return
	}
	if now.Sub(l.droppedAt) > dropsEndAfter {
		l.events.Warn("the access log does not take its lines; they are dropped and counted", "dropped", dropped)
	}
	l.reported, l.droppedAt = dropped, now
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
	key := runKey{e.Client, e.Reason, cmp.Or(e.Rule, e.Limit), e.Cause}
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
	before, written := l.dropped.Load(), l.written.Load()
	done := make(chan struct{})
	l.writer.Finish(func() { l.write(); close(done) }, 0)
	for range closeTimeout / closeStall {
		select {
		case <-done:
			if lost := l.dropped.Load() - before; lost > 0 {
				l.events.Warn(lostAtTheEnd, "lines", lost)
			}
			return
		case <-time.After(closeStall):
		}
		now := l.written.Load()
		if now == written {
			break
		}
		written = now
	}
	l.events.Warn(lostAtTheEnd, "bytes", l.unwritten())
}

const lostAtTheEnd = "the access log has not taken its last lines; they are dropped"

func (l *Log) unwritten() int64 {
	size := l.inHand.Load()
	for i := range l.lanes {
		l.lanes[i].mu.Lock()
		size += int64(len(l.lanes[i].lines))
		l.lanes[i].mu.Unlock()
	}
	return size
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
	inPieces := !l.isRegularFile()
	for isFailing := l.torn; len(lines) > 0 && !isFailing; {
		piece := lines
		if end := bytes.LastIndexByte(lines[:min(len(lines), maxLine)], '\n'); inPieces && end >= 0 {
			piece = lines[:end+1]
		}
		l.inHand.Store(int64(len(lines)))
		n, err := l.out.Write(piece) // the count of lost lines tells of a failure
		l.written.Add(int64(n))
		l.torn, isFailing = n > 0 && piece[n-1] != '\n', err != nil
		lines = lines[n:]
	}
	l.inHand.Store(0)
	l.dropped.Add(uint64(bytes.Count(lines, []byte{'\n'})))
}

func (l *Log) isRegularFile() bool {
	file, ok := l.out.(interface{ Stat() (fs.FileInfo, error) })
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}
