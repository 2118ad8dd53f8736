package cache

import (
	"bytes"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/l7/internal/wire"
)

// fill is a lookup's fetch.
type fill struct {
	sentAt        counters.Instant
	invalidations uint32
	// validating is set if the request carries the stored reply's validators in place of the client's.
	validating bool
	// asAsked is set if the request keeps parameters that are not in the key. Its reply is then for it alone.
	asAsked, wantsFetch bool
	// entry is the reply being received for storing, with the bytes reserved for it.
	entry    *Entry
	reserved int64
}

// Depart marks the moment at which the request goes to the upstream, and returns its target. Parameters are left
// out only to refresh a stored reply, which this client would have got if it were fresh.
func (l *Lookup) Depart(now counters.Instant) (target []byte) {
	c := l.cache
	l.asAsked = l.shortened && (l.found == nil || !l.leads)
	l.sentAt, l.invalidations = now, c.invalidationsOf(l.key[:l.urlEnd]).Load()
	if l.leads {
		c.mu.Lock()
		l.flight.firm = l.flight.firm || l.flight.leader == l
		c.mu.Unlock()
	}
	if l.asAsked {
		return l.request.Target
	}
	return l.target()
}

// Revalidate takes the client's own conditions out of a leader's request, and appends those that refresh a stored reply.
func (l *Lookup) Revalidate(lines []byte) []byte {
	for i := range l.request.Len() {
		if name := l.request.Name(i); isCondition(name) {
			l.request.Remove(i)
		}
	}
	if l.found == nil {
		return lines
	}
	l.validating = true
	if l.found.etag != nil {
		lines = wire.AppendField(lines, "If-None-Match", l.found.etag)
	}
	if l.found.lastModified != nil {
		lines = wire.AppendField(lines, "If-Modified-Since", l.found.lastModified)
	}
	return lines
}

// Head takes the head of the upstream's final reply. It returns the entry to answer with in place of
// that reply, if the reply confirms it or is an error that it may hide.
func (l *Lookup) Head(reply *wire.Response, parser *wire.Parser, now counters.Instant) *Entry {
	status := reply.Status
	isFailure := status == fasthttp.StatusInternalServerError || status >= fasthttp.StatusBadGateway && status <= fasthttp.StatusGatewayTimeout
	switch {
	case status == fasthttp.StatusNotModified && l.validating:
		return l.freshen(reply, parser, now)
	case isFailure && l.Stale(now) != nil:
		l.land(Failed, nil)
		return l.found
	case status == fasthttp.StatusNotModified, l.noStore, l.request.IsHead():
		l.land(Unshared, nil) // these say nothing about the next reply
	case status == fasthttp.StatusPartialContent:
		size, known := completeLength(reply)
		_, _, storable := l.admit(reply, size, now)
		l.wantsFetch = known && storable && l.byteRange != nil
		l.land(Unshared, nil)
	case l.asAsked:
		_, _, l.wantsFetch = l.admit(reply, bodySize(reply), now)
		if !l.wantsFetch {
			l.pass(status, now)
		}
	case !l.beginFill(reply, parser, now):
		l.pass(status, now)
	}
	return nil
}

// WantsFetch reports that the reply was to a range, or to parameters that are not in the key, and that a request
// for just the key would likely bring one to store. A leader still leads, so that it can hand over.
func (l *Lookup) WantsFetch() bool { return l.wantsFetch }

// completeLength reads the size of the whole from the head of a part.
func completeLength(part *wire.Response) (size int64, known bool) {
	_, digits, _ := bytes.Cut(part.Named("content-range"), []byte{'/'})
	return wire.ParseNumber(digits, maxBody+1)
}

func bodySize(reply *wire.Response) int64 {
	if reply.Bodyless() {
		return 0
	}
	return reply.BodySize
}

// pass notes that the replies to such requests are not for storing, and lets the waiters go.
func (l *Lookup) pass(status int, now counters.Instant) {
	outcome := Unshared
	switch {
	case status >= fasthttp.StatusInternalServerError: // it says nothing about the next reply
	case l.lacksTTL: // the same reply to a request without cookies may well be stored
		l.cache.notePass(l.markWithCookies(), now)
		outcome = Again
	case l.asAsked:
		l.cache.notePass(^l.hash, now)
	default:
		l.cache.notePass(l.hash, now)
		if l.found != nil && !isError(status) {
			l.cache.remove(l.found)
		}
	}
	l.dropFill()
	l.land(outcome, nil)
}

// markWithCookies is that of the key's requests that the ttl does not cover. While it is set, none of them leads.
func (l *Lookup) markWithCookies() uint64 { return l.hash + 1 }

