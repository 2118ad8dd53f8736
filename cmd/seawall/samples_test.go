package main

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/spf13/pflag"

	"seawall/configs"
	"seawall/l7"
)

const samples = repository + "/configs/"

func sample(name string) string { return string(must(os.ReadFile(samples + name))) }

// startSample runs a sample as it is shipped, but for the flags.
func startSample(t *testing.T, name, upstream string, args ...string) *process {
	t.Helper()
	return start(t, upstream, append([]string{"--config", samples + name}, args...)...)
}

// admits checks that exactly count requests get a 200, and returns the next reply.
func admits(t *testing.T, count int, request func() reply) reply {
	t.Helper()
	for i := range count {
		if r := request(); r.status != http.StatusOK {
			t.Fatalf("request %d of %d got %d %s", i+1, count, r.status, r.body)
		}
	}
	return request()
}

func TestCheck(t *testing.T) {
	t.Parallel()
	for _, path := range must(filepath.Glob(samples + "*.yaml")) {
		if status, out := finish(t, nil, "check", "--config", path); status != 0 {
			t.Errorf("%s: exit status %d:\n%s", path, status, out)
		}
	}
	taken := says(t, "")
	status, out := finish(t, []string{"SEAWALL_REDIS=redis://:hunter2@" + taken}, "check", "--config", samples+"saas.yaml", "--listen", taken, "--rate", "10/s")
	if status != 0 || strings.Contains(out, "hunter2") {
		t.Errorf("want status 0 and no password, got %d and:\n%s", status, out)
	}
	wantParts(t, strings.Join(strings.Fields(out), " "), "rate 10/s --rate", "max_body 2MiB "+samples+"saas.yaml:", "risk_rate 7/s default",
		"SEAWALL_REDIS", "sign-in 2KiB ip 10/s, sign_in default POST /auth/login", "webhook.secret holds a placeholder")

	bad := writeFile(t, filepath.Join(t.TempDir(), "bad.yaml"), "upstream: a:1\nroutes:\n  - {paht: /a}")
	status, out = finish(t, nil, "check", "--config", bad)
	if status != 2 {
		t.Errorf("a bad file gave the exit status %d", status)
	}
	wantParts(t, out, "bad.yaml:3", "paht", "did you mean path?")
}

func TestExplain(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args   []string
		status int
		want   []string
	}{
		{[]string{"POST", "https://app.example/auth/login"}, 0, []string{"sign-in", "sign_in", "10/m", "2KiB"}},
		{[]string{"-H", "X-API-Key: k", "--client", "203.0.113.7", "GET", "/V1/x"}, 0, []string{"public_api"}},
		{[]string{"--client", "me", "GET", "/"}, 2, []string{"--client"}},
		{[]string{"/"}, 2, []string{"a method and a URL"}},
	} {
		status, out := finish(t, nil, append([]string{"explain", "--config", samples + "saas.yaml"}, c.args...)...)
		if status != c.status {
			t.Errorf("%v: exit status %d, want %d", c.args, status, c.status)
		}
		wantParts(t, out, c.want...)
	}
}

// saas is the sample with keys of the test's own.
type saas struct {
	*process
	signer   ed25519.PrivateKey
	requests atomic.Int64
}

const (
	apiKey        = "a key that is listed"
	webhookSecret = "whsec_of_this_test"
)

// startSaaS also gives the realtime route's address rate the room that the flags give the others.
func startSaaS(t *testing.T, args ...string) *saas {
	t.Helper()
	s, dir := &saas{signer: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}, t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "saas"), os.DirFS(samples+"saas")); err != nil {
		t.Fatal(err)
	}
	writeFile(t, dir+"/saas/jwks.json", fmt.Sprintf(`{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"test","x":%q}]}`,
		base64.RawURLEncoding.EncodeToString(s.signer.Public().(ed25519.PublicKey))))
	writeFile(t, dir+"/saas/api-keys.sha256", sample("saas/api-keys.sha256")+fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(apiKey))))
	writeFile(t, dir+"/saas/webhook.secret", webhookSecret+"\n")
	policy := writeFile(t, dir+"/saas.yaml", strings.Replace(sample("saas.yaml"), "rate: 20/s", "rate: off", 1))
	upstream := site(t, func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		size, _ := io.Copy(io.Discard, r.Body)
		w.Header().Set("Server", "app")
		fmt.Fprintf(w, "user=%s internal=%s size=%d", r.Header.Get("X-Verified-User-Id"), r.Header.Get("X-Internal-Role"), size)
	})
	s.process = start(t, upstream, append([]string{"--config", policy, "--state-dir", dir, "--conn-rate", "off"}, args...)...)
	return s
}

