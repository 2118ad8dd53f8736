package cache

import (
	"bytes"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/l7/internal/wire"
)

// Entry is a stored reply.
type Entry struct {
	freshness
	key        string
	generation uint64
	vary       []string

	// lines have no framing fields and no Age; reply is their parsed form.
	lines              []byte
	reply              wire.Response
	body               []byte
	bodyID             uint64
	etag, lastModified []byte
	// modified is Last-Modified, or else Date, in Unix seconds.
	modified    int64
	hasModified bool
	// readers counts Borrows, under the cache's mutex.
	readers int
	// answers counts up to popularAt, and is then only read.
	answers atomic.Int32
}

// bodies counts those that the process has stored.
var bodies atomic.Uint64

// BodyID is never 0, and differs between any two bodies.
func (e *Entry) BodyID() uint64 { return e.bodyID }

// popularAt is the number of answers that earn a reply its next refresh.
const popularAt = 20

// Popular reports whether the reply has spared the upstream many requests since it was fetched.
func (e *Entry) Popular() bool { return e.answers.Load() >= popularAt }

// appendFields copies the fields that are stored (RFC 9111 §3.1), less those that an update replaces.
func appendFields(head []byte, reply, update *wire.Response) []byte {
	for i := range reply.Len() {
		if storedField(reply, i) && (update == nil || reply.Kind(i) != wire.Date && !replaces(update, reply.Name(i))) {
			head = append(head, reply.Line(i)...)
		}
	}
	return head
}

func storedField(reply *wire.Response, i int) bool {
	name := reply.Name(i)
	// Servers put their defaults for these on a 304, where they would misdescribe the stored body.
	if reply.Status == fasthttp.StatusNotModified && (reply.Kind(i) == wire.ContentType || wire.EqualFold(name, "content-encoding")) {
		return false
	}
	return reply.Kind(i)&(wire.PerHop|wire.ContentLength) == 0 && !wire.EqualFold(name, "age") && !wire.EqualFold(name, "trailer") &&
		!wire.EqualFold(name, "proxy-authenticate") && !wire.EqualFold(name, "proxy-authentication-info")
}

func replaces(update *wire.Response, name []byte) bool {
	for i := range update.Len() {
		if len(update.Name(i)) == len(name) && bytes.EqualFold(update.Name(i), name) && storedField(update, i) {
			return true
		}
	}
	return false
}

// newEntry takes a head that lacks its blank line. It returns nil if that has too many fields.
func newEntry(head []byte, parser *wire.Parser) *Entry {
	head = bytes.Clone(append(head, "\r\n"...))
	e := &Entry{lines: head[bytes.IndexByte(head, '\n')+1 : len(head)-len("\r\n")], bodyID: bodies.Add(1)}
	if _, err := parser.Response(&e.reply, head); err != nil {
		return nil
	}
	for i := range e.reply.Len() {
		switch name, value := e.reply.Name(i), e.reply.Value(i); {
		case len(value) == 0:
		case wire.EqualFold(name, "etag"):
			e.etag = value
		case wire.EqualFold(name, "last-modified"):
			e.lastModified = value
		}
	}
	e.modified, e.hasModified = parseDate(e.lastModified)
	if e.lastModified == nil {
		e.modified, e.hasModified = parseDate(e.reply.First(wire.Date))
	}
	return e
}

// TTL returns the whole seconds for which the reply stays fresh; negative once it is stale.
func (e *Entry) TTL(now counters.Instant) int64 {
	return int64(e.lifetime/time.Second) - int64(e.age(now)/time.Second)
}

// Answer is what one request gets of an entry.
type Answer struct {
	Status int
	// StatusLine is the upstream's, or nil if the status is not.
	StatusLine, Lines, Body []byte
}

// Answer appends the field lines to dst: those of the whole reply, of a 304 or of a part, as the request asks.
// Fields for which omit, if not nil, reports true are left out.
func (l *Lookup) Answer(dst []byte, e *Entry, omit func(name []byte) bool, now counters.Instant) Answer {
	if !e.Popular() {
		e.answers.Add(1)
	}
	a := Answer{Status: e.reply.Status, Body: e.body}
	from, isHead := 0, l.request.IsHead()
	switch {
	case a.Status != fasthttp.StatusOK:
	case l.notModified(e):
		a.Status, a.Body = fasthttp.StatusNotModified, nil
	case l.byteRange != nil && !isHead && l.rangeApplies(e):
		var to int
		a.Status, from, to = selectRange(l.byteRange, len(e.body))
		a.Body = e.body[from:to]
	}
	if a.Status == e.reply.Status {
		a.StatusLine = e.reply.StatusLine
	}
	dst = e.appendLines(dst, a.Status, omit)
	switch a.Status {
	case fasthttp.StatusPartialContent:
		dst = appendInt(append(appendInt(append(dst, "Content-Range: bytes "...), from), '-'), from+len(a.Body)-1)
		dst = append(appendInt(append(dst, '/'), len(e.body)), "\r\n"...)
	case fasthttp.StatusRequestedRangeNotSatisfiable:
		dst = append(appendInt(append(dst, "Content-Range: bytes */"...), len(e.body)), "\r\n"...)
	}
	if a.Status != fasthttp.StatusNotModified && a.Status != fasthttp.StatusNoContent {
		dst = wire.AppendLength(dst, int64(len(a.Body)))
	}
	a.Lines = append(appendInt(append(dst, "Age: "...), int(e.age(now)/time.Second)), "\r\n"...)
	if isHead {
		a.Body = nil
	}
	return a
}

func appendInt(dst []byte, n int) []byte { return strconv.AppendInt(dst, int64(n), 10) }

func (e *Entry) appendLines(dst []byte, status int, omit func([]byte) bool) []byte {
	if status == e.reply.Status && omit == nil {
		return append(dst, e.lines...)
	}
	for i := range e.reply.Len() {
		if name := e.reply.Name(i); belongsOn(status, name) && (omit == nil || !omit(name)) {
			dst = append(dst, e.reply.Line(i)...)
		}
	}
	return dst
}

// belongsOn leaves the fields that describe a body off the answers that lack it, and makes no 416 fresh.
func belongsOn(status int, name []byte) bool {
	const prefix = "content-"
	switch status {
	case fasthttp.StatusPartialContent:
		return !wire.EqualFold(name, "content-range") && !wire.EqualFold(name, "content-digest")
	case fasthttp.StatusNotModified:
		return len(name) < len(prefix) || !wire.EqualFold(name[:len(prefix)], prefix) || wire.EqualFold(name, "content-location")
	case fasthttp.StatusRequestedRangeNotSatisfiable:
		return wire.EqualFold(name, "date") || wire.EqualFold(name, "etag")
	}
	return true
}