// admit decides whether a reply with this head, and a body of this size, may be stored.
func (l *Lookup) admit(reply *wire.Response, size int64, now counters.Instant) (f freshness, vary []string, ok bool) {
	// A body that ends with its connection looks the same when it is cut short.
	if size == wire.UntilClose || size > l.cache.maxBody() {
		return f, nil, false
	}
	t := readTerms(reply)
	if !l.authorized && lastsByNature(reply.Status) {
		t.ttl = l.ttl
	}
	f, ok = t.freshness(l.sentAt, now)
	if isError(reply.Status) {
		f = freshness{born: f.born, lifetime: min(f.lifetime, t.age+maxErrorLifetime)}
		ok = ok && f.Fresh(now) && (l.found == nil || isError(l.found.reply.Status))
	}
	ok = ok && storableStatus(reply.Status, t.mustUnderstand) && t.shareable(l.authorized) && !wire.IsEventStream(reply.First(wire.ContentType))
	if ok && t.varies {
		vary, ok = varyNames(reply)
	}
	return f, vary, ok
}

// beginFill reports false for a reply that can never be stored.
func (l *Lookup) beginFill(reply *wire.Response, parser *wire.Parser, now counters.Instant) bool {
	size := bodySize(reply)
	f, vary, ok := l.admit(reply, size, now)
	if !ok {
		return false
	}
	head := appendDate(appendFields(reply.AppendStatusLine(nil), reply, nil), reply, now)
	l.entry = newEntry(head, parser)
	if l.entry == nil {
		return false
	}
	l.entry.freshness, l.entry.vary = f, vary
	l.grow(max(size, 0))
	return true
}

func (c *Cache) maxBody() int64 { return min(c.size.Load()/bodyShare, maxBody) }

// grow makes room for a body of the size, or gives the fill up.
func (l *Lookup) grow(size int64) {
	c, e := l.cache, l.entry
	more := size + int64(cap(e.lines)) - l.reserved
	if !reserve(&c.filling, more, c.size.Load()/fillShare) {
		l.dropFill()
		l.land(Unshared, nil)
		return
	}
	l.reserved += more
	e.body = append(make([]byte, 0, size), e.body...)
}

// Filling reports whether the reply is being received for storing.
func (l *Lookup) Filling() bool { return l.entry != nil }

// Body takes a piece of the body of a reply that is Filling, and stores the reply with the last one.
func (l *Lookup) Body(data []byte, last bool, now counters.Instant) {
	e := l.entry
	if size := int64(len(e.body) + len(data)); size > int64(cap(e.body)) {
		limit := l.cache.maxBody()
		if size > limit {
			l.pass(e.reply.Status, now)
			return
		}
		l.grow(min(2*size, limit))
		if l.entry == nil {
			return
		}
	}
	e.body = append(e.body, data...)
	if !last {
		return
	}
	if len(e.body) < cap(e.body) {
		e.body = bytes.Clone(e.body)
	}
	l.dropFill()
	l.publish(e, now)
}

func (l *Lookup) publish(e *Entry, now counters.Instant) {
	if l.cache.store(l, e, now) {
		l.land(Stored, e)
	}
	l.land(Again, nil)
}

// freshen returns the stored reply with the fields of a 304 (RFC 9111 §4.3.4). If those forbid storing
// it, as a cookie does, it is for this client alone.
func (l *Lookup) freshen(update *wire.Response, parser *wire.Parser, now counters.Instant) *Entry {
	old := l.found
	head := appendFields(old.reply.AppendStatusLine(nil), &old.reply, update)
	e := newEntry(appendDate(appendFields(head, update, nil), update, now), parser)
	if e == nil || !sameTag(e.etag, old.etag) {
		l.pass(old.reply.Status, now)
		return old
	}
	f, vary, ok := l.admit(&e.reply, 0, now)
	f.born -= counters.Instant(readTerms(update).age)
	e.freshness, e.vary, e.body, e.bodyID = f, vary, old.body, old.bodyID
	if ok && f.UsableWhileRevalidating(now) {
		l.publish(e, now)
	} else {
		l.pass(old.reply.Status, now)
	}
	return e
}

func appendDate(head []byte, reply *wire.Response, now counters.Instant) []byte {
	if reply.Has(wire.Date) {
		return head
	}
	return append(fasthttp.AppendHTTPDate(append(head, "Date: "...), time.Unix(0, int64(now))), "\r\n"...)
}

func (l *Lookup) dropFill() {
	if l.reserved > 0 {
		l.cache.filling.Add(-l.reserved)
	}
	l.entry, l.reserved = nil, 0
}

// Fail ends a fetch to which the upstream gave no whole reply, as Failed or Disconnected.
func (l *Lookup) Fail(how Outcome) {
	l.dropFill()
	l.land(how, nil)
}

// Abandon gives up storing, leading or waiting, through no fault of the upstream's.
func (l *Lookup) Abandon() {
	l.dropFill()
	l.land(Again, nil)
}
