package l7_test

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"seawall/netedge"
)

func TestPolicyJointRuleHoldsAClientOnItsRoute(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		r := s.route("/query")
		r.RiskSize, r.RiskRate = 500, perSecond(10)
	})
	sized := func(size int) string { return "POST /query\n\n" + strings.Repeat("x", size) }
	served := func(request string, perSecond, seconds int) (n int) {
		for range perSecond * seconds {
			if s.do(request).StatusCode == http.StatusOK {
				n++
			}
			s.advance(time.Second / time.Duration(perSecond))
		}
		return n
	}
	if n := served(sized(2000), 1, 90); n != 90 {
		t.Fatalf("%d of 90 slow requests were served", n)
	}
	served(sized(2000), 50, 2)
	if n := served(sized(2000), 50, 4); n != 0 {
		t.Fatalf("%d large requests were served", n)
	}
	s.do(sized(501)).is(t, 429, `"reason":"joint"`)
	s.do("POST /other\n\n"+strings.Repeat("x", 2000)).is(t, 200)
	served(sized(500), 50, 1)
	if n := served(sized(500), 50, 4); n < 19 || n > 21 {
		t.Fatalf("%d small requests were served in 4 s", n)
	}
	s.advance(2 * time.Minute)
	if large, small := served(sized(2000), 1, 5), served(sized(500), 50, 2); large != 5 || small != 100 {
		t.Fatalf("after a rest, %d large and %d small requests were served", large, small)
	}
}

func guardLogin(s *setup) {
	s.route("/login").FailureStatus = []int{401}
	s.route("/health").Exempt = true
}

// guess fails to sign in until it is refused, and reports whether that happened.
func (s *policySite) guess(fields string) (banned bool) {
	for i := 0; i < 40 && !banned; i++ {
		banned = s.do("POST /login?wrong"+fields).StatusCode == http.StatusForbidden
	}
	return banned
}

func TestPolicyBansDouble(t *testing.T) {
	s := newPolicySite(t, guardLogin)
	for _, length := range []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute} {
		if !s.guess("") {
			t.Fatal("not banned")
		}
		s.advance(length - 2*time.Second)
		s.do("GET /").is(t, 403, `"reason":"banned"`)
		s.gets("200 200", "GET /health", "GET /"+fromClient("203.0.113.8"))
		s.advance(4 * time.Second)
		s.gets("200", "GET /")
	}
	s.logged("client is banned", 3)
}

func TestPolicyWhoIsNeverBanned(t *testing.T) {
	for name, c := range map[string]struct {
		client string
		change func(*setup)
		want   bool
	}{
		"private":         {"10.1.2.3", func(*setup) {}, false},
		"ban_private":     {"10.1.2.3", func(s *setup) { s.BanPrivate = true }, true},
		"a trusted proxy": {"127.0.0.1", func(s *setup) { s.BanPrivate, s.rules.Trusted = true, addrSet("127.0.0.1/32", "203.0.113.7/32") }, false},
		"allowed":         {"192.0.2.1", func(s *setup) { s.Allow = addrSet("192.0.2.1/32") }, false},
		"bans off":        {"192.0.2.1", func(s *setup) { s.rules.Bans = netedge.BansOff }, false},
		"no ban time":     {"192.0.2.1", func(s *setup) { s.BanTime = 0 }, false},
	} {
		if got := newPolicySite(t, guardLogin, c.change).guess(fromClient(c.client)); got != c.want {
			t.Errorf("%s: banned is %v", name, got)
		}
	}
}

func TestPolicyEvidenceAddsUpToABanAtAccept(t *testing.T) {
	s := newPolicySite(t, guardLogin)
	for range 13 {
		client := s.dialFrom("127.0.0.9")
		client.ask(wireText("POST /login?wrong")).is(t, 401)
		if client.Close(); strings.Contains(s.events.String(), "client is banned") {
			t.Fatal("banned early")
		}
	}
	for range 12 {
		client := s.dialFrom("127.0.0.9")
		client.ask("GET /\x01 HTTP/1.1\r\n\r\n").is(t, 400)
		client.Close()
	}
	s.untilEmpty()
	s.logged("client is banned", 1)
	// The reset may come before the dial returns.
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 9)}}
	if conn, err := dialer.Dial("tcp", s.listener.Addr().String()); err == nil {
		newPeer(t, conn).expectEnd()
	}
	s.until("the ban refuses", func(c netedge.Census) bool { return c.Refused["banned"] == 1 })
}

func TestPolicyOnlyAFloodOfRefusalsBans(t *testing.T) {
	s := newPolicySite(t, func(s *setup) { s.Default.Rate = perSecond(10_000) }, everywhere(windowOf(10)))
	s.gets(strings.Repeat("200 ", 10)+strings.Repeat("429 ", 79)+"429", "GET /")
	s.logged("client is ", 0)
	for i := 0; s.do("GET /").StatusCode != http.StatusForbidden; i++ {
		if i == 1000 {
			t.Fatal("never banned")
		}
	}
	s.logged("evidence=flood for=1m0s", 1)
}

func TestPolicyWarnsOfAnUndeclaredProxy(t *testing.T) {
	t.Parallel()
	untrusted := newPolicySite(t, func(s *setup) { s.rules.Trusted = nil })
	misread := newPolicySite(t, func(s *setup) { s.ClientIPHeader = "CF-Connecting-IP" })
	sound := newPolicySite(t)
	for _, s := range []*policySite{sound, untrusted, misread} {
		s.gets(strings.Repeat("200 ", 29)+"200", "GET /")
	}
	for s, flag := range map[*policySite]string{untrusted: "--trusted-proxy 127.0.0.1", misread: "--client-ip-header X-Forwarded-For"} {
		for deadline := time.Now().Add(patience); !strings.Contains(s.events.String(), flag) && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		s.logged(flag, 1)
	}
	sound.logged("level=WARN", 0)
}
