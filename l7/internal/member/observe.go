package member

import (
	"cmp"
	"net/http"

	"seawall/counters"
	"seawall/l7/internal/wire"
)

// Observe learns from a reply of the upstream, and removes the rules' header from it. Call it for every reply,
// interim ones too, before the head is copied or cached.
func (t *Table) Observe(rules *Rules, host []byte, request *wire.Request, reply *wire.Response, now counters.Instant) {
	if rules == nil {
		return
	}
	said := rules.takeClaim(reply)
	if reply.Interim() {
		return
	}
	set := rules.setCookies(make(cookies, 0, maxCookies), reply, now)
	isUnsafe := !isSafe(request.Method)
	mayHaveChanged := isUnsafe || reply.Status == http.StatusUnauthorized
	if said == (claim{}) && len(set) == 0 && !mayHaveChanged {
		return
	}
	sent := rules.sentCookies(make(cookies, 0, maxCookies), request)
	// A new visitor's anonymous session is not worth a digest.
	if len(sent) == 0 && (len(set) == 0 || !said.isSignedIn && !isUnsafe) {
		return
	}
	site := siteKey(host)
	sent.digest(site)
	set.digest(site)

	t.lock()
	defer t.mu.Unlock()
	var account counters.Key
	if _, known := t.firstConfirmed(sent, now); known != nil {
		account = known.account
	}
	wasMember := account != counters.Key{}
	kept := t.forgetReplaced(make(cookies, 0, maxCookies), sent, set, now)
	switch {
	case said.isSignedIn:
		// With a second credential on the request, nobody can tell which one the upstream meant.
		isAlone := len(sent) == 1 && !request.Has(wire.Authorization)
		account = t.confirmSent(kept, isAlone, said.account, account, now)
		t.confirmSet(sent, set, said.account, account, now)
	case said.isSignedOut:
		for _, c := range kept {
			t.signOut(c.session, now)
			t.checks.void(c.session, now)
		}
	case isUnsafe:
		t.expectSignIn(kept)
	}
	if !said.isSignedOut && (isUnsafe || wasMember) {
		t.expectSignIn(set)
	}
	if mayHaveChanged {
		t.doubt(kept, now)
	}
	if mayHaveChanged && wasMember {
		t.doubt(set, now)
	}
}

// doubt is for sessions that the upstream may have ended without a word.
func (t *Table) doubt(list cookies, now counters.Instant) {
	for _, c := range list {
		t.checkSoon(c.session, now)
		t.checks.overtake(c.session, now)
	}
}

// isSafe follows RFC 9110 §9.2.1.
func isSafe(method []byte) bool {
	switch string(method) {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return false
}

// forgetReplaced returns the cookies that the client will still have.
func (t *Table) forgetReplaced(kept, sent, set cookies, now counters.Instant) cookies {
	for _, c := range sent {
		if set.indexOf(c.name) < 0 || set.holds(c.session) {
			kept = append(kept, c)
			continue
		}
		t.confirmed.remove(c.session)
		t.checks.void(c.session, now)
	}
	return kept
}

// confirmSent confirms a value that came alone, and otherwise only renews those of the account.
// It returns the request's account, or zero.
func (t *Table) confirmSent(kept cookies, isAlone bool, named, account counters.Key, now counters.Instant) counters.Key {
	for _, c := range kept {
		known := t.confirmed.find(c.session, now)
		if isAlone || known != nil && known.value.account == cmp.Or(named, account) {
			account = cmp.Or(account, c.digest)
			t.confirm(c.session, named, account, now)
			t.checks.void(c.session, now)
		}
	}
	return account
}

// confirmSet gives all new values one account, so a cookie that changes with each reply stays one client.
// A value that the request brought is not new: an upstream may echo junk.
func (t *Table) confirmSet(sent, set cookies, named, account counters.Key, now counters.Instant) {
	for _, c := range set {
		if !c.isDeleted && !sent.holds(c.session) {
			account = cmp.Or(account, c.digest)
			t.confirm(c.session, named, account, now)
			t.checks.void(c.session, now)
		}
	}
}

// expectSignIn has values checked at their next use, under pressure too. It forgets a no, since a sign-in may keep its cookie.
func (t *Table) expectSignIn(list cookies) {
	for _, c := range list {
		t.signedOut.remove(c.session)
		t.seen.note(c.session)
	}
}
