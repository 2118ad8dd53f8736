package l7_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"seawall/l7/policy"
	"seawall/netedge"
)

// showing replaces the upstream with one that says which call it was, for what, and with which fields.
func showing(s *policySite, fields ...string) func(*setup) {
	origin := serve(s.t, func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(fields); i += 2 {
			w.Header().Set(fields[i], fields[i+1])
		}
		fmt.Fprintf(w, "call %d for %s%s\n", s.calls.Add(1), r.Host, r.RequestURI)
		_ = r.Header.Write(w)
	})
	return func(s *setup) {
		s.Upstreams = map[string]netedge.UpstreamOptions{"default": {Servers: []string{origin}}}
	}
}

func TestAnUnknownHostReachesNoSite(t *testing.T) {
	t.Parallel()
	s := newPolicySite(t, func(s *setup) {
		s.Sites = []policy.Site{{Name: "app", Hosts: []string{"app.example", "*.app.example"}}}
		s.route("/*").Site = 1
	})
	s.gets("200 200 200", "GET /", "GET /\nHost: A.b.App.example.:443", "GET http://app.example/\nHost: other.example")
	s.gets("404 404 404 404", "GET /\nHost: other.example\nX-Forwarded-Host: app.example", "GET /\nHost: myapp.example", "GET /\nHost: app.example.evil",
		"GET http://other.example/\nHost: app.example")
	s.ask("GET / HTTP/1.0\r\n\r\n").is(t, 404, "no_route")
	if s.calls.Load() != 3 {
		t.Errorf("the upstream had %d calls", s.calls.Load())
	}
}

func TestRedirectsAndCannedReplies(t *testing.T) {
	t.Parallel()
	s := newPolicySite(t, func(s *setup) {
		s.ResponseHeaders = map[string]string{"X-A": "all", "X-B": "all"}
		s.route("/away/*").Redirect = &policy.Redirect{To: "https://new.{host}/{uri}", Status: 308}
		s.route("/parts").Redirect = &policy.Redirect{To: "/new{path}?from=1&{query}"}
		s.route("/").Redirect = &policy.Redirect{To: "{path}{query}/index.html"}
		s.route("/gone").Reply = &policy.Reply{Status: 204}
		feed := s.route("/feed")
		feed.Reply, feed.ResponseHeaders = &policy.Reply{Status: 200, ContentType: "text/plain", Body: []byte("<feed/>")}, map[string]string{"content-type": "text/xml", "x-b": ""}
		s.route("/*").Redirect = &policy.Redirect{To: "{uri}"}
	})
	s.do("GET /away/a%20b?c=%0d%0a\nHost: app.example:8080").is(t, 308).withFields(t, "Location", "https://new.app.example/away/a%20b?c=%0d%0a", "X-A", "all")
	s.do("GET /parts?a=b").is(t, 302).withFields(t, "Location", "/new/parts?from=1&a=b")
	s.do("POST /parts\n\nform").is(t, 307)
	s.do(`GET //\evil.example/`).is(t, 302).withFields(t, "Location", "/evil.example/")
	s.do("GET /").is(t, 302).withFields(t, "Location", "/index.html")
	s.do("GET /?/evil.example").is(t, 302).withFields(t, "Location", "/evil.example/index.html")
	s.do("GET /gone").is(t, 204).withFields(t, "Content-Length", "")
	s.do("GET /feed").is(t, 200, "<feed/>").withFields(t, "Content-Type", "text/xml", "X-A", "all", "X-B", "")
	client := s.dial()
	client.send(wireText("HEAD /feed") + wireText("GET /gone"))
	if head := client.head(); !strings.Contains(head, "Content-Length: 7\r\n") || client.reply().StatusCode != http.StatusNoContent || s.calls.Load() != 0 {
		t.Errorf("after %d calls of the upstream, a HEAD got:\n%s", s.calls.Load(), head)
	}
}

