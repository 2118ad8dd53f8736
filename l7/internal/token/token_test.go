package token

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"seawall/l7/policy"
)

const now = 1_700_000_000

var secret = []byte("a secret of thirty-two bytes....")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sign(method jwt.SigningMethod, key any, id string, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{"sub": "ann", "exp": now + 100, "iss": "us", "aud": "api"}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	token := jwt.NewWithClaims(method, claims)
	if id != "" {
		token.Header["kid"] = id
	}
	return must(token.SignedString(key))
}

func newVerifier(settings policy.JWT) *Verifier[string] {
	return must(New(&settings, func(subject *string, claims Claims) { *subject = claims.Text("sub") }))
}

// accepts goes the way of a request.
func accepts(v *Verifier[string], text string, at int64) bool {
	t, ok := Parse([]byte(text))
	return ok && (v.Remembered(t, at) != nil || v.Verify(t, at) != nil)
}

func publicPEM(key crypto.Signer) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public()))})
}

func jwks(keys map[string]crypto.Signer) []byte {
	list := []any{map[string]string{"kty": "of the future"}}
	for id, key := range keys {
		list = append(list, must(jwkset.NewJWKFromKey(key.Public(), jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: id}})).Marshal())
	}
	return must(json.Marshal(map[string]any{"keys": list}))
}

func newEdKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

func TestClaims(t *testing.T) {
	v := newVerifier(policy.JWT{Secret: secret, Issuer: "us", Audiences: []string{"web", "api"}})
	for _, c := range []struct {
		changes jwt.MapClaims
		want    bool
	}{
		{nil, true},
		{jwt.MapClaims{"aud": []string{"other", "web"}, "exp": now + 1.5}, true},
		{jwt.MapClaims{"nbf": now + 5, "iat": now + 5}, true},
		{jwt.MapClaims{"nbf": now + 90}, false},
		{jwt.MapClaims{"exp": now}, false},
		{jwt.MapClaims{"exp": nil}, false},
		{jwt.MapClaims{"exp": "never"}, false},
		{jwt.MapClaims{"iss": "them"}, false},
		{jwt.MapClaims{"iss": nil}, false},
		{jwt.MapClaims{"aud": "other"}, false},
		{jwt.MapClaims{"aud": nil}, false},
	} {
		if got := accepts(v, sign(jwt.SigningMethodHS256, secret, "", c.changes), now); got != c.want {
			t.Errorf("%v: accepted is %v", c.changes, got)
		}
	}
}

func TestKeysChooseTheAlgorithm(t *testing.T) {
	for method, key := range map[jwt.SigningMethod]crypto.Signer{
		jwt.SigningMethodRS256: must(rsa.GenerateKey(rand.Reader, 2048)),
		jwt.SigningMethodES384: must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		jwt.SigningMethodEdDSA: newEdKey(),
	} {
		saved := "\xef\xbb\xbf" + strings.ReplaceAll(string(publicPEM(newEdKey()))+"# new\n"+string(publicPEM(key)), "\n", "\r\n")
		set := append([]byte("\xef\xbb\xbf"), jwks(map[string]crypto.Signer{"k": key, "other": newEdKey()})...)
		for _, settings := range []policy.JWT{{PublicKey: []byte(saved)}, {JWKS: set}} {
			v := newVerifier(settings)
			if !accepts(v, sign(method, key, "k", nil), now) || !accepts(v, sign(method, key, "", nil), now) {
				t.Errorf("%s is refused", method.Alg())
			}
			for name, forged := range map[string]string{
				"none":                       sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "k", nil),
				"the public key as a secret": sign(jwt.SigningMethodHS256, publicPEM(key), "k", nil),
				"a stranger's key":           sign(jwt.SigningMethodEdDSA, newEdKey(), "k", nil),
			} {
				if accepts(v, forged, now) {
					t.Errorf("%s: accepted %s", method.Alg(), name)
				}
			}
		}
	}
	if accepts(newVerifier(policy.JWT{Secret: secret, Algorithms: []string{"HS512"}}), sign(jwt.SigningMethodHS256, secret, "", nil), now) {
		t.Error("accepted an algorithm that is not listed")
	}
}

