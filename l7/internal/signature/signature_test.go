package signature

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"

	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

const (
	secret = "whsec_test"
	body   = `{"paid":true}`
	now    = 1700000000
)

func sum(text string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func hexSum(text string) string { return hex.EncodeToString(sum(text)) }

func accepts(settings policy.Signature, line, body string) bool {
	var request wire.Request
	if _, err := new(wire.Parser).Request(&request, []byte("POST / HTTP/1.1\r\nHost: a\r\n"+line+"\r\n\r\n")); err != nil {
		return false
	}
	settings.Secret = []byte(secret)
	check := New(&settings).Begin(&request.Fields, now)
	if check == nil {
		return false
	}
	defer check.Release()
	check.Add([]byte(body[:len(body)/2]))
	check.Add([]byte(body[len(body)/2:]))
	return check.Valid()
}

func TestSchemes(t *testing.T) {
	stripe, github := policy.Signature{Scheme: "stripe"}, policy.Signature{Scheme: "github"}
	plain := policy.Signature{Scheme: "hmac-sha256", Header: "X-Sig", Prefix: "v1="}
	encoded := policy.Signature{Scheme: "hmac-sha256", Header: "X-Sig", Encoding: "base64"}
	stamped := func(stamp string) string { return "Stripe-Signature: t=" + stamp + ",v1=" + hexSum(stamp+"."+body) }
	for _, c := range []struct {
		settings policy.Signature
		line     string
		want     bool
	}{
		{stripe, stamped("1700000000"), true},
		{stripe, stamped("1699999700") + ",v0=junk", true},
		{stripe, stamped("1699999699"), false},
		{stripe, stamped("1700000301"), false},
		{stripe, stamped(""), false},
		{stripe, stamped("18446744075409551616"), false},
		{stripe, "stripe-signature: v1=" + hexSum("old secret") + ", t=1700000000, v1=" + hexSum("1700000000."+body), true},
		{stripe, "Stripe-Signature: t=1700000000,v0=" + hexSum("1700000000."+body), false},
		{stripe, stamped("1600000000") + ",t=1700000000", false},
		{github, "X-Hub-Signature-256: sha256=" + hexSum(body), true},
		{github, "X-Hub-Signature-256: sha256=" + hexSum(body)[:62], false},
		{github, "X-Hub-Signature-256: sha256=", false},
		{github, "X-Hub-Signature-256: " + hexSum(body), false},
		{github, "X-Other: sha256=" + hexSum(body), false},
		{plain, "x-sig: v1=" + strings.ToUpper(hexSum(body)), true},
		{encoded, "X-Sig: " + base64.StdEncoding.EncodeToString(sum(body)), true},
		{encoded, "X-Sig: " + base64.RawURLEncoding.EncodeToString(sum(body)), true},
		{encoded, "X-Sig: " + hexSum(body), false},
	} {
		if got := accepts(c.settings, c.line, body); got != c.want {
			t.Errorf("%s: accepted is %v", c.line, got)
		}
		if accepts(c.settings, c.line, body+" ") {
			t.Errorf("%s: accepted with another body", c.line)
		}
	}
}

func FuzzHeader(f *testing.F) {
	f.Add("t=1700000000,v1=" + hexSum("x"))
	f.Fuzz(func(t *testing.T, value string) {
		for _, settings := range []policy.Signature{{Scheme: "stripe"}, {Scheme: "hmac-sha256", Header: "stripe-signature", Encoding: "base64"}} {
			if accepts(settings, "Stripe-Signature: "+value, body) {
				t.Fatal("accepted")
			}
		}
	})
}