func TestRequestsAreRewritten(t *testing.T) {
	t.Parallel()
	s := newPolicySite(t)
	s.reload(showing(s))
	s.reload(func(s *setup) {
		api := s.route("/api/*")
		api.StripPrefix = "/api/"
		api.RequestHeaders = map[string]string{"Host": "api.internal", "X-Env": "prod", "X-Debug": "", "X-Forwarded-Proto": "https"}
		s.route("/*").StripPrefix = "/old"
	})
	got := s.do("GET /API/a?b\nX-Env: dev\nX_Env: dev\nX-Debug: dev\nX-Forwarded-Prefix: /dev").
		is(t, 200, "for api.internal/a?b\n", "X-Env: prod", "X-Forwarded-Host: app.example", "X-Forwarded-Prefix: /api\r", "X-Forwarded-Proto: https")
	if strings.Contains(got.body, "dev") || strings.Count(got.body, "X-Forwarded-Proto") != 1 {
		t.Errorf("the upstream got:\n%s", got.body)
	}
	for target, want := range map[string]string{"/api": "internal/", "/api?a": "internal/?a", "/api/a/../b": "internal/a/../b", "/api//a/b": "internal/a/b", "/older": "example/older", "/old/a": "example/a"} {
		s.do("GET "+target).is(t, 200, want+"\n")
	}
	s.gets("400 400", "GET /api/../api/a", "GET /api/%2e%2e/api/a")
	s.gets("400 400 400 400", "GET /api/a%2fb%2fc/../../x", "GET /api/%252e%252e/x", "GET /admin/../api/x", `GET /api/\a/x`)
}

func TestARefreshIsRewrittenToo(t *testing.T) {
	t.Parallel()
	s, origin := cachedAt(t, "max-age=1, stale-while-revalidate=60", func(s *setup) {
		s.Default.RequestHeaders = map[string]string{"Host": "api.internal", "X-Env": "prod"}
	})
	s.advance(2 * time.Second)
	s.ask(get).is(t, 200, "old")
	if head := origin.accept().head(); !strings.Contains(head, "Host: api.internal\r\n") || strings.Count(head, "X-Env: prod") != 1 {
		t.Errorf("the refresh was:\n%s", head)
	}
}

func TestErrorPages(t *testing.T) {
	t.Parallel()
	s := newPolicySite(t, everywhere(windowOf(1)), func(s *setup) {
		s.Routes[0].ErrorPages = map[int]*policy.Reply{
			401: {Status: 401, Body: []byte("unused")}, 429: {Status: 429, ContentType: "text/html", Body: []byte("Slow down.")},
		}
	})
	s.do("GET /?wrong").is(t, 401, "body of")
	if got := s.do("GET /").is(t, 429, "Slow down.").withFields(t, "Content-Type", "text/html"); got.Header.Get("Retry-After") == "" {
		t.Error("the page has no Retry-After")
	}
	s.do("GET /\nAccept: application/json").is(t, 429, `"reason":"rate"`)
}

func TestATTLNeverStoresAReplyToASignedInUser(t *testing.T) {
	t.Parallel()
	s := newPolicySite(t, withCache, func(s *setup) { s.Default.Cache.TTL = 10 * time.Second })
	s.reload(showing(s))
	calls := func(request string, want int) { t.Helper(); s.do(request).is(t, 200, fmt.Sprintf("call %d ", want)) }
	calls("GET /\nCookie: sid=1", 1)
	calls("GET /\nAuthorization: Basic YTpi", 2)
	calls("GET /\nAuthorization: Basic YTpi", 3)
	calls("GET /", 4)
	calls("GET /", 4)
	calls("GET /\nCookie: seawall_visitor=1", 4)
	calls("GET /\nCookie: sid=1", 5)

	// Once the session's cookie is known, others may read what is stored, though they still store nothing.
	s.reload(func(s *setup) { s.Members = &policy.Members{Cookies: []string{"sid"}, Header: "X-In"} })
	calls("GET /\nCookie: theme=dark", 4)
	calls("GET /\nCookie: theme=dark; sid=1", 6)
	calls("GET /a\nCookie: remember=me", 7)
	calls("GET /a", 8)
	s.advance(11 * time.Second)
	calls("GET /", 9)

	for i, field := range [][]string{{"Set-Cookie", "a=b"}, {"Cache-Control", "private"}, {"Cache-Control", "no-cache"}, {"Cache-Control", "max-age=0"}} {
		s.reload(showing(s, field...))
		calls(fmt.Sprint("GET /marked", i), 10+2*i)
		calls(fmt.Sprint("GET /marked", i), 11+2*i)
	}
}

func TestUnderATTLACookieDoesNotEndTheSharingOfFetches(t *testing.T) {
	t.Parallel()
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), withCache, func(s *setup) {
		s.Default.Cache.TTL, s.Members = 10*time.Second, &policy.Members{Cookies: []string{"sid"}, Header: "X-In"}
	})
	const page = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 1\r\n\r\na"
	first := s.dial()
	first.send(getWith("Cookie: theme=dark"))
	call := origin.accept()
	call.head()
	waiting := []*peer{s.dial(), s.dial(), s.dial()}
	for _, client := range waiting {
		client.send(get)
	}
	s.until("all wait", func(c netedge.Census) bool { return c.Serving == 4 })
	call.send(page)
	call = origin.accept()
	call.head()
	call.send(page)
	for _, client := range append(waiting, first) {
		client.reply().is(t, 200, "a")
	}
	origin.expectNoCall()
}

