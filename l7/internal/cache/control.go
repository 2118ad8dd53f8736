package cache

import (
	"bytes"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/l7/internal/wire"
)

const (
	// maxSeconds stands in for any larger number (RFC 9111 §1.2.2).
	maxSeconds = 1 << 31
	// disconnectedTime is how long a stale reply stands in for an upstream that is gone, unless it says otherwise.
	disconnectedTime = time.Hour
)

// span is a directive's time. One that cannot be read is zero, which makes a reply stale.
type span struct {
	time.Duration
	given bool
}

// set keeps the shortest of several values.
func (s *span) set(argument []byte) {
	if d := parseSeconds(argument); !s.given || d < s.Duration {
		*s = span{d, true}
	}
}

// control is what the Cache-Control lines of a message say.
type control struct {
	maxAge, sharedMaxAge, whileRevalidating, ifError span

	noStore, noCache, private, public, mustRevalidate, proxyRevalidate, mustUnderstand bool
}

// read adds one line. A no-cache or private that names fields counts for the whole reply.
func (c *control) read(line []byte) {
	for len(line) > 0 {
		var name, argument []byte
		name, argument, line = nextDirective(line)
		c.set(name, argument)
	}
}

func (c *control) set(name, argument []byte) {
	switch {
	case wire.EqualFold(name, "max-age"):
		c.maxAge.set(argument)
	case wire.EqualFold(name, "s-maxage"):
		c.sharedMaxAge.set(argument)
	case wire.EqualFold(name, "stale-while-revalidate"):
		c.whileRevalidating.set(argument)
	case wire.EqualFold(name, "stale-if-error"):
		c.ifError.set(argument)
	case wire.EqualFold(name, "no-store"):
		c.noStore = true
	case wire.EqualFold(name, "no-cache"):
		c.noCache = true
	case wire.EqualFold(name, "private"):
		c.private = true
	case wire.EqualFold(name, "public"):
		c.public = true
	case wire.EqualFold(name, "must-revalidate"):
		c.mustRevalidate = true
	case wire.EqualFold(name, "proxy-revalidate"):
		c.proxyRevalidate = true
	case wire.EqualFold(name, "must-understand"):
		c.mustUnderstand = true
	}
}

// nextDirective also ends one at a semicolon, so that a mistyped "max-age=60; private" stays private.
// A quote that is never closed hides nothing, for the same reason.
func nextDirective(line []byte) (name, argument, rest []byte) {
	end := 0
	for ; end < len(line) && line[end] != ',' && line[end] != ';'; end++ {
		// Only a quote that follows "=" opens, and each such quote closes an earlier one: linear time.
		if line[end] == '"' && end > 0 && line[end-1] == '=' {
			end += wire.ClosingQuote(line[end:])
		}
	}
	name, argument, _ = bytes.Cut(line[:end], []byte{'='})
	return wire.TrimSpace(name), wire.Unquote(wire.TrimSpace(argument)), line[min(end+1, len(line)):]
}

// parseSeconds returns zero for anything but a number.
func parseSeconds(digits []byte) time.Duration {
	n, _ := wire.ParseNumber(digits, maxSeconds)
	return time.Duration(n) * time.Second
}

// dateLayouts are those of RFC 9110 §5.6.7, after the day's name.
var dateLayouts = [...]string{"02 Jan 2006 15:04:05 GMT", "02-Jan-06 15:04:05 GMT", "Jan _2 15:04:05 2006", "Jan 02 15:04:05 2006"}

// parseDate returns Unix seconds. The usual form takes no allocation.
func parseDate(text []byte) (seconds int64, ok bool) {
	if len(text) < len(time.ANSIC) {
		return 0, false
	}
	date, err := fasthttp.ParseHTTPDate(text)
	if err != nil {
		return 0, false
	}
	// The parser also takes extra spaces, short hours, fractions and other zones, which do not read back.
	_, text, _ = bytes.Cut(text, []byte{' '})
	var room [32]byte
	for _, layout := range dateLayouts {
		if bytes.EqualFold(date.AppendFormat(room[:0], layout), text) {
			return date.Unix(), true
		}
	}
	return 0, false
}

