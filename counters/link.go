package counters

import (
	"errors"
	"sync/atomic"
	"time"
)

// SyncWait is the longest that a request waits for syncs, in all, before its limit's OnRedisError decides.
const SyncWait = 20 * time.Millisecond

// maxWaiting caps the requests that wait for a sync, and those that wait for a strict answer.
// Past it a waiter is woken at once, and a question is answered as if Redis had failed.
const maxWaiting = 8192

// Waker resumes a request. Wake is called once, from any goroutine, perhaps before the call that was given the
// Waker returns. It must not block.
type Waker interface{ Wake() }

// sharing is how one limit takes part in the cluster.
type sharing struct {
	mode       SyncMode
	onError    FailMode
	mayWait    bool
	urgentFrom int64 // unconfirmed admissions that are reported at once: 1% of the limit
	maxShare   int64 // and those past which a request waits, however much remains: 1.5%
	untoldSum  int64 // what all nodes together may keep to themselves: 5%
}

// minShare keeps a page load from waiting for Redis more than a few times.
const minShare = 15

func newSharing(mode SyncMode, onError FailMode, dryRun bool, capacity int64) sharing {
	if dryRun && mode == Strict {
		mode = Async
	}
	if dryRun {
		onError = FailLocal
	}
	s := sharing{mode: mode, onError: onError, mayWait: !dryRun, urgentFrom: min(max(1, capacity/100), maxUnconfirmed), maxShare: max(minShare, capacity*3/200)}
	if mode == Async {
		s.untoldSum = capacity / 20
	}
	return s
}

// untold is how many admissions of a new key a node keeps to itself, so that a fleet's keys never reach Redis.
// The first report then has half of the share in which to come back.
func (s *sharing) untold(l *Link) int64 {
	const pageLoad = 32 // more would spare Redis little, and leave large quotas out of date
	return min(s.untoldSum/l.nodes.Load(), s.maxShare/2, pageLoad)
}

func (s *sharing) linkOf(t *Table) *Link {
	if s.mode == Local {
		return nil
	}
	return t.link.Load()
}

// failed is the answer of a limit that does not fall back on this node's counts.
func (s *sharing) failed(capacity int64) Decision {
	if s.onError == FailClosed {
		return unavailable()
	}
	return Decision{Remaining: capacity}
}

// tally is a rate limit's shared word: this node's admissions | those that Redis has confirmed.
// Both are cumulative, and wrap.
type tally uint64

// tallyBits is the width of the cumulative counts in a Report.
const tallyBits = 27

const (
	tallyMask = 1<<tallyBits - 1
	// In an outage the tally stops here, well short of wrapping. The limit itself goes on counting.
	maxUnconfirmed = 1 << (tallyBits - 3)
)

func newTally(own, confirmed uint64) tally {
	return tally(own&tallyMask<<tallyBits | confirmed&tallyMask)
}

func (t tally) own() uint64        { return uint64(t) >> tallyBits & tallyMask }
func (t tally) confirmed() uint64  { return uint64(t) & tallyMask }
func (t tally) unconfirmed() int64 { return signed(t.own()-t.confirmed(), tallyBits) }

// Link is the table's side of a cluster. It is for package cluster, which moves its reports to Redis and back;
// the request path has no use for it.
type Link struct {
	table     *Table
	scores    *Score
	healthy   atomic.Bool
	nodes     atomic.Int64
	resend    atomic.Bool
	resending atomic.Bool
	closed    atomic.Bool
	rung      atomic.Bool
	bell      chan struct{}
	waiters   chan Waker
	questions chan Question
}

// Link starts sharing the table's limits, with Redis taken to be down. A table has one Link at a time.
func (t *Table) Link() (*Link, error) {
	l := &Link{
		table:     t,
		scores:    t.Score(ScoreSpec{}),
		bell:      make(chan struct{}, 1),
		waiters:   make(chan Waker, maxWaiting),
		questions: make(chan Question, maxWaiting),
	}
	l.nodes.Store(1)
	if !t.link.CompareAndSwap(nil, l) {
		return nil, errors.New("the counter table is synced already")
	}
	return l, nil
}