// as returns the Authorization field of a user.
func (s *saas) as(user, tenant string) []string {
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
		"iss": "https://login.example", "aud": "api", "exp": time.Now().Add(time.Hour).Unix(), "sub": user, "tenant": tenant,
	})
	token.Header["kid"] = "test"
	return []string{"Authorization", "Bearer " + must(token.SignedString(s.signer))}
}

func TestSaaSEdge(t *testing.T) {
	t.Parallel()
	s := startSaaS(t)
	admits(t, 19, func() reply { return alice.get(s.addr) }).want(t, 200)
	eventually(t, "the address limit", func() bool { return strings.Contains(alice.get(s.addr).body, `"limit":"ip"`) })
	admits(t, 50, func() reply { return alice.send(s.addr, "GET", "/health", "") }).want(t, 200)
	admits(t, 60, func() reply { return alice.send(s.addr, "GET", "/assets/a.js", "") }).want(t, 200)

	large := strings.Repeat("x", 2<<20+1)
	bob.send(s.addr, "POST", "/auth/login", large[:2049]).want(t, 413)
	bob.send(s.addr, "POST", "/api/notes", large).want(t, 413)
	bob.send(s.addr, "PUT", "/api/uploads/a", large).want(t, 200, fmt.Sprint("size=", len(large)))

	forged := []string{"X-Verified-User-Id", "admin", "X-Internal-Role", "admin"}
	bob.get(s.addr, forged...).want(t, 200, "user= internal= ")
	r := bob.get(s.addr, append(forged, s.as("bob", "acme")...)...)
	r.want(t, 200, "user=bob internal= ")
	if r.header.Get("Server") != "" {
		t.Error("the Server field came through")
	}

	const event = `{"type":"paid"}`
	now, mac := time.Now().Unix(), hmac.New(sha256.New, []byte(webhookSecret))
	fmt.Fprintf(mac, "%d.%s", now, event)
	signed := []string{"Stripe-Signature", fmt.Sprintf("t=%d,v1=%x", now, mac.Sum(nil))}
	alice.send(s.addr, "POST", "/hooks/pay", event, signed...).want(t, 200)
	alice.send(s.addr, "POST", "/hooks/pay", event+" ", signed...).want(t, 401, "bad_signature")
}

func TestSaaSPrices(t *testing.T) {
	t.Parallel()
	s := startSaaS(t, "--rate", "off")
	user := s.as("carol", "acme")
	for _, c := range []struct {
		limit, method, path string
		fields              []string
		count               int
	}{
		{"sign_in", "POST", "/auth/login", nil, 10},
		{"admin_sign_in", "POST", "/admin/login", nil, 8},
		{"registration", "POST", "/auth/register", nil, 10},
		{"checkout", "POST", "/checkout", user, 5},
		{"ai", "POST", "/api/ai/chat", user, 20},
		{"search", "GET", "/api/search?q=a", user, 30},
		{"export", "POST", "/api/export", user, 30},
		{"write", "DELETE", "/api/notes/1", user, 60},
		{"read", "GET", "/api/notes", user, 300},
		{"realtime", "GET", "/api/realtime/poll", user, 600},
		{"other", "GET", "/", nil, 120},
		{"other", "GET", "/", user, 600},
		{"public_api", "GET", "/v1/items", []string{"X-API-Key", "invented"}, 30},
		{"public_api", "GET", "/v1/items", []string{"X-API-Key", apiKey}, 300},
	} {
		refusal := admits(t, c.count, func() reply { return alice.send(s.addr, c.method, c.path, "", c.fields...) })
		refusal.want(t, 429, `"limit":"`+c.limit)
	}
	colleague := alice.send(s.addr, "GET", "/api/notes", "", s.as("dave", "acme")...)
	colleague.want(t, 200, "user=dave")
	wantParts(t, strings.Join(colleague.header.Values("RateLimit-Policy"), ","), "tenant", "5000")
}

