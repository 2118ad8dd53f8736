package l7_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"seawall/l7/policy"
)

func forwardIdentity(s *setup) {
	s.JWT.Forward, s.JWT.VerifiedHeader = map[string]string{"sub": "X-User-Id", "tenant": "X-Tenant"}, "X-Verified"
	s.StripHeaders = []string{"X-Internal-*"}
}

func TestPolicyIdentityComesOnlyFromAVerifiedToken(t *testing.T) {
	const forged = "\nx-user-id: forged\nX_USER_ID: forged\nX.Tenant: forged\nX-Verified: forged\nX_Internal_Role: forged\nX-Internals: kept"
	s := newPolicySite(t, forwardIdentity)
	ann := signedInAs("ann", "acme")
	check := func(request, want string) {
		t.Helper()
		var got []string
		for line := range strings.SplitSeq(s.do(request).is(t, 200, "X-Internals: kept").body, "\r\n") {
			if name, _, _ := strings.Cut(line, ":"); name == "X-User-Id" || name == "X-Tenant" || name == "X-Verified" || strings.Contains(line, "forged") {
				got = append(got, line)
			}
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("the upstream got %q, want %s", got, want)
		}
	}
	const verified = "X-Tenant: acme, X-User-Id: ann, X-Verified: true"
	check("GET /"+forged, "")
	check("GET /"+ann+forged, verified)
	check("GET /"+ann+forged+"\nConnection: X-User-Id", verified)
	check("GET /"+ann+"x"+forged, "")
	check("GET /"+signedInAs("ann ", "a\r\nX-Role: forged")+forged, "X-Verified: true")
	check("POST /"+forged+"\nTransfer-Encoding: chunked\n\n1\r\nx\r\n0\r\nX-User-Id: forged\r\nX-Sum: 1\r\n\r\n", "")
	s.reload(func(s *setup) { s.Default.StreamBody = true })
	check("POST /"+forged+"\nTransfer-Encoding: chunked\n\n1\r\nx\r\n0\r\nX-User-Id: forged\r\nX-Sum: 1\r\n\r\n", "")
	check("GET /"+ann+forged, verified)
	s.advance(time.Hour + time.Minute)
	check("GET /"+ann+forged, "")
}

func TestPolicyKeysFromAURLOutliveAReload(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	var down atomic.Bool
	login := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if !down.Load() {
			fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","x":%q}]}`, base64.RawURLEncoding.EncodeToString(public))
		}
	})
	s := newPolicySite(t, func(s *setup) { s.JWT = &policy.JWT{JWKSURL: "http://" + login, Cookie: "jwt"} }, forwardIdentity)
	token, _ := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"sub": "ann", "exp": time.Now().Unix() + 3600}).SignedString(private)
	s.do("GET /\nAuthorization: bearer "+token).is(t, 200, "X-User-Id: ann")
	down.Store(true)
	s.reload(func(*setup) {})
	s.do("GET /\nCookie: a=1; jwt="+token).is(t, 200, "X-User-Id: ann")
}

func TestPolicyVisitorCookie(t *testing.T) {
	s := newPolicySite(t, everywhere(windowOf(2, "visitor")), func(s *setup) {
		s.Secret, s.Keys["visitor"] = []byte("kept on disk"), policy.Key{ValuesPerIP: 3}
	})
	cookies := s.gets("200", "GET /\nX-Forwarded-Proto: https").Cookies()
	if len(cookies) != 1 || !cookies[0].HttpOnly || !cookies[0].Secure {
		t.Fatalf("cookies %v", cookies)
	}
	returning := "GET /\nCookie: " + cookies[0].Name + "=" + cookies[0].Value
	s.reload(func(*setup) {})
	s.gets("200 429 429", returning, returning, returning+fromClient("198.51.100.1")).withFields(t, "Set-Cookie", "")
	// Two more visitors get counts of their own, and then all share the address's.
	s.gets("200 200 200 200 429", returning+"forged")
}

func TestPolicyAnOfficeIsLimitedPerUser(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		s.Default.Rate = perSecond(1000)
		s.Limits = map[string]policy.Limit{"user": windowOf(5, "user"), "tenant": windowOf(605, "tenant")}
		s.route("/*", "user", "tenant").FailureStatus = []int{401}
	})
	everyone := func(request, want string) {
		for i := range 300 {
			s.gets(want, request+signedInAs(fmt.Sprint("user", i), "acme"))
		}
	}
	everyone("GET /?wrong", "401")
	s.gets("200 200 200 200 200"+strings.Repeat(" 429", 1000), "GET /"+signedInAs("runaway", "acme")).is(t, 429, `"limit":"user"`)
	everyone("GET /", "200")
	s.gets("429", "GET /"+signedInAs("user0", "acme")).is(t, 429, `"limit":"tenant"`)
	s.logged("client is banned", 0)
}