// terms are what a reply's head says about storing it.
type terms struct {
	control
	age           time.Duration
	date, expires []byte
	hasExpires    bool
	setsCookie    bool
	varies        bool
	// ttl is the operator's lifetime for a reply that states none.
	ttl time.Duration
}

func readTerms(reply *wire.Response) (t terms) {
	hasAge := false
	var targeted []string
	for i := range reply.Len() {
		switch name, value := reply.Name(i), reply.Value(i); {
		case wire.EqualFold(name, "cache-control"):
			t.read(value)
		case wire.EqualFold(name, "cdn-cache-control"):
			targeted = append(targeted, string(value))
		case wire.EqualFold(name, "set-cookie"), wire.EqualFold(name, "set-cookie2"):
			t.setsCookie = true
		case wire.EqualFold(name, "vary"):
			t.varies = true
		case wire.EqualFold(name, "expires") && !t.hasExpires:
			t.expires, t.hasExpires = value, true
		case wire.EqualFold(name, "age") && !hasAge:
			first, _ := wire.NextItem(value)
			t.age, hasAge = parseSeconds(first), true
		}
	}
	t.date = reply.First(wire.Date)
	if targeted == nil {
		return t
	}
	if c, valid := readTargeted(targeted); valid {
		t.control, t.hasExpires = c, false
	}
	return t
}

// lifetime is never guessed: a reply that states none has only what the operator gives it (RFC 9111 §4.2.1).
func (t *terms) lifetime(now counters.Instant) (lifetime time.Duration, stated bool) {
	switch {
	case t.sharedMaxAge.given:
		return t.sharedMaxAge.Duration, true
	case t.maxAge.given:
		return t.maxAge.Duration, true
	case !t.hasExpires:
		return t.ttl, t.ttl > 0
	}
	expires, ok := parseDate(t.expires)
	if !ok {
		return 0, true
	}
	date, ok := parseDate(t.date)
	if !ok {
		date = int64(now) / int64(time.Second)
	}
	return time.Duration(min(max(expires-date, 0), maxSeconds)) * time.Second, true
}

// freshness is when a stored reply may be used.
type freshness struct {
	// born is when the reply's age was zero; it may lie before the clock's start.
	born                                       counters.Instant
	lifetime                                   time.Duration
	whileRevalidating, ifError, ifDisconnected time.Duration
}

// freshness takes the age from Age and the time that the upstream took, not from Date, so that the
// upstream's clock need not agree with ours (RFC 9111 §4.2.3).
func (t *terms) freshness(sentAt, now counters.Instant) (f freshness, usable bool) {
	f.born = sentAt - counters.Instant(t.age)
	f.lifetime, usable = t.lifetime(now)
	if !t.mustRevalidate && !t.proxyRevalidate {
		f.whileRevalidating, f.ifError = t.whileRevalidating.Duration, t.ifError.Duration
		if !t.ifError.given && !t.sharedMaxAge.given {
			f.ifDisconnected = disconnectedTime // RFC 9111 §4.2.4
		}
	}
	return f, usable && f.UsableWhileRevalidating(now)
}

// shareable reports whether the reply may go to others than the client that asked (RFC 9111 §3, §3.5).
func (t *terms) shareable(authorized bool) bool {
	return !t.noStore && !t.noCache && !t.private && !t.setsCookie &&
		(!authorized || t.public || t.mustRevalidate || t.sharedMaxAge.given)
}

func (f *freshness) age(now counters.Instant) time.Duration { return max(time.Duration(now-f.born), 0) }

// Fresh reports whether the reply may be sent without a word to the upstream.
func (f *freshness) Fresh(now counters.Instant) bool { return f.age(now) < f.lifetime }

// UsableWhileRevalidating reports whether the reply may be sent while a new one is fetched.
func (f *freshness) UsableWhileRevalidating(now counters.Instant) bool {
	return f.age(now) < f.lifetime+f.whileRevalidating
}

// UsableOnError reports whether the reply may be sent in place of a failure.
func (f *freshness) UsableOnError(now counters.Instant) bool {
	return f.age(now) < f.lifetime+f.ifError
}

func (f *freshness) usableIfDisconnected(now counters.Instant) bool {
	return f.age(now) < f.lifetime+f.ifDisconnected
}
