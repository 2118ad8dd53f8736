package vet

import (
	"errors"
	"strings"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/policy"
	"seawall/netedge"
)

func sound() *policy.Policy {
	return &policy.Policy{
		Upstreams: map[string]netedge.UpstreamOptions{"default": {}},
		JWT:       &policy.JWT{Secret: []byte("s"), Forward: map[string]string{"sub": "X-User"}},
		Keys:      map[string]policy.Key{"user": {Claim: "sub"}, "visitor": {ValuesPerIP: 400}, "phone": {Field: "phone"}},
		Limits:    map[string]policy.Limit{"read": {By: []string{"user"}}, "sms": {By: []string{"phone"}}},
		Routes: []policy.Route{{
			Name: "api", Upstream: "default", Limits: []string{"read"},
			Match: policy.Match{Hosts: []string{"*.example", "[::1]"}, Paths: []string{"*.php"}},
		}},
		CORSOrigins: []string{"https://app.example/", "http://localhost:*"},
	}
}

func TestFaultsNameTheirPlace(t *testing.T) {
	if err := Check(sound()); err != nil {
		t.Fatal(err)
	}
	type P = *policy.Policy
	rate := counters.Rate{Count: 1, Per: time.Hour}
	limit := func(l policy.Limit) func(P) { return func(p P) { p.Limits["x"] = l } }
	key := func(k policy.Key) func(P) { return func(p P) { p.Keys["x"] = k } }
	signed := func(s policy.Signature) func(P) { return func(p P) { p.Routes[0].Signature = &s } }
	for want, spoil := range map[string]func(P){
		`routes.0.limits.0: there is no limit "raed"`: func(p P) { p.Routes[0].Limits[0] = "raed" },
		"routes.0.upstream: there is no":              func(p P) { p.Routes[0].Upstream = "x" },
		"routes.1.name: two routes":                   func(p P) { p.Routes = append(p.Routes, p.Routes[0]) },
		"routes.0.name: the name":                     func(p P) { p.Routes[0].Name = `a"b` },
		"routes.0.limits: an exempt":                  func(p P) { p.Routes[0].Exempt = true },
		"routes.0.host.0:":                            func(p P) { p.Routes[0].Match.Hosts[0] = "a.example:443" },
		"routes.0.path.0:":                            func(p P) { p.Routes[0].Match.Paths[0] = "login" },
		"routes.0.methods.0:":                         func(p P) { p.Routes[0].Match.Methods = []string{"GET, POST"} },
		"routes.0.max_body.json:":                     func(p P) { p.Routes[0].MaxBodyByType = map[string]int64{"json": 1} },
		"routes.0.failure_status.0:":                  func(p P) { p.Routes[0].FailureStatus = []int{0} },
		"routes.0.honeypot.field:":                    func(p P) { p.Routes[0].Honeypot = new(policy.Honeypot) },
		"routes.0.cache.miss_limit:":                  func(p P) { p.Routes[0].Cache.MissLimit = "sms" },
		"routes.0.signature.scheme:":                  signed(policy.Signature{Scheme: "strip"}),
		"routes.0.signature.secret_file:":             signed(policy.Signature{Scheme: "stripe"}),
		"routes.0.signature.header:":                  signed(policy.Signature{Scheme: "hmac-sha256", Secret: []byte("s")}),
		"limits.ip:":                                  func(p P) { p.Limits["ip"] = policy.Limit{} },
		"limits.x.by.1:":                              limit(policy.Limit{By: []string{"ip", "usr"}}),
		"limits.x.concurrent:":                        limit(policy.Limit{Rate: rate, Concurrent: 1}),
		"limits.x.burst: a window":                    limit(policy.Limit{Rate: rate, Burst: 2, Algorithm: counters.FixedWindow}),
		"limits.x.burst: a burst of":                  limit(policy.Limit{Rate: rate, Burst: 1e9}),
		"limits.x.anonymous_rate:":                    limit(policy.Limit{AnonymousRate: rate, IfMissing: policy.Skip}),
		"limits.x.reply.status:":                      limit(policy.Limit{Reply: &policy.Reply{Status: 204, Body: []byte("x")}}),
		"keys.ip:":                                    func(p P) { p.Keys["ip"] = policy.Key{Header: "A"} },
		"keys.x: a key needs":                         key(policy.Key{Header: "A", Cookie: "b"}),
		"keys.x.first_of.1: x leads back":             key(policy.Key{FirstOf: []string{"user", "x"}}),
		"keys.x.header:":                              key(policy.Key{Header: "x_user"}),
		"keys.user.claim:":                            func(p P) { p.JWT = nil },
		"jwt: it needs":                               func(p P) { p.JWT.Secret = nil },
		"jwt.secret_file: it holds a PEM":             func(p P) { p.JWT.Secret = []byte("-----BEGIN PUBLIC KEY-----") },
		"jwt.public_key_file: it is not PEM":          func(p P) { p.JWT = &policy.JWT{PublicKey: []byte("ssh-rsa AAAA")} },
		"jwt.jwks_file: it holds no key":              func(p P) { p.JWT = &policy.JWT{JWKS: []byte(`{"keys":[]}`)} },
		"jwt.jwks_url:":                               func(p P) { p.JWT = &policy.JWT{JWKSURL: "keys.json"} },
		"jwt.algorithms.0:":                           func(p P) { p.JWT.Algorithms = []string{"none"} },
		"jwt.forward.sub:":                            func(p P) { p.JWT.Forward["sub"] = "Content-Length" },
		"jwt.verified_header:":                        func(p P) { p.JWT.VerifiedHeader = "x-user" },
		"strip_headers.0:":                            func(p P) { p.StripHeaders = []string{""} },
		"response_headers.A:":                         func(p P) { p.ResponseHeaders = map[string]string{"A": "b\r\nC: d"} },
		"cors_origins.0:":                             func(p P) { p.CORSOrigins[0] = "app.example" },
	} {
		p := sound()
		spoil(p)
		if fault, ok := errors.AsType[*policy.Error](Check(p)); !ok || !strings.HasPrefix(fault.Error(), want) {
			t.Errorf("got %v, want %s", fault, want)
		}
	}
}