func TestEachSiteHasItsOwnMembers(t *testing.T) {
	t.Parallel()
	s := newPolicySite(t, func(s *setup) {
		s.Sites = []policy.Site{
			{Name: "a", Hosts: []string{"a"}, Members: &policy.Members{Cookies: []string{"sid"}, Header: "X-Frame-Options"}},
			{Name: "b", Hosts: []string{"b"}},
		}
		s.route("/*").Site = 1
		s.route("/*").Site = 2
	})
	s.do("GET /\nHost: a").is(t, 200).withFields(t, "X-Frame-Options", "")
	s.do("GET /\nHost: b").is(t, 200).withFields(t, "X-Frame-Options", "ALLOWALL")
}

func withPassword(credentials string) string {
	return "\nAuthorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func behindPassword(t *testing.T, password string) func(*setup) {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(t, err)
	return func(s *setup) {
		s.Routes = nil
		s.route("/private/*").BasicAuth = &policy.BasicAuth{Users: map[string]string{"ann": string(hash)}}
	}
}

func TestBasicAuth(t *testing.T) {
	t.Parallel()
	s := newPolicySite(t, behindPassword(t, "sé:cret"), noClientLimits)
	right := "GET /private/a" + withPassword("ann:sé:cret")
	s.do("GET /private/a").is(t, 401, "password").withFields(t, "WWW-Authenticate", `Basic realm="Seawall", charset="UTF-8"`)
	for _, request := range []string{
		"GET /private/a" + withPassword("ann:wrong"), "GET /private/a" + withPassword("bob:sé:cret"), "GET /private/a" + withPassword("ann"),
		"GET /private/a\nAuthorization: Basic !", "GET /private/a" + withPassword("ann:"+strings.Repeat("a", 600)), right + withPassword("root:"),
		"GET /PRIVATE", "GET /a/../private/a", "GET /private/../a", "GET /a/%2e%2e/private/a", "OPTIONS /private/a\nOrigin: a\nAccess-Control-Request-Method: GET",
	} {
		s.do(request).is(t, 401)
	}
	if s.calls.Load() != 0 {
		t.Fatal("a request without the password reached the upstream")
	}
	s.gets("200 200", "GET /open", right)

	// Guesses use up what the address may have hashed. Credentials that are in use need none of that.
	guesses := 0
	for ; guesses < 100 && s.do("GET /private/a"+withPassword(fmt.Sprint("ann:", guesses))).StatusCode == http.StatusUnauthorized; guesses++ {
	}
	if guesses != 57 {
		t.Errorf("%d guesses were checked, after three others", guesses)
	}
	s.gets("429 200", "GET /private/a"+withPassword("ann:more"), right)

	s.reload(behindPassword(t, "new"))
	s.gets("401 200", right+fromClient("203.0.113.8"), "GET /private/a"+withPassword("ann:new")+fromClient("203.0.113.8"))
}

func TestAPageOfRequestsNeedsOneHash(t *testing.T) {
	t.Parallel()
	s := newPolicySite(t, behindPassword(t, "secret"), noClientLimits)
	var clients []*peer
	for i := range 150 {
		clients = append(clients, s.dial())
		clients[i].send(wireText("GET /private/a" + withPassword("ann:secret")))
	}
	for _, client := range clients {
		client.reply().is(t, 200)
	}
}

func TestASessionsCheckIsRewrittenAndHasItsCompanions(t *testing.T) {
	t.Parallel()
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), func(s *setup) {
		s.Shield, s.Members = true, &policy.Members{Cookies: []string{"sid"}, With: []string{"*UserID"}, Check: "/app/account"}
		s.Default.StripPrefix, s.Default.RequestHeaders = "/app", map[string]string{"Host": "app.internal"}
	})
	s.dial().send(getWith("Cookie: theme=dark; wikiUserID=7; sid=1; remember=me"))
	heads := origin.accept().head() + origin.accept().head()
	if !strings.Contains(heads, "GET /account HTTP/1.1\r\nHost: app.internal\r\n") || !strings.Contains(heads, "Cookie: sid=1; wikiUserID=7\r\n") {
		t.Errorf("the upstream got:\n%s", heads)
	}
}
