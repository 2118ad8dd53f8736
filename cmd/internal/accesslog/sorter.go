package accesslog

import (
	"container/heap"
	"net/netip"
	"time"
)

const (
	// Lines wait this long, in the log's time, for earlier ones. At either cap the oldest goes on early.
	sortWindow  = int64(2 * time.Minute)
	maxWaiting  = 1 << 16
	maxWaitText = 32 << 20
	// keptText is the largest buffer that is reused.
	keptText = 512
	// This many late lines in a row are no slow requests, but an older log that was joined on.
	restartAfter = 64
	// The clock gives an older log a fresh start, skips what no limit remembers, and stops short of overflowing.
	restartGap = int64(24 * time.Hour)
	longestGap = int64(64 * 24 * time.Hour)
	lastClock  = 1 << 62
	// At maxRuns all runs of refusals are forgotten, and the next line of each is spread over usualRun.
	maxRuns  = 1 << 16
	usualRun = int64(10 * time.Second)
)

// waiting is an entry with a copy of its texts.
type waiting struct {
	Entry
	text   []byte
	serial int64
	// step is the time between the requests of a line with repeats.
	step int64
}

func (w *waiting) before(other *waiting) bool {
	return w.Time < other.Time || w.Time == other.Time && w.serial < other.serial
}

type run struct {
	client netip.Addr
	reason [16]byte
}

// sorter puts entries in order. Most are so already and pass through a ring; only the others need the heap.
// With container/heap alone an entry costs 380 ns instead of 60.
type sorter struct {
	visit func(*Entry)
	tally *Tally

	ring        []*waiting
	first, size int
	stragglers  queue[*waiting]
	// late are the latest lines, if all of them are older than what has gone out.
	late, spare []*waiting
	textSize    int
	serial      int64
	// released is the time of the last entry that went out, and clock its Clock.
	released, clock int64
	runs            map[run]int64
}

func newSorter(tally *Tally, visit func(*Entry)) *sorter {
	return &sorter{
		visit: visit, tally: tally, ring: make([]*waiting, maxWaiting),
		stragglers: queue[*waiting]{less: (*waiting).before}, runs: map[run]int64{},
	}
}

func (s *sorter) add(e *Entry) {
	w := s.keep(e)
	if w.Time < s.released {
		s.late = append(s.late, w)
		if len(s.late) == restartAfter {
			s.restart()
		}
		return
	}
	s.admitLate()
	s.enqueue(w)
}

func (s *sorter) keep(e *Entry) *waiting {
	if len(s.spare) == 0 {
		s.spare = append(s.spare, new(waiting))
	}
	w := s.spare[len(s.spare)-1]
	s.spare, s.serial = s.spare[:len(s.spare)-1], s.serial+1
	w.Entry, w.serial = *e, s.serial
	size := len(e.Method) + len(e.Target) + len(e.Host) + len(e.UserAgent) + len(e.Reason)
	if cap(w.text) < size {
		w.text = make([]byte, size|63+1)
	}
	rest := w.text
	own := func(text []byte) []byte {
		n := copy(rest, text)
		text, rest = rest[:n:n], rest[n:]
		return text
	}
	w.Method, w.Target, w.Host, w.UserAgent, w.Reason = own(e.Method), own(e.Target), own(e.Host), own(e.UserAgent), own(e.Reason)
	s.textSize += len(w.text)
	return w
}

func (s *sorter) admitLate() {
	for _, w := range s.late {
		s.tally.late++
		w.Time = s.released
		s.enqueue(w)
	}
	s.late = s.late[:0]
}

func (s *sorter) restart() {
	s.drain()
	s.tally.restarts++
	s.released, s.clock = 0, s.clock+restartGap
	clear(s.runs)
	for _, w := range s.late {
		w.Time = max(w.Time, s.released)
		s.enqueue(w)
	}
	s.late = s.late[:0]
}

func (s *sorter) enqueue(w *waiting) {
	due := w.Time - sortWindow
	if len(w.Reason) > 0 {
		s.spread(w)
	}
	if w.repeats <= 1 && (s.size == 0 || s.ring[(s.first+s.size-1)%maxWaiting].before(w)) {
		s.ring[(s.first+s.size)%maxWaiting] = w
		s.size++
	} else {
		heap.Push(&s.stragglers, w)
	}
	for next := s.oldest(); next != nil; next = s.oldest() {
		if next.Time >= due && s.size+s.stragglers.Len() < maxWaiting && s.textSize < maxWaitText {
			return
		}
		s.release(next)
	}
}

// spread lays a line's repeats evenly over the time since the last line of its run.
func (s *sorter) spread(w *waiting) {
	key := run{client: w.Client}
	copy(key.reason[:], w.Reason)
	since, known := s.runs[key]
	if !known {
		since = w.Time - usualRun
		if len(s.runs) == maxRuns {
			clear(s.runs)
		}
	}
	s.runs[key] = w.Time
	if w.repeats > 1 {
		w.step = max(0, w.Time-max(since, s.released)) / w.repeats
		w.Time -= w.step * (w.repeats - 1)
	}
}

func (s *sorter) oldest() (w *waiting) {
	if s.size > 0 {
		w = s.ring[s.first]
	}
	if s.stragglers.Len() > 0 && (w == nil || s.stragglers.items[0].before(w)) {
		return s.stragglers.items[0]
	}
	return w
}

// release hands on the oldest entry.
func (s *sorter) release(w *waiting) {
	if s.clock == 0 {
		s.clock = w.Time
	} else if s.released > 0 {
		s.clock += min(w.Time-s.released, longestGap)
	}
	s.released, s.clock = w.Time, min(s.clock, lastClock)
	w.Clock = s.clock
	s.visit(&w.Entry)
	switch {
	case s.size > 0 && w == s.ring[s.first]:
		s.ring[s.first] = nil
		s.first, s.size = (s.first+1)%maxWaiting, s.size-1
	case w.repeats > 1:
		w.repeats, w.Time = w.repeats-1, w.Time+w.step
		heap.Fix(&s.stragglers, 0)
		return
	default:
		heap.Pop(&s.stragglers)
	}
	s.textSize -= len(w.text)
	if len(w.text) <= keptText {
		s.spare = append(s.spare, w)
	}
}

func (s *sorter) drain() {
	for w := s.oldest(); w != nil; w = s.oldest() {
		s.release(w)
	}
}

func (s *sorter) finish() {
	if len(s.late) > 1 {
		s.restart()
	}
	s.admitLate()
	s.drain()
}
