package cache

import (
	"time"

	"seawall/counters"
)

// How long a fetch is waited for; after that its waiters fetch for themselves. A URL that was never
// stored may be a long poll, whose clients have nothing to gain.
const (
	coldPatience    = 10 * time.Second
	refreshPatience = time.Minute
)

// Role is a request's part in fetching a reply that the cache lacks.
type Role uint8

// The roles.
const (
	// Alone fetches for itself. What it gets may still be stored.
	Alone Role = iota
	// Leader fetches for all who ask meanwhile.
	Leader
	// Waiter is woken when the leader has an outcome.
	Waiter
)

// Outcome is how a flight has ended.
type Outcome uint8

// The outcomes.
const (
	Pending Outcome = iota
	// Stored comes with a reply that suits the waiter.
	Stored
	// Unshared means that each waiter has to fetch for itself.
	Unshared
	// Failed means that the upstream gave an error or a malformed reply, or had no seat.
	Failed
	// Disconnected means that the upstream could not be reached, hung up or fell silent.
	Disconnected
	// Again means that nothing was learnt for this waiter, which starts over.
	Again
)

// flight is a fetch that others may wait for. The cache's mutex guards it.
type flight struct {
	hash     uint64
	deadline counters.Instant
	leader   *Lookup
	// firm is set once the leader has left the queue, or if it is a regular.
	firm    bool
	waiters map[*Lookup]counters.Waker
	outcome Outcome
	entry   *Entry
}

// Entrant describes a request that enters a flight.
type Entrant struct {
	// Waker is told when the flight ends. Without one the request does not wait.
	Waker counters.Waker
	// MayLead is unset for a request that has yet to earn its way to the upstream.
	MayLead bool
	// Regular takes over from a stranger that is still queued, rather than wait for its turn.
	Regular bool
}

// CanLead reports whether what the request would fetch is of use to others. A request for part of a
// reply, or for news about one that the cache has never seen, goes to the upstream as it is.
func (l *Lookup) CanLead() bool {
	return !l.noStore && !l.request.IsHead() && l.byteRange == nil && (l.found != nil || !l.conditional())
}

// Uncacheable reports whether a recent reply to such a request was not for storing. Nobody then waits.
// Requests with parameters that are not in the key have a mark of their own, so they cannot keep the plain URL out.
func (l *Lookup) Uncacheable(now counters.Instant) bool {
	return l.cache.passing(l.hash, now) || l.shortened && l.found == nil && l.cache.passing(^l.hash, now)
}

// Enter settles the role of a request for which Find had no fresh reply.
func (l *Lookup) Enter(who Entrant, now counters.Instant) Role {
	c := l.cache
	if c.passing(l.hash, now) {
		return Alone
	}
	who.MayLead = who.MayLead && (!l.lacksTTL || !c.passing(l.markWithCookies(), now))
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.flights[l.hash]
	switch {
	case f == nil && who.MayLead:
		f = &flight{hash: l.hash, deadline: now.Add(coldPatience)}
		if l.found != nil {
			f.deadline = now.Add(refreshPatience)
		}
		c.flights[l.hash] = f
	case f == nil, now >= f.deadline, who.Waker == nil:
		return Alone
	case f.firm || !who.Regular:
		if f.waiters == nil {
			f.waiters = map[*Lookup]counters.Waker{}
		}
		f.waiters[l], l.flight = who.Waker, f
		return Waiter
	case !who.MayLead:
		return Alone
	}
	f.leader, f.firm, l.flight, l.leads = l, who.Regular, f, true
	return Leader
}

// Leads reports whether others may be waiting for this lookup.
func (l *Lookup) Leads() bool { return l.leads }

// Deadline returns when the flight of a leader or a waiter stops being waited for.
func (l *Lookup) Deadline() counters.Instant { return l.flight.deadline }

// Outcome tells a waiter how its flight stands. Any but Pending ends the wait.
func (l *Lookup) Outcome(now counters.Instant) (Outcome, *Entry) {
	f := l.flight
	l.cache.mu.Lock()
	outcome, entry := f.outcome, f.entry
	l.cache.mu.Unlock()
	if outcome == Pending && now < f.deadline {
		return Pending, nil
	}
	l.land(Again, nil)
	switch outcome {
	case Pending:
		return Unshared, nil
	case Stored:
		l.selectBy(entry.vary)
		if entry.key != string(l.key) {
			return Again, nil
		}
	}
	return outcome, entry
}

// land leaves the lookup's flight, and ends it with the outcome if the lookup is its leader.
func (l *Lookup) land(outcome Outcome, entry *Entry) {
	f, c := l.flight, l.cache
	if f == nil {
		return
	}
	l.flight, l.leads = nil, false
	var waiters map[*Lookup]counters.Waker
	c.mu.Lock()
	delete(f.waiters, l)
	if f.leader == l {
		delete(c.flights, f.hash)
		waiters, f.waiters, f.leader, f.outcome, f.entry = f.waiters, nil, nil, outcome, entry
	}
	c.mu.Unlock()
	for _, waiter := range waiters {
		waiter.Wake()
	}
}