func TestSaaSLeadFormAndAssistant(t *testing.T) {
	t.Parallel()
	s := startSaaS(t, "--rate", "off")
	lead := func(from visitor, phone, website string) reply {
		return from.send(s.addr, "POST", "/lead", fmt.Sprintf(`{"contact":{"phone":%q},"website":%q}`, phone, website), "Content-Type", "application/json")
	}
	lead(alice, "202 555 0100", "spam").want(t, 200, `{"ok":true}`)
	if s.requests.Load() != 0 {
		t.Error("the honeypot's catch reached the upstream")
	}
	admits(t, 2, func() reply { return lead(alice, "202 555 0100", "") }).want(t, 200)
	lead(bob, "+1 (202) 555-0100", "").want(t, 429, "lead_by_phone")
	number := 0
	admits(t, 9, func() reply { number++; return lead(bob, fmt.Sprint(2025550100+number), "") }).want(t, 429, "lead_by_address")

	ask := func(fields ...string) reply { return alice.send(s.addr, "POST", "/assistant", "Hello?", fields...) }
	cookie, _, _ := strings.Cut(ask().header.Get("Set-Cookie"), ";")
	before := s.requests.Load()
	admits(t, 25, func() reply { return ask("Cookie", cookie) }).want(t, 200, "come back tomorrow")
	// The request that earned the cookie may be counted under it, or under the address.
	if paid := s.requests.Load() - before; paid != 19 && paid != 20 {
		t.Errorf("the upstream answered one visitor %d more times", paid)
	}
}

func TestWordPressSample(t *testing.T) {
	t.Parallel()
	p := startSample(t, "wordpress.yaml", says(t, "page"))
	for _, path := range []string{"/xmlrpc.php", "//XMLRPC.php/x", "/blog/xmlrpc.php", "/.env", "/wp-config.php.bak"} {
		alice.send(p.addr, "POST", path, "").want(t, 403)
	}
	admits(t, 10, func() reply { return alice.send(p.addr, "POST", "/wp-login.php", "log=a") }).want(t, 429, `"limit":"login"`)
	admits(t, 30, func() reply { return alice.send(p.addr, "GET", "/?s=word", "") }).want(t, 429, `"limit":"search"`)
	alice.send(p.addr, "GET", "/wp-login.php", "").want(t, 200)
	alice.get(p.addr).want(t, 200)
	bob.send(p.addr, "POST", "/wp-admin/async-upload.php", strings.Repeat("x", 9<<20)).want(t, 200)
}

