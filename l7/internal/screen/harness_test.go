package screen

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"seawall/counters"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

var secret = []byte("a secret of thirty-two bytes....")

func perMinute(n int64) counters.Rate { return counters.Rate{Count: n, Per: time.Minute} }

func window(n int64, by ...string) policy.Limit {
	return policy.Limit{Rate: perMinute(n), Algorithm: counters.FixedWindow, By: by}
}

func basePolicy() *policy.Policy {
	return &policy.Policy{
		Upstreams:  map[string]netedge.UpstreamOptions{"default": {Servers: []string{"127.0.0.1:1"}}},
		Default:    policy.Route{Upstream: "default", MaxBody: 10 << 20, Rate: perMinute(1e9), RiskSize: 5 << 20, RiskRate: perMinute(1e9)},
		IPv6Prefix: 64, BanTime: time.Minute, Keys: map[string]policy.Key{}, Limits: map[string]policy.Limit{},
	}
}

// addRoute adds one with the default terms, and returns it for changes.
func addRoute(p *policy.Policy, path string, limits ...string) *policy.Route {
	route := p.Default
	route.Name, route.Match.Paths, route.Limits = fmt.Sprint("r", len(p.Routes)), []string{path}, limits
	p.Routes = append(p.Routes, route)
	return &p.Routes[len(p.Routes)-1]
}

// rig is a screen on a clock of its own.
type rig struct {
	*Screen
	t      testing.TB
	now    counters.Instant
	client string
	state  State
}

func newRig(t testing.TB, p *policy.Policy) *rig {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	table, err := counters.Open(counters.Options{MaxKeys: 20000, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { table.Close() })
	s, err := NewOffline(p, table, log)
	if err != nil {
		t.Fatal(err)
	}
	return &rig{Screen: s, t: t, now: table.Now(), client: "203.0.113.7"}
}

func bearer(claims jwt.MapClaims) string {
	claims["exp"] = time.Now().Unix() + 3600
	text, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(secret)
	return "Authorization: Bearer " + text
}

// call is a parsed request.
type call struct {
	wire.Request
	client netip.Addr
	body   *strings.Reader
}

// parse takes "METHOD TARGET", lines of fields, and after a blank line a body.
func (r *rig) parse(text string) *call {
	head, body, _ := strings.Cut(text, "\n\n")
	line, fields, _ := strings.Cut(head+"\nHost: app.example\n", "\n")
	if body != "" {
		fields += fmt.Sprintf("Content-Length: %d\n", len(body))
	}
	c := &call{client: netip.MustParseAddr(r.client), body: strings.NewReader(body)}
	if _, err := new(wire.Parser).Request(&c.Request, []byte(strings.ReplaceAll(line+" HTTP/1.1\n"+fields+"\n", "\n", "\r\n"))); err != nil {
		r.t.Fatalf("%q: %v", head, err)
	}
	return c
}

// sleeper needs no waking, since the tests ask again by themselves.
type sleeper struct{}

func (sleeper) Wake() {}

// drive does what the screen asks until it has decided.
func (r *rig) drive(p *State, c *call) Step {
	p.Begin(&c.Request, c.client)
	p.Peer, p.Bans, p.Waker = c.client, true, sleeper{}
	for {
		switch step := r.Check(p, r.now); step {
		case NeedBody:
			p.Body, p.BodySize = c.body, c.body.Size()
		case Delay:
		default:
			return step
		}
	}
}

// expect sends requests, and compares how each ends: "." for a pass, else the limit or the reason.
func (r *rig) expect(want string, requests ...string) {
	r.t.Helper()
	var got []string
	for i := range strings.Fields(want) {
		p := &r.state
		switch step := r.drive(p, r.parse(requests[min(i, len(requests)-1)])); {
		case step == Pass:
			got = append(got, ".")
		case p.Refusal.Reason == Rate:
			got = append(got, p.Refusal.Limit)
		default:
			got = append(got, p.Refusal.Reason.String())
		}
		r.Finish(p, 0, r.now)
	}
	if strings.Join(got, " ") != want {
		r.t.Fatalf("got %v, want %s", got, want)
	}
}
