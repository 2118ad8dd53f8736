package l7_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"seawall/l7/policy"
	"seawall/netedge"
)

// largeParts gives the setup new ones of all that may be large, and returns for each whether it is still in memory.
func largeParts(s *setup) map[string]func() bool {
	isKept := map[string]func() bool{}
	list := func(name string) *netedge.AddrSet {
		set := addrSet("192.0.2.0/24")
		if name == "allow_from" {
			set = addrSet("127.0.0.0/8")
		}
		isKept[name] = isReachable(set)
		return set
	}
	s.Allow, s.Deny, s.rules.Trusted, s.rules.Banned = list("allow"), list("deny"), list("trusted"), list("banned")
	s.rules.Allow, s.rules.Deny = s.Allow, s.Deny
	digests := [][sha256.Size]byte{sha256.Sum256(fmt.Appendf(nil, "%p", s.Deny))}
	s.Keys = map[string]policy.Key{"api": {Header: "Key", Listed: true, Digests: digests}}
	s.Limits = map[string]policy.Limit{"open": {Concurrent: 1, By: []string{"api"}}}
	s.Routes = nil
	route := s.route("/*", "open")
	route.Deny, route.AllowFrom = true, list("allow_from")
	isKept["keys"], isKept["routes"] = isReachable(&digests[0]), isReachable(route)
	return isKept
}

func isReachable[T any](value *T) func() bool {
	pointer := weak.Make(value)
	return func() bool { return pointer.Value() != nil }
}

func TestAConnectionKeepsNoOldPolicyInMemory(t *testing.T) {
	for name, c := range map[string]struct{ request, head, more string }{
		"a WebSocket":      {handshake, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n", "frame"},
		"an event stream":  {get, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n", "1\r\na\r\n"},
		"a slow download":  {get, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", "part"},
		"a finished reply": {get, "HTTP/1.1 204 No Content\r\n\r\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var old map[string]func() bool
			s, client, upstream, _ := scripted(t, c.request, func(s *setup) { old = largeParts(s) })
			upstream.send(c.head)
			client.head()
			s.advance(0)
			s.reload(func(s *setup) { largeParts(s) })
			runtime.GC()
			runtime.GC() // what a sync.Pool holds outlives one collection
			for part, isKept := range old {
				if isKept() {
					t.Errorf("the old %s is still in memory", part)
				}
			}
			if c.more == "" {
				return
			}
			upstream.send(c.more)
			client.expect(c.more)
			s.ask(get).is(t, http.StatusTooManyRequests)
			client.Close()
			upstream.Close()
			s.untilEmpty()
			s.dial().send(get)
			s.until("the limit has its place back", func(c netedge.Census) bool { return c.Serving == 1 })
		})
	}
}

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
