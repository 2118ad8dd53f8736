package member

import (
	"cmp"
	"hash/maphash"
	"sync"
	"time"

	"seawall/counters"
	"seawall/l7/internal/wire"
)

const (
	// A confirmed session is checked again after recheckAfter, and lapses after confirmedFor without a new yes.
	recheckAfter = 10 * time.Minute
	confirmedFor = time.Hour
	// minRecheck is the least time between checks of a session that may have signed out.
	minRecheck = 10 * time.Second
	// signedOutFor is how long a no is remembered.
	signedOutFor = 5 * time.Minute

	maxSignedOut = 1 << 15
	maxSightings = 1 << 18
	maxSites     = 1 << 8
)

// Table outlives policies, and is safe for several loops. Its zero value is ready, and takes its 6 MiB
// when it first meets a session cookie.
type Table struct {
	mu        sync.Mutex
	confirmed sessions
	signedOut store[struct{}]
	seen      sightings
	checks    checks
	// probed says, by site and check, whether an invented cookie was refused.
	probed  store[bool]
	warning warning
}

// lock also makes the stores.
func (t *Table) lock() {
	t.mu.Lock()
	if t.confirmed.slots != nil {
		return
	}
	t.confirmed = newSessions()
	t.signedOut = newStore[struct{}](maxSignedOut)
	t.seen = sightings{maphash.MakeSeed(), make([]uint32, maxSightings)}
	t.probed = newStore[bool](maxSites)
}

// State is what is known of a request's session.
type State uint8

// The states.
const (
	NoCookie State = iota
	Unconfirmed
	SignedOut
	Confirmed
)

// Result answers [Table.Lookup].
type Result struct {
	State State
	// Account is set if the session is confirmed. An account is one client.
	Account counters.Key
	// Check, unless it is nil, is for the caller to make and to report to [Table.Checked].
	Check *Check
}

// Lookup judges a request for a host. Under pressure, a value is checked only once it has come twice.
// It allocates only for a Check.
func (t *Table) Lookup(rules *Rules, host []byte, request *wire.Request, underPressure bool, now counters.Instant) Result {
	if rules == nil {
		return Result{}
	}
	sent := rules.sentCookies(make(cookies, 0, maxCookies), request)
	if len(sent) == 0 {
		return Result{}
	}
	site := siteKey(host)
	sent.digest(site)
	t.lock()
	defer t.mu.Unlock()
	if c, known := t.firstConfirmed(sent, now); known != nil {
		result := Result{State: Confirmed, Account: known.account}
		if now >= known.dueAt {
			result.Check = t.startCheck(rules, host, site, c, recheck, now)
		}
		if result.Check != nil {
			known.checkedAt = now
		}
		return result
	}
	result := Result{State: SignedOut}
	for i := range sent {
		c := &sent[i]
		if t.signedOut.find(c.session, now) != nil {
			continue
		}
		result.State = Unconfirmed
		isRepeated := t.seen.note(c.session)
		switch {
		case result.Check != nil:
		case isRepeated:
			result.Check = t.startCheck(rules, host, site, c, seenAgain, now)
		case !underPressure:
			result.Check = t.startCheck(rules, host, site, c, firstSeen, now)
		}
	}
	return result
}

// Peek is Lookup with no effect. It also reports whether a check of the session is under way.
func (t *Table) Peek(rules *Rules, host []byte, request *wire.Request, now counters.Instant) (result Result, isBeingChecked bool) {
	sent := rules.sentCookies(make(cookies, 0, maxCookies), request)
	if len(sent) == 0 {
		return Result{}, false
	}
	sent.digest(siteKey(host))
	t.lock()
	defer t.mu.Unlock()
	if _, known := t.firstConfirmed(sent, now); known != nil {
		return Result{State: Confirmed, Account: known.account}, false
	}
	result.State = SignedOut
	for i := range sent {
		if t.signedOut.find(sent[i].session, now) == nil {
			open := t.checks.of(sent[i].session, now)
			result.State, isBeingChecked = Unconfirmed, isBeingChecked || open != nil && open.ticket != 0
		}
	}
	return result, isBeingChecked
}

func (t *Table) firstConfirmed(sent cookies, now counters.Instant) (*cookie, *session) {
	for i := range sent {
		if known := t.confirmed.find(sent[i].session, now); known != nil {
			return &sent[i], &known.value
		}
	}
	return nil, nil
}

// confirm gives the session the account that the upstream named, else the one it had, else the fallback.
func (t *Table) confirm(key, named, fallback counters.Key, now counters.Instant) {
	var old session
	if known := t.confirmed.find(key, now); known != nil {
		old = known.value
	}
	next := session{account: cmp.Or(named, old.account, fallback), checkedAt: old.checkedAt, dueAt: now.Add(recheckAfter)}
	t.confirmed.add(key, next, now.Add(confirmedFor), now)
	t.signedOut.remove(key)
}

func (t *Table) signOut(key counters.Key, now counters.Instant) {
	t.confirmed.remove(key)
	t.signedOut.put(key, struct{}{}, now.Add(signedOutFor))
}

// checkSoon brings a confirmed session's next check forward.
func (t *Table) checkSoon(key counters.Key, now counters.Instant) {
	if known := t.confirmed.find(key, now); known != nil {
		known.value.dueAt = min(known.value.dueAt, known.value.checkedAt.Add(minRecheck))
	}
}
