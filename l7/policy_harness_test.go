package l7_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"seawall/counters"
	"seawall/l7/policy"
)

var tokenSecret = []byte("a secret of thirty-two bytes....")

// policySite is a site behind a trusted proxy, whose upstream shows what it was sent.
type policySite struct {
	*site
	calls  atomic.Int64
	client *peer
}

func newPolicySite(t *testing.T, changes ...func(*setup)) *policySite {
	s := new(policySite)
	origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
		s.calls.Add(1)
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Server", "origin")
		w.Header().Set("X-Frame-Options", "ALLOWALL")
		if r.URL.Query().Has("wrong") {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_ = r.Header.Write(w)
		_ = r.Trailer.Write(w)
		fmt.Fprintf(w, "body of %d bytes", len(body))
	})
	s.site = newSite(t, origin, append([]func(*setup){trustLoopback, func(s *setup) {
		s.Limits, s.JWT = map[string]policy.Limit{}, &policy.JWT{Secret: tokenSecret}
		s.Keys = map[string]policy.Key{"user": {Claim: "sub"}, "tenant": {Claim: "tenant"}}
		s.BanTime, s.rules.BanTime, s.rules.IdleTimeout = time.Minute, time.Minute, 0
	}}, changes...)...)
	return s
}

// route adds a route with the default terms, and returns it for changes.
func (s *setup) route(path string, limits ...string) *policy.Route {
	route := s.Default
	route.Name, route.Match.Paths, route.Limits = fmt.Sprint("r", len(s.Routes)), []string{path}, limits
	s.Routes = append(s.Routes, route)
	return &s.Routes[len(s.Routes)-1]
}

// everywhere puts one limit, named x, on all paths.
func everywhere(limit policy.Limit) func(*setup) {
	return func(s *setup) {
		s.Limits["x"] = limit
		s.route("/*", "x")
	}
}

func windowOf(n int64, by ...string) policy.Limit {
	return policy.Limit{Rate: perMinute(n), Algorithm: counters.FixedWindow, By: by}
}

// wireText expands "METHOD TARGET", lines of fields and, after a blank line, a body. The client is
// 203.0.113.7 unless a field says otherwise.
func wireText(short string) string {
	head, body, _ := strings.Cut(short, "\n\n")
	line, fields, _ := strings.Cut(head+"\n", "\n")
	fields = "X-Forwarded-For: 203.0.113.7\n" + fields
	if !strings.Contains(fields, "Host:") {
		fields += "Host: app.example\n"
	}
	if body != "" && !strings.Contains(fields, "chunked") {
		fields += fmt.Sprintf("Content-Length: %d\n", len(body))
	}
	return strings.ReplaceAll(line+" HTTP/1.1\n"+fields+"\n", "\n", "\r\n") + body
}

func inChunks(head, body string) string {
	return fmt.Sprintf("%s\nTransfer-Encoding: chunked\n\n%x\r\n%s\r\n0\r\n\r\n", head, len(body), body)
}

func fromClient(addr string) string { return "\nX-Forwarded-For: " + addr }

func signedInAs(user, tenant string) string {
	claims := jwt.MapClaims{"sub": user, "tenant": tenant, "exp": time.Now().Unix() + 3600}
	text, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(tokenSecret)
	return "\nAuthorization: Bearer " + text
}

// do sends one request, on the connection of the one before if that is still open.
func (s *policySite) do(short string) reply {
	s.t.Helper()
	if s.client == nil {
		s.client = s.dial()
	}
	r := s.client.ask(wireText(short))
	if r.Close {
		s.client.Close()
		s.client = nil
	}
	return r
}

// gets sends the requests, the last as often as it takes, and compares the statuses.
func (s *policySite) gets(want string, requests ...string) (last reply) {
	s.t.Helper()
	var got []string
	for i := range strings.Fields(want) {
		last = s.do(requests[min(i, len(requests)-1)])
		got = append(got, fmt.Sprint(last.StatusCode))
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("got %v, want %s; the last said %.200q", got, want, last.body)
	}
	return last
}

// withFields checks pairs of a name and its value, which is empty for a field that is absent.
func (r reply) withFields(t *testing.T, pairs ...string) reply {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := strings.Join(r.Header.Values(pairs[i]), "|"); got != pairs[i+1] {
			t.Errorf("%s is %q, want %q", pairs[i], got, pairs[i+1])
		}
	}
	return r
}

func (s *site) logged(text string, times int) {
	s.t.Helper()
	if got := strings.Count(s.events.String(), text); got != times {
		s.t.Errorf("%q is logged %d times, want %d", text, got, times)
	}
}
