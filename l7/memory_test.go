package l7_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"runtime"
	"testing"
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
	s.Crawlers = map[string]policy.Crawler{"bot": {Agents: []string{"*bot*"}, Addresses: list("crawler")}}
	s.Routes, s.Shield, s.CacheSize, s.JWT = nil, true, 1<<20, &policy.JWT{Secret: tokenSecret}
	route := s.route("/*", "open")
	route.Deny, route.AllowFrom = true, list("allow_from")
	isKept["keys"], isKept["routes"] = isReachable(&digests[0]), isReachable(route)
	return isKept
}

func isReachable[T any](value *T) func() bool {
	pointer := weak.Make(value)
	return func() bool { return pointer.Value() != nil }
}

// wantDropped replaces the large parts, and checks that the old ones have left memory.
func (s *site) wantDropped(old map[string]func() bool) {
	s.t.Helper()
	s.reload(func(s *setup) { largeParts(s) })
	s.advance(0)
	runtime.GC()
	runtime.GC() // what a sync.Pool holds outlives one collection
	for part, isKept := range old {
		if isKept() {
			s.t.Errorf("the old %s is still in memory", part)
		}
	}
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
			origin := newRawOrigin(t)
			s := newSite(t, origin.address(), oneLoop, func(s *setup) { old = largeParts(s) })
			client := s.dial()
			client.send(c.request)
			upstream := origin.accept()
			upstream.head()
			upstream.send(c.head)
			client.head()
			s.wantDropped(old)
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
			origin.accept().head() // the old policy's request has given its place in the limit back
		})
	}
}

func TestAnHTTP2StreamKeepsNoOldPolicyInMemory(t *testing.T) {
	var old map[string]func() bool
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), withTLS(t), func(s *setup) { old = largeParts(s) })
	client := s.dialH2("127.0.0.1")
	client.open(1, true, h2Head("GET", "/"))
	upstream := origin.accept()
	upstream.head()
	upstream.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
	client.expect("200")
	s.wantDropped(old)
}

func TestARelayKeepsNoOldPolicyInMemory(t *testing.T) {
	var old map[string]func() bool
	origin := newRawOrigin(t)
	s := newSite(t, origin.address())
	s.reload(func(setup *setup) {
		old = largeParts(setup)
		setup.rules.Protocol = &netedge.TCPRelay{Upstream: s.proxy.Upstream("default")}
	})
	s.dial().send("hello")
	origin.accept().expect("hello")
	s.wantDropped(old)
}

// Until its reply begins, a request needs its policy's routes and keys.
func TestALongPollKeepsNoOldAllowOrDenyListInMemory(t *testing.T) {
	var old map[string]func() bool
	s, _, _, _ := scripted(t, get, func(s *setup) { old = largeParts(s) })
	s.wantDropped(map[string]func() bool{"allow": old["allow"], "deny": old["deny"]})
}