// wantTerms checks what a sample makes of requests, each written as a method, a target and perhaps a field.
func wantTerms(t *testing.T, sample string, terms map[string]string) {
	t.Helper()
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	loader := configs.NewLoader(configs.AddFlags(set), configs.Host{})
	err := errors.Join(set.Set("config", samples+sample), loader.Load(func(c *configs.Config) error {
		for request, want := range terms {
			words := strings.SplitN(request, " ", 3)
			text := must(l7.Explain(c.Policy, l7.ExplainRequest{Method: words[0], URL: words[1], Headers: words[2:]}))
			wantParts(t, request+": "+strings.Join(strings.Fields(text), " "), want)
		}
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheWordPressSampleCoversEveryWayToSearchAndUpload(t *testing.T) {
	t.Parallel()
	const search, large, usual = "limit: search:", "body cap: 128MiB", "body cap: 8MiB"
	wantTerms(t, "wordpress.yaml", map[string]string{
		"GET /search/word/feed":                          search,
		"GET /wp-json/wp/v2/search?search=word":          search,
		"GET /?rest_route=/wp/v2/media&search=word":      search,
		"GET /?s=word&search=a X-WP-Nonce: 1":            search,
		"GET /wp-json/wp/v2/tags?search=w X-WP-Nonce: 1": "limit: typing:",
		"GET /wp-includes/blocks/search/style.css":       "route: default",
		"GET /wp-admin/edit.php?s=word":                  "route: admin ",
		"POST /index.php?rest_route=%2Fwp%2Fv2%2Fmedia":  large,
		"POST /index.php/wp-json/wp/v2/media":            large,
		"POST /wp-admin/admin-ajax.php":                  usual,
		"POST /wp-admin/admin-post.php/x":                usual,
		"GET /wp-admin/admin-ajax.php?action=a":          "limit: ajax:",

		"POST /wp-admin/admin-ajax.php Cookie: a=b; wordpress_logged_in_1=c": large,
	})
}

func TestTheGitSampleCoversUploadsAndCostlyPages(t *testing.T) {
	t.Parallel()
	const large, costly = "body cap: 5GiB", "limit: costly:"
	wantTerms(t, "git.yaml", map[string]string{
		"POST /ann/app/issues/attachments":                    large,
		"POST /ann/app/releases/attachments":                  large,
		"POST /ann/app/upload-file":                           large,
		"POST /api/v1/repos/ann/app/releases/1/assets?name=a": large,
		"PUT /api/packages/ann/generic/app/1/app.zip":         large,
		"PATCH /v2/ann/app/blobs/uploads/1":                   large,
		"GET /ann/app/commit/abc":                             costly,
		"GET /ann/app/commits/branch/main":                    costly,
		"GET /ann/app/src/commit/abc/README":                  costly,
		"GET /ann/app/pulls/1/files":                          costly,
		"GET /ann/app/media/commit/abc/logo.png":              "route: cheap",
		"GET /api/v1/repos/ann/app/commits/abc/statuses":      "route: cheap",
		"GET /ann/app/issues/1":                               "route: default",
	})
}

func TestWithoutADefaultUpstreamOtherRequestsAreNotFound(t *testing.T) {
	t.Parallel()
	p := startWithPolicy(t, fmt.Sprintf("listen: 127.0.0.1:0\nshield: on\nupstreams: {app: %q}\nroutes: [{path: '/app/*', upstream: app}]", says(t, "hello")))
	alice.send(p.addr, "GET", "/app/a", "").want(t, 200, "hello")
	alice.send(p.addr, "GET", "/other", "").want(t, 404, "no_route")
}

func TestGitSample(t *testing.T) {
	t.Parallel()
	p := startWithPolicy(t, strings.NewReplacer(
		`":8080"`, "127.0.0.1:0", `":2222"`, "127.0.0.1:0", "127.0.0.1:3000", gitHost(t), "127.0.0.1:22", echoServer(t),
	).Replace(sample("git.yaml")), "--max-body", "1MiB")
	pushAndClone(t, p.addr, 2<<20)
	for i := range 20 {
		if !alice.connect(t, p.listener(1)).echoes() {
			t.Fatalf("session %d was not relayed", i+1)
		}
	}
	alice.get(p.listener(1)).want(t, reset)
	alice.send(p.addr, "GET", "/project.git/HEAD", "").want(t, 200)
}

func TestCDNSample(t *testing.T) {
	t.Parallel()
	const cdn = alice
	upstream := site(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("X-Real-IP")) })
	p := startSample(t, "api-behind-cdn.yaml", upstream, "--trusted-proxy", string(cdn), "--rate", "off")
	call := func(key ...string) reply {
		return cdn.send(p.addr, "GET", "/v1/items", "", append(key, "CF-Connecting-IP", "203.0.113.7", "Origin", "https://app.example")...)
	}
	bob.get(p.addr).want(t, reset)
	refusal := call()
	refusal.want(t, 401, "missing_key")
	wantParts(t, refusal.header.Get("Access-Control-Allow-Origin"), "https://app.example")
	admits(t, 59, func() reply { return call("X-API-Key", "one") }).want(t, 200, "203.0.113.7")
	eventually(t, "the key's limit", func() bool { return strings.Contains(call("X-API-Key", "one").body, `"limit":"calls"`) })
	call("X-API-Key", "two").want(t, 200)
}
