package l7_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"seawall/l7/policy"
	"seawall/netedge"
)

// failsAt is a server that says its name, and fails one path.
func failsAt(t *testing.T, name, path string) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, name)
	})
}

// reloadUntil reloads far more often than any timer of the proxy fires, until the log holds the event so many times.
func (s *site) reloadUntil(count int, event string, change func(*setup)) {
	s.t.Helper()
	for ticks, late := time.Tick(50*time.Millisecond), time.After(patience); strings.Count(s.events.String(), event) < count; {
		select {
		case <-ticks:
			s.reload(change)
		case <-late:
			s.t.Fatalf("never: %s", event)
		}
	}
}

func (s *site) wantServer(path, name string) {
	s.t.Helper()
	for range 4 {
		s.ask("GET "+path+" HTTP/1.1\r\nHost: a\r\n\r\n").is(s.t, http.StatusOK, name)
	}
}

func TestUpstreamsThatShareServersHaveTheirOwnVerdicts(t *testing.T) {
	t.Parallel()
	servers := netedge.UpstreamOptions{Servers: []string{failsAt(t, "first", "/site-health"), failsAt(t, "second", "/api-health")}}
	s := newSite(t, "", func(s *setup) {
		s.Upstreams = map[string]netedge.UpstreamOptions{"default": servers, "api": servers}
		s.Pools = map[string]policy.Pool{"default": {Health: "/site-health"}, "api": {Health: "/api-health"}}
		s.route("/api").Upstream = "api"
	})
	s.until("both verdicts", func(netedge.Census) bool { return strings.Count(s.events.String(), "fails its health check") >= 2 })
	s.wantServer("/", "second")
	s.wantServer("/api", "first")
}

func TestHealthChecksGoOnThroughReloads(t *testing.T) {
	t.Parallel()
	sick, well, other := failsAt(t, "sick", "/health"), failsAt(t, "well", ""), failsAt(t, "well", "")
	s := newSite(t, sick, func(s *setup) { s.Pools = map[string]policy.Pool{"default": {Health: "/health"}} })
	turn := 0
	changeServers := func(s *setup) {
		turn++
		s.Upstreams["default"] = netedge.UpstreamOptions{Servers: [][]string{{sick, well}, {well, other, sick}}[turn%2]}
	}
	s.reloadUntil(1, "fails its health check", changeServers)
	for range 2 {
		s.reload(changeServers)
		s.wantServer("/", "well")
	}

	s.reload(func(s *setup) { s.Pools = nil })
	answers := ""
	for range 3 {
		answers += s.ask(get).body
	}
	if !strings.Contains(answers, "sick") {
		t.Error("the verdict outlived its check")
	}
}

func TestTheSetUpIsReviewedThroughReloads(t *testing.T) {
	t.Parallel()
	s := newSite(t, failsAt(t, "", ""))
	s.reloadUntil(1, "--trusted-proxy", func(*setup) {
		for range 4 {
			s.ask("GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 203.0.113.7\r\n\r\n")
		}
		s.advance(time.Second)
	})
}
