package screen

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"seawall/l7/policy"
)

// keyed returns a rig with one limit, x, of one request for each value of the key k.
func keyed(t *testing.T, k policy.Key, ifMissing policy.IfMissing, by ...string) *rig {
	p := basePolicy()
	p.JWT = &policy.JWT{Secret: secret, Cookie: "jwt"}
	p.Keys = map[string]policy.Key{"k": k, "user": {Claim: "sub"}, "session": {Cookie: "sid"}}
	l := window(1, by...)
	l.IfMissing = ifMissing
	p.Limits["x"] = l
	addRoute(p, "/*", "x")
	return newRig(t, p)
}

func TestEachSourceTellsValuesApart(t *testing.T) {
	token := func(org any) string { return "GET /\n" + bearer(jwt.MapClaims{"org": map[string]any{"id": org}}) }
	for _, c := range []struct {
		key                       policy.Key
		by                        string
		first, same, other, lacks string
	}{
		{policy.Key{Header: "X-Key"}, "k", "GET /\nX-Key: a", "GET /\nx_key:  a ", "GET /\nX-Key: A", "GET /\nX-Key:"},
		{policy.Key{Cookie: "sid"}, "k", "GET /\nCookie: sid=a", "GET /\nCookie: b=1; sid=\"%61\"", "GET /\nCookie: sid=b", "GET /\nCookie: xsid=a"},
		{policy.Key{Query: "key", Normalize: policy.Lowercase}, "k", "GET /?key=a", "GET /x?y=1&%6bey=%41", "GET /?key=b", "GET /?keys=a"},
		{policy.Key{PathSegment: 2}, "k", "GET /t/acme/1", "GET //t/%41cme", "GET /t/other/1", "GET /t/"},
		{policy.Key{Claim: "org.id"}, "k", token(7), token("7"), token(8), token(nil)},
		{
			policy.Key{Field: "contact.phone", Normalize: policy.Digits, LastDigits: 10}, "k",
			"POST /\n\n" + `{"contact":{"phone":"+1 (555) 010-0199"}}`, "POST /\n\ncontact[phone]=５５５٠100199",
			"POST /\n\ncontact.phone=5550100198", "POST /\n\ncontact.phone=none",
		},
		{policy.Key{Header: "A"}, "k path", "GET /a\nA: 1", "GET /A/?x\nA: 1", "GET /b\nA: 1", "GET /a"},
		{policy.Key{Header: "A"}, "host k", "GET /\nA: 1", "GET http://APP.example:80/\nA: 1", "GET http://b.example/\nA: 1", "GET /"},
		{
			policy.Key{FirstOf: []string{"user", "session"}}, "k", "GET /\n" + bearer(jwt.MapClaims{"sub": "42"}),
			"GET /\nCookie: sid=new; jwt=" + strings.TrimPrefix(bearer(jwt.MapClaims{"sub": "42", "x": 1}), "Authorization: Bearer "),
			"GET /\nCookie: sid=42", "GET /\nAuthorization: Bearer a.b.c",
		},
		{
			policy.Key{Header: "A", Listed: true, Digests: [][32]byte{sha256.Sum256([]byte("1")), sha256.Sum256([]byte("2"))}}, "k",
			"GET /\nA: 1", "GET /\nA: 1\nA: 1", "GET /\nA: 2", "GET /\nA: 3",
		},
	} {
		t.Run(c.first[:min(len(c.first), 20)], func(t *testing.T) {
			r := keyed(t, c.key, policy.Refuse, strings.Fields(c.by)...)
			r.expect(".", c.first)
			r.client = "198.51.100.1"
			r.expect("x . missing_key", c.same, c.other, c.lacks)
		})
	}
}

func TestKeysOfAddresses(t *testing.T) {
	for by, want := range map[string]string{"ip": ". . .", "subnet": ". x .", "all": ". x x"} {
		r := keyed(t, policy.Key{Header: "A"}, policy.Refuse, by)
		for i, outcome := range strings.Fields(want) {
			r.client = []string{"203.0.113.1", "203.0.113.2", "2001:db8::1"}[i]
			r.expect(outcome, "GET /")
		}
	}
}

func TestInventedValuesShareTheAddress(t *testing.T) {
	for _, ifMissing := range []policy.IfMissing{policy.CountByAddress, policy.Skip, policy.Refuse} {
		r := keyed(t, policy.Key{Cookie: "sid", ValuesPerIP: 3}, ifMissing, "k")
		for i, want := range []string{".", ".", ".", ".", "x", "x"} {
			r.expect(want, fmt.Sprint("GET /\nCookie: sid=", i))
		}
		r.client = "198.51.100.1"
		r.expect(". x", "GET /\nCookie: sid=5")
	}
}

func TestHidingAValueDoesNotSkipTheLimit(t *testing.T) {
	r := keyed(t, policy.Key{Field: "phone"}, policy.Skip, "k")
	r.expect(". . .", "POST /\n\nname=ann")
	r.expect(". x", "POST /\n\npad="+strings.Repeat("x", 1<<20)+"&phone=1")
	r.expect(".", "POST /\n\nphone=decoy1&phone=1")
	r.client = "198.51.100.1"
	r.expect("x", "POST /\n\nphone=1&phone=decoy2")
}

func TestADecoyBesideAListedValueDoesNotSkipTheLimit(t *testing.T) {
	r := keyed(t, policy.Key{Header: "X-Key", Listed: true, Digests: [][32]byte{sha256.Sum256([]byte("k"))}}, policy.Skip, "k")
	r.expect(". .", "GET /\nX-Key: unknown")
	r.expect(". x x", "GET /\nX-Key: k\nX-Key: decoy", "GET /\nX-Key: k\nX-Key: decoy", "GET /\nX-Key: decoy\nX-Key: k")
}
