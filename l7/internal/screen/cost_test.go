package screen

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"seawall/counters"
	"seawall/l7/policy"
)

const browserFields = "\nUser-Agent: Mozilla/5.0\nAccept: */*\nAccept-Language: en\nAccept-Encoding: gzip\nOrigin: https://app.example\nX-Request-Id: 1"

// servicePolicy has limits by user and tenant behind a number of other routes.
func servicePolicy(limit int64, routes int) *policy.Policy {
	p := basePolicy()
	p.JWT = &policy.JWT{Secret: secret, Forward: map[string]string{"sub": "X-Verified-User-Id", "tenant": "X-Tenant-Code"}, VerifiedHeader: "X-Gateway-Verified"}
	p.StripHeaders, p.CORSOrigins = []string{"X-Internal-*"}, []string{"https://app.example"}
	p.ResponseHeaders = map[string]string{"Server": "", "Strict-Transport-Security": "max-age=31536000"}
	p.Keys = map[string]policy.Key{"user": {Claim: "sub"}, "tenant": {Claim: "tenant"}}
	p.Limits = map[string]policy.Limit{
		"read":   {Rate: perMinute(limit), Algorithm: counters.SlidingWindow, By: []string{"user"}},
		"tenant": {Rate: perMinute(10 * limit), Algorithm: counters.SlidingWindow, By: []string{"tenant"}, IfMissing: policy.Skip},
	}
	for i := 1; i < routes; i++ {
		addRoute(p, fmt.Sprintf("/api/thing%d/*", i), "read")
	}
	addRoute(p, "/api/*", "read", "tenant")
	return p
}

func signedIn() string {
	return "GET /api/items/12?page=2" + browserFields + "\n" + bearer(jwt.MapClaims{"sub": "ann", "tenant": "acme", "scope": strings.Repeat("x", 400)})
}

// wholeWay returns all that the request path asks of the screen for one request.
func (r *rig) wholeWay(request string, want Step) func() {
	c, p, room := r.parse(request), new(State), make([]byte, 0, 1024)
	return func() {
		r.now += 10_000
		if step := r.drive(p, c); step != want {
			r.t.Fatalf("step %d (%v), want %d", step, p.Refusal.Reason, want)
		}
		r.AppendReplyFields(p.AppendRequestFields(room), p, want != Pass)
		r.Finish(p, 200, r.now)
	}
}

func TestScreeningAllocatesNothing(t *testing.T) {
	p := servicePolicy(1e6, 10)
	p.Keys["session"] = policy.Key{Cookie: "sid", ValuesPerIP: 16}
	p.Keys["phone"] = policy.Key{Field: "phone", LastDigits: 10}
	p.Keys["api"] = policy.Key{Query: "key", Listed: true, Digests: [][32]byte{sha256.Sum256([]byte("k"))}}
	p.Limits["mixed"], p.Limits["sms"] = window(1e6, "session", "api", "visitor", "path", "host"), window(1e6, "phone")
	p.Limits["one"], p.Limits["slot"] = window(1, "user"), policy.Limit{Concurrent: 1}
	addRoute(p, "/mixed", "mixed", "slot")
	addRoute(p, "/once", "one", "tenant")
	addRoute(p, "/lead", "sms").Honeypot = &policy.Honeypot{Field: "website", Reply: policy.Reply{Status: 200}}
	addRoute(p, "/hook").Signature = &policy.Signature{Scheme: "github", Secret: secret}
	r, ann := newRig(t, p), bearer(jwt.MapClaims{"sub": "ann"})
	r.expect(".", "GET /once\n"+ann)
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("{}"))
	for request, want := range map[string]Step{
		"GET /":                               Pass,
		signedIn():                            Pass,
		"GET /api/x/../../%6dixed;a":          Pass,
		"GET /mixed?key=k\nCookie: sid=1":     Pass,
		"GET /once\n" + ann + browserFields:   Refuse,
		"POST /lead\n\n{\"phone\":\"+1 23\"}": Pass,
		"POST /lead\n\nwebsite=x":             Answer,
		"POST /hook\n\n{}":                    Refuse,
		fmt.Sprintf("POST /hook\nX-Hub-Signature-256: sha256=%x\n\n{}", mac.Sum(nil)): Pass,
	} {
		way := r.wholeWay(request, want)
		// The race detector makes pools drop a quarter of what they get, so the best of several runs counts.
		least := testing.AllocsPerRun(1, way)
		for range 30 {
			least = min(least, testing.AllocsPerRun(1, way))
		}
		if least > 0 {
			t.Errorf("%.40q allocates %v times", request, least)
		}
	}
}

func BenchmarkScreen(b *testing.B) {
	for _, c := range []struct {
		name   string
		policy *policy.Policy
	}{{"flags", basePolicy()}, {"10 routes", servicePolicy(1e8, 10)}, {"1000 routes", servicePolicy(1e8, 1000)}} {
		b.Run(c.name, func(b *testing.B) {
			way := newRig(b, c.policy).wholeWay(signedIn(), Pass)
			for b.Loop() {
				way()
			}
		})
	}
}
