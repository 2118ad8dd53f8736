package cache

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

const (
	start = counters.Instant(1_800_000_000 * time.Second)
	// startDate is start as HTTP writes it.
	startDate = "Fri, 15 Jan 2027 08:00:00 GMT"
	aMinute   = "Cache-Control: max-age=60"
)

type tester interface {
	Helper()
	Fatalf(string, ...any)
}

// bench is a cache with one route and a clock.
type bench struct {
	t      tester
	cache  *Cache
	rules  *Rules
	way    Way
	now    counters.Instant
	parser wire.Parser
}

func newBench(t tester) *bench {
	return &bench{t: t, cache: New(1 << 20), rules: NewRules("default", &policy.Cache{}), now: start}
}

func (b *bench) advance(d time.Duration) { b.now = b.now.Add(d) }

func lines(first string, fields []string) []byte {
	return []byte(strings.Join(append([]string{first}, fields...), "\r\n") + "\r\n\r\n")
}

// request takes "METHOD target" and fields. It adds a Host if they have none.
func (b *bench) request(line string, fields ...string) *wire.Request {
	b.t.Helper()
	if !strings.Contains("\n"+strings.Join(fields, "\n"), "\nHost:") {
		fields = append([]string{"Host: app.example"}, fields...)
	}
	var r wire.Request
	if _, err := b.parser.Request(&r, lines(line+" HTTP/1.1", fields)); err != nil {
		b.t.Fatalf("%s %q: %v", line, fields, err)
	}
	return &r
}

func (b *bench) response(status int, fields ...string) *wire.Response {
	b.t.Helper()
	var r wire.Response
	if _, err := b.parser.Response(&r, lines(fmt.Sprintf("HTTP/1.1 %d Phrase", status), fields)); err != nil {
		b.t.Fatalf("%d %q: %v", status, fields, err)
	}
	return &r
}

// begin returns a lookup that has been through Find, and may be given a reply.
func (b *bench) begin(line string, fields ...string) *Lookup {
	b.t.Helper()
	l := &Lookup{}
	if !l.Begin(b.cache, b.rules, b.request(line, fields...), b.way) {
		b.t.Fatalf("%s %q bypasses the cache", line, fields)
	}
	l.Find()
	l.Depart(b.now)
	return l
}

// receive gives a lookup that has departed a whole reply.
func (b *bench) receive(l *Lookup, status int, body string, fields ...string) *Entry {
	b.t.Helper()
	instead := l.Head(b.response(status, append([]string{fmt.Sprint("Content-Length: ", len(body))}, fields...)...), &b.parser, b.now)
	if l.Filling() {
		l.Body([]byte(body), true, b.now)
	}
	return instead
}

func (b *bench) fetch(l *Lookup, status int, body string, fields ...string) {
	b.t.Helper()
	l.Depart(b.now)
	b.receive(l, status, body, fields...)
	l.End()
}

// hit returns the body that a request would get at once; "" for a miss.
func (b *bench) hit(line string, fields ...string) string {
	b.t.Helper()
	if e := b.begin(line, fields...).found; e != nil && e.Fresh(b.now) {
		return string(e.body)
	}
	return ""
}

func (b *bench) wantHit(want, line string, fields ...string) {
	b.t.Helper()
	if got := b.hit(line, fields...); got != want {
		b.t.Fatalf("%s %q: cached %q, want %q", line, fields, got, want)
	}
}

// answer reads what a client gets with net/http.
func (b *bench) answer(l *Lookup, e *Entry) (*http.Response, string) {
	b.t.Helper()
	a := l.Answer(nil, e, nil, b.now)
	reader := bufio.NewReader(bytes.NewReader(append(headOf(a), a.Body...)))
	response, err := http.ReadResponse(reader, &http.Request{Method: string(l.request.Method)})
	if err != nil {
		b.t.Fatalf("%v in %q", err, headOf(a))
	}
	body, err := io.ReadAll(response.Body)
	if rest, _ := io.ReadAll(reader); err != nil || len(rest) > 0 || response.StatusCode != a.Status {
		b.t.Fatalf("%q is misframed: %v, %q over", headOf(a), err, rest)
	}
	return response, string(body)
}

func (b *bench) invalidate(line string, status int, fields ...string) {
	new(Lookup).Invalidate(b.cache, []*Rules{b.rules}, b.request(line), b.response(status, fields...))
}

type bell struct{ atomic.Int32 }

func (b *bell) Wake() { b.Add(1) }

func (b *bench) enter(want Role, l *Lookup, regular bool) *bell {
	b.t.Helper()
	rung := &bell{}
	if got := l.Enter(Entrant{Waker: rung, MayLead: l.CanLead(), Regular: regular}, b.now); got != want {
		b.t.Fatalf("role %d, want %d", got, want)
	}
	return rung
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func headOf(a Answer) []byte {
	reply := wire.Response{Status: a.Status, StatusLine: a.StatusLine}
	return append(append(reply.AppendStatusLine(nil), a.Lines...), "\r\n"...)
}
