package member

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"seawall/counters"
)

const (
	// A check that refused an invented cookie is trusted for soundFor. One that took it is not asked for laxFor.
	soundFor = 10 * time.Minute
	laxFor   = time.Minute
)

// Check is a GET of Target on Host, with Cookie as its only session cookie. Redirects are not to be followed.
type Check struct {
	Target, Host string
	// Cookie is name=value, and must not be logged.
	Cookie string

	session, digest counters.Key
	// site covers the host and the target.
	site   counters.Key
	ticket uint64
	// isProbe marks the invented cookie that must be refused before the session's 2xx is believed.
	isProbe bool
}

func (t *Table) startCheck(rules *Rules, host []byte, site counters.Key, c *cookie, why purpose, now counters.Instant) *Check {
	if rules.check == "" || !t.checks.hasToken(why, now) {
		return nil
	}
	site = site.Join(rules.checkKey)
	if probed := t.probed.find(site, now); probed != nil && !probed.value {
		return nil
	}
	ticket := t.checks.open(c.session, why, now)
	if ticket == 0 {
		return nil
	}
	return &Check{
		Target: rules.check, Host: string(host), Cookie: string(c.name) + "=" + string(c.value),
		session: c.session, digest: c.digest, site: site, ticket: ticket,
	}
}

// Checked takes the status of a check's reply and the value of its header, if any. The status is 0 for a check
// that got no reply, or was dropped. The result, unless it is nil, is a further check to make in the same way:
// a site's first 2xx counts only once an invented cookie has been refused there.
func (t *Table) Checked(check *Check, status int, header string, now counters.Instant) (next *Check) {
	t.lock()
	defer t.mu.Unlock()
	open := t.checks.of(check.session, now)
	if open == nil || open.ticket != check.ticket {
		return nil
	}
	if status < http.StatusOK || status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		open.until, open.ticket = now.Add(retryAfter), 0
		return nil
	}
	var said claim
	if header != "" {
		said = parseClaim([]byte(header))
	}
	isYes := status < http.StatusMultipleChoices && !said.isSignedOut
	if check.isProbe {
		t.noteProbe(check, !isYes, now)
	}
	probed := t.probed.find(check.site, now)
	switch {
	case open.isVoid:
	case check.isProbe && !isYes:
		t.accept(check, open, counters.Key{}, now)
	case check.isProbe:
	case !isYes && open.isOvertaken:
		t.confirmed.remove(check.session)
	case !isYes:
		t.signOut(check.session, now)
	case said.isSignedIn, probed != nil && probed.value:
		t.accept(check, open, said.account, now)
	case probed == nil:
		open.until = now.Add(checkLease)
		return check.probe()
	}
	*open = place{}
	return nil
}

func (t *Table) accept(check *Check, open *place, named counters.Key, now counters.Instant) {
	t.confirm(check.session, named, check.digest, now)
	t.confirmed.find(check.session, now).value.checkedAt = now
	if open.isOvertaken {
		t.checkSoon(check.session, now)
	}
}

func (c *Check) probe() *Check {
	probe := *c
	name, value, _ := strings.Cut(c.Cookie, "=")
	probe.Cookie, probe.isProbe = name+"="+inventValue(value), true
	return &probe
}

// inventValue keeps the length and the punctuation of a real value, and uses only hexadecimal digits for the rest,
// since some applications fail on a session id of the wrong form.
func inventValue(model string) string {
	const digits, shortest = "0123456789abcdef", 16
	value := make([]byte, max(len(model), shortest))
	_, _ = rand.Read(value) // never fails
	for i := range value {
		value[i] = digits[value[i]%16]
		if len(model) >= shortest && strings.IndexByte(`"-._:|=`, model[i]) >= 0 {
			value[i] = model[i]
		}
	}
	return string(value)
}

// warning is about the last check that took an invented cookie.
type warning struct {
	site         counters.Key
	target, host string
	until        counters.Instant
}

func (t *Table) noteProbe(check *Check, wasRefused bool, now counters.Instant) {
	if !wasRefused {
		t.probed.put(check.site, false, now.Add(laxFor))
		t.warning = warning{check.site, check.Target, check.Host, now.Add(confirmedFor)}
		return
	}
	t.probed.put(check.site, true, now.Add(soundFor))
	if t.warning.site == check.site {
		t.warning = warning{}
	}
}

// Warning is empty unless the rules' check has lately answered 2xx to an invented cookie.
func (t *Table) Warning(rules *Rules, now counters.Instant) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if rules == nil || t.warning.target != rules.check || t.warning.until <= now {
		return ""
	}
	return fmt.Sprintf("members.check: %s on %.80q answers 2xx to an invented cookie, so it confirms nobody there; "+
		"name a path that only signed-in users may see", rules.check, t.warning.host)
}