// Close makes every limit local again, and wakes whoever still waits.
func (l *Link) Close(now Instant) {
	l.healthy.Store(false)
	l.closed.Store(true)
	l.release(now)
	l.table.link.CompareAndSwap(l, nil)
}

func (l *Link) release(now Instant) {
	for _, w := range l.Waiters(nil) {
		w.Wake()
	}
	for _, q := range l.Questions(nil) {
		q.Fail(false, now)
	}
}

// NodeID names this node for as long as its table lasts.
func (l *Link) NodeID() uint64 { return l.table.region.NodeID() }

// SetHealthy says whether Redis can be asked.
func (l *Link) SetHealthy(healthy bool) { l.healthy.Store(healthy) }

// SetNodes says how many nodes share the limits.
func (l *Link) SetNodes(n int) { l.nodes.Store(int64(max(1, n))) }

// Bell receives when there are urgent cells, waiters or questions. Call Waiters first on each ring.
func (l *Link) Bell() <-chan struct{} { return l.bell }

func (l *Link) ring() {
	if !l.rung.Load() && l.rung.CompareAndSwap(false, true) {
		select {
		case l.bell <- struct{}{}:
		default:
		}
	}
}

// Waiters appends those who wait for the next sync. The caller wakes each.
func (l *Link) Waiters(to []Waker) []Waker {
	l.rung.Store(false)
	return drain(l.waiters, to)
}

// Questions appends the waiting questions of strict limits. The caller answers or fails each.
func (l *Link) Questions(to []Question) []Question { return drain(l.questions, to) }

func drain[T any](from chan T, to []T) []T {
	for range len(from) {
		select {
		case v := <-from:
			to = append(to, v)
		default:
		}
	}
	return to
}

// AwaitSync calls w.Wake when the next sync ends or fails. The caller then tries again.
func (t *Table) AwaitSync(w Waker) {
	l := t.link.Load()
	if l == nil || !l.healthy.Load() {
		w.Wake()
		return
	}
	select {
	case l.waiters <- w:
		l.queued()
	default:
		w.Wake()
	}
}

func (l *Link) queued() {
	l.ring()
	if l.closed.Load() {
		l.release(l.table.Now()) // Close has drained the queues already
	}
}

// pastShare reports whether this node must hear from Redis before admitting again. Its share is half of an equal
// part of what remained at the last sync: the other nodes were spending theirs while that figure was read.
// maxShare bounds the harm when that figure is old.
func (s *sharing) pastShare(l *Link, unconfirmed, remaining int64) bool {
	nodes := l.nodes.Load()
	return nodes > 1 && unconfirmed > 0 && (unconfirmed >= s.maxShare || (unconfirmed+1)*2*nodes > remaining+unconfirmed)
}

// count tallies an admission or a refund. It follows the change of state, so a sync that reads between the two
// errs on the low side, and the next one mends that.
func (l *Link) count(r ref, change int64, s *sharing) {
	for {
		word, ok := r.load(&r.shared)
		old := tally(word)
		if !ok || old.unconfirmed() >= maxUnconfirmed {
			return
		}
		next := newTally(old.own()+uint64(change), old.confirmed())
		if !r.swap(&r.shared, word, uint64(next)) {
			continue
		}
		changedFrom := int64(1)
		if next.confirmed() == 0 {
			changedFrom += s.untold(l)
		}
		// The number of nodes may change, so a new key's threshold can be passed without being met.
		if next.unconfirmed() == changedFrom || next.confirmed() == 0 && next.unconfirmed() > changedFrom {
			l.markChanged(r.cell)
		}
		if next.unconfirmed() == max(s.urgentFrom, changedFrom) {
			l.markUrgent(r.cell)
		}
		return
	}
}

// markChanged has the cell synced at the next interval.
func (l *Link) markChanged(c *cell) {
	if i, ok := l.table.index(c); ok {
		l.table.changed.set(i)
	}
}

// markUrgent has the cell synced at once.
func (l *Link) markUrgent(c *cell) {
	if i, ok := l.table.index(c); ok && l.healthy.Load() {
		l.table.urgent.set(i)
		l.ring()
	}
}