func TestEveryKeyOfAFileVerifies(t *testing.T) {
	var file []byte
	keys := map[string]crypto.Signer{}
	for i := range maxCandidates + 1 {
		key := newEdKey()
		keys[fmt.Sprint(i)], file = key, append(file, publicPEM(key)...)
	}
	for _, v := range []*Verifier[string]{newVerifier(policy.JWT{PublicKey: file}), newVerifier(policy.JWT{JWKS: jwks(keys)})} {
		for id, key := range keys {
			if !accepts(v, sign(jwt.SigningMethodEdDSA, key, "", nil), now) {
				t.Errorf("key %s does not", id)
			}
		}
	}
}

func TestEdDSAHasTwoNames(t *testing.T) {
	key, names := newEdKey(), []string{"EdDSA", "Ed25519"}
	x := base64.RawURLEncoding.EncodeToString(key.Public().(ed25519.PublicKey))
	for i := range 8 {
		ofKey, listed, ofToken := names[i&1], names[i>>1&1], names[i>>2]
		alone := fmt.Appendf(nil, `{"kty": "OKP", "crv": "Ed25519", "alg": %q, "x": %q}`, ofKey, x)
		token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"exp": now + 100})
		token.Header["alg"] = ofToken
		if !accepts(newVerifier(policy.JWT{JWKS: alone, Algorithms: []string{listed}}), must(token.SignedString(key)), now) {
			t.Errorf("refused with %s in the key, %s in the policy and %s in the token", ofKey, listed, ofToken)
		}
	}
}

func TestSeveralIssuers(t *testing.T) {
	ours, theirs := newEdKey(), newEdKey()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key := map[string]crypto.Signer{"/us": ours, "/them": theirs}[r.URL.Path]; key != nil {
			_, _ = w.Write(jwks(map[string]crypto.Signer{"1": key}))
		}
	}))
	defer server.Close()
	shared := newVerifier(policy.JWT{PublicKey: publicPEM(ours), Issuer: "us", OtherIssuers: []string{"them"}})
	settings := policy.JWT{
		Issuer: "us", OtherIssuers: []string{"down", "them"},
		JWKSURL: server.URL + "/us", OtherJWKSURLs: []string{server.URL + "/down", server.URL + "/them"},
	}
	apart, reloaded := newVerifier(settings), newVerifier(settings)
	apart.Keys.Refresh(t.Context(), time.Unix(now, 0), slog.New(slog.DiscardHandler))
	reloaded.Keys.Inherit(&apart.Keys)
	for _, c := range []struct {
		key           ed25519.PrivateKey
		issuer        string
		shared, apart bool
	}{{ours, "us", true, true}, {ours, "them", true, false}, {theirs, "them", false, true}, {theirs, "us", false, false}, {ours, "other", false, false}} {
		text := sign(jwt.SigningMethodEdDSA, c.key, "1", jwt.MapClaims{"iss": c.issuer})
		if accepts(shared, text, now) != c.shared || accepts(apart, text, now) != c.apart || accepts(reloaded, text, now) != c.apart {
			t.Errorf("a token of %s: want %v with shared keys and %v with keys apart", c.issuer, c.shared, c.apart)
		}
	}
}

func TestRemembersOnlyTheVeryToken(t *testing.T) {
	v := newVerifier(policy.JWT{Secret: secret})
	text := sign(jwt.SigningMethodHS256, secret, "", nil)
	token, _ := Parse([]byte(text))
	if v.Remembered(token, now) != nil || v.Verify(token, now) == nil || *v.Remembered(token, now+99) != "ann" {
		t.Fatal("not remembered after one check")
	}
	if accepts(v, text, now+100) {
		t.Error("remembered past its expiry")
	}
	for i := range len(text) {
		changed := []byte(text)
		changed[i] ^= 1
		if accepts(v, string(changed), now) {
			t.Errorf("accepted with byte %d changed", i)
		}
	}
}

func TestAFullCacheStillAnswersRightly(t *testing.T) {
	v := newVerifier(policy.JWT{Secret: secret})
	token, _ := Parse([]byte(sign(jwt.SigningMethodHS256, secret, "", nil)))
	for i := range ways {
		v.cache[v.hash(token)[0]%groups][i].Store(&entry[string]{keys: v.Keys.current.Load(), expires: now + 100, value: "other"})
	}
	if v.Remembered(token, now) != nil || v.Verify(token, now) == nil || *v.Remembered(token, now) != "ann" {
		t.Error("a newcomer found no place")
	}
}

