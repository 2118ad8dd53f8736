package member

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

var start = counters.Instant(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC).UnixNano())

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// site is a table, and what its caller would pass.
type site struct {
	t        failer
	table    *Table
	rules    *Rules
	host     string
	pressure bool
	now      counters.Instant
}

func newSite(t failer) *site {
	rules := NewRules(&policy.Members{Cookies: []string{"sid*"}, Check: "/account", Header: "X-Signed-In"})
	return &site{t: t, table: new(Table), rules: rules, host: "app.example", now: start}
}

func (s *site) wait(d time.Duration) { s.now = s.now.Add(d) }

func head(first string, lines []string) []byte {
	return []byte(strings.Join(append([]string{first}, lines...), "\r\n") + "\r\n\r\n")
}

func (s *site) request(method, cookies string, lines ...string) *wire.Request {
	s.t.Helper()
	var r wire.Request
	if _, err := new(wire.Parser).Request(&r, head(method+" / HTTP/1.1", append(lines, "Host: a", "Cookie: "+cookies))); err != nil {
		s.t.Fatalf("%v", err)
	}
	return &r
}

func (s *site) response(status int, lines ...string) *wire.Response {
	s.t.Helper()
	var r wire.Response
	if _, err := new(wire.Parser).Response(&r, head(fmt.Sprintf("HTTP/1.1 %d X", status), lines)); err != nil {
		s.t.Fatalf("%v", err)
	}
	return &r
}

func (s *site) lookup(cookies string) Result {
	return s.table.Lookup(s.rules, []byte(s.host), s.request("GET", cookies), s.pressure, s.now)
}

func (s *site) reply(method, cookies string, status int, lines ...string) {
	s.table.Observe(s.rules, []byte(s.host), s.request(method, cookies), s.response(status, lines...), s.now)
}

const checked, unchecked = true, false

func (s *site) want(cookies string, state State, hasCheck bool) Result {
	s.t.Helper()
	got := s.lookup(cookies)
	if got.State != state || (got.Check != nil) != hasCheck {
		s.t.Fatalf("%s: state %d and check %v, want state %d and check %v", cookies, got.State, got.Check != nil, state, hasCheck)
	}
	return got
}

// answer plays an application that refuses invented cookies.
func (s *site) answer(check *Check, status int, header string) {
	if probe := s.table.Checked(check, status, header, s.now); probe != nil {
		s.table.Checked(probe, 302, "", s.now)
	}
}

func (s *site) signIn(cookie string) counters.Key {
	s.t.Helper()
	s.answer(s.want(cookie, Unconfirmed, checked).Check, 200, "")
	return s.want(cookie, Confirmed, unchecked).Account
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
