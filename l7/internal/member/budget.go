package member

import (
	"time"

	"seawall/counters"
)

// purpose is why a value is checked. Each has a budget of its own, so invented values cannot starve members.
type purpose uint8

const (
	firstSeen purpose = iota
	seenAgain
	recheck
)

var budgets = [...]struct{ perSecond, burst int }{firstSeen: {10, 20}, seenAgain: {50, 200}, recheck: {20, 100}}

const (
	// maxOpenChecks is the cap for unconfirmed values. Confirmed sessions have as many places again.
	maxOpenChecks = 64
	// checkLease frees the place of a check that is never reported.
	checkLease = 2 * time.Minute
	// retryAfter is how long a check that decided nothing keeps its place, which slows all checks of a failing upstream.
	retryAfter = time.Second
)

// checks are those that are open, and what is left of the budgets.
type checks struct {
	places [2 * maxOpenChecks]place
	// fullAt is when each token bucket will be full again.
	fullAt  [len(budgets)]counters.Instant
	tickets uint64
}

type place struct {
	session counters.Key
	until   counters.Instant
	ticket  uint64
	// isVoid says that a reply has since settled the matter, and isOvertaken that the session may since have signed in or out.
	isVoid, isOvertaken bool
}

func (p purpose) interval() time.Duration { return time.Second / time.Duration(budgets[p].perSecond) }

func (c *checks) hasToken(why purpose, now counters.Instant) bool {
	return c.fullAt[why].Sub(now) <= time.Duration(budgets[why].burst-1)*why.interval()
}

// open spends a token and returns a ticket, or zero if the session has a check open or there is no place.
func (c *checks) open(session counters.Key, why purpose, now counters.Instant) uint64 {
	if c.of(session, now) != nil {
		return 0
	}
	places := c.places[:maxOpenChecks]
	if why == recheck {
		places = c.places[maxOpenChecks:]
	}
	for i := range places {
		if places[i].until <= now {
			c.fullAt[why] = max(c.fullAt[why], now).Add(why.interval())
			c.tickets++
			places[i] = place{session: session, until: now.Add(checkLease), ticket: c.tickets}
			return c.tickets
		}
	}
	return 0
}

func (c *checks) of(session counters.Key, now counters.Instant) *place {
	for i := range c.places {
		if p := &c.places[i]; p.until > now && p.session == session {
			return p
		}
	}
	return nil
}

func (c *checks) void(session counters.Key, now counters.Instant) {
	if p := c.of(session, now); p != nil {
		p.isVoid = true
	}
}

func (c *checks) overtake(session counters.Key, now counters.Instant) {
	if p := c.of(session, now); p != nil {
		p.isOvertaken = true
	}
}