func TestFetchedKeys(t *testing.T) {
	first, second := newEdKey(), newEdKey()
	var document atomic.Value
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		_, _ = w.Write(document.Load().([]byte))
	}))
	defer server.Close()
	var events strings.Builder
	v, clock := newVerifier(policy.JWT{JWKSURL: server.URL}), time.Unix(now, 0)
	old, fresh := sign(jwt.SigningMethodEdDSA, first, "1", nil), sign(jwt.SigningMethodEdDSA, second, "2", nil)
	after := func(d time.Duration, wantFetches int32, wantOld, wantFresh bool) {
		t.Helper()
		clock = clock.Add(d)
		v.Keys.Refresh(t.Context(), clock, slog.New(slog.NewTextHandler(&events, nil)))
		if gotOld, gotFresh := accepts(v, old, now), accepts(v, fresh, now); fetches.Load() != wantFetches || gotOld != wantOld || gotFresh != wantFresh {
			t.Fatalf("%d fetches, old token %v, fresh token %v", fetches.Load(), gotOld, gotFresh)
		}
	}
	document.Store(jwks(map[string]crypto.Signer{"1": first}))
	after(0, 1, true, false)
	document.Store(jwks(map[string]crypto.Signer{"1": first, "2": second}))
	after(time.Second, 1, true, false)
	after(retryAfter, 2, true, true)
	after(time.Minute, 2, true, true)
	document.Store([]byte("<html>down</html>"))
	after(refreshEvery, 3, true, true)
	after(retryAfter, 4, true, true)
	document.Store(jwks(map[string]crypto.Signer{"2": second}))
	after(retryAfter, 5, false, true)
	if lines := events.String(); strings.Count(lines, "\n") != 2 || !strings.Contains(lines, "jwks_url") {
		t.Errorf("events:\n%s", lines)
	}
	if next := newVerifier(policy.JWT{JWKSURL: server.URL}); !next.Keys.Inherit(&v.Keys) || !accepts(next, fresh, now) {
		t.Error("a reload loses the keys")
	}
}

func TestAPublishedSecretIsNoKey(t *testing.T) {
	document := []byte(`{"keys":[{"kty":"oct","k":"c2VjcmV0"}]}`)
	if _, err := readJWKS(document, false); err == nil {
		t.Error("taken from a URL")
	}
	if !accepts(newVerifier(policy.JWT{JWKS: document}), sign(jwt.SigningMethodHS256, []byte("secret"), "", nil), now) {
		t.Error("not taken from a file")
	}
}

func TestClaimText(t *testing.T) {
	claims := Claims{"https://a.example/t": "x", "org": map[string]any{"id": json.Number("12345678901234567890")}, "roles": []any{"a", true}}
	for name, want := range map[string]string{"https://a.example/t": "x", "org.id": "12345678901234567890", "roles": "a,true", "org": "", "org.x": ""} {
		if got := claims.Text(name); got != want {
			t.Errorf("%s is %q", name, got)
		}
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(sign(jwt.SigningMethodHS256, []byte("wrong"), "", nil))
	f.Add(`{"keys":[{"kty":"EC","crv":"P-256","x":"AA","y":"AA"},{"kty":"RSA","n":"AQ","e":"AQ"}]}`)
	v := newVerifier(policy.JWT{Secret: secret})
	f.Fuzz(func(t *testing.T, text string) {
		_ = CheckKeys(&policy.JWT{JWKS: []byte(text)})
		if accepts(v, text, now) {
			t.Fatal("accepted")
		}
	})
}

func TestAKeyThatChangesUnderItsNameIsFetched(t *testing.T) {
	var document atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(document.Load().([]byte)) }))
	defer server.Close()
	v, clock := newVerifier(policy.JWT{JWKSURL: server.URL}), time.Unix(now, 0)
	for _, id := range []string{"1", "1", ""} {
		key := newEdKey()
		document.Store(jwks(map[string]crypto.Signer{"1": key}))
		text := sign(jwt.SigningMethodEdDSA, key, id, nil)
		if accepts(v, text, now) {
			t.Fatal("accepted before its key was fetched")
		}
		clock = clock.Add(retryAfter)
		if v.Keys.Refresh(t.Context(), clock, slog.New(slog.DiscardHandler)); !accepts(v, text, now) {
			t.Fatalf("a token that names the key %q is still anonymous", id)
		}
	}
}
