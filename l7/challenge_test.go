package l7_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall/l7/policy"
)

const navigation = "\nAccept: text/html,application/xhtml+xml,*/*;q=0.8"

func challengeAlways(s *setup) { s.Challenge = policy.ChallengeAlways }

func challengeAuto(s *setup) { s.Challenge, s.ChallengeBits = policy.ChallengeAuto, 8 }

// solvePuzzle follows docs/reference/challenge.md.
func solvePuzzle(t *testing.T, page reply) string {
	t.Helper()
	puzzle := page.Header.Get("Seawall-Challenge")
	page.is(t, 403, `data-puzzle="`+puzzle+`"`).withFields(t, "Cache-Control", "no-store")
	bits, err := strconv.Atoi(strings.Split(puzzle, ".")[1])
	must(t, err)
	message := append(make([]byte, 8), puzzle...)
	var nonces []string
	for nonce := uint32(0); len(nonces) < 32; nonce++ {
		binary.BigEndian.PutUint32(message, uint32(len(nonces)))
		binary.BigEndian.PutUint32(message[4:], nonce)
		if sum := sha256.Sum256(message); binary.BigEndian.Uint32(sum[:])>>(32-bits) == 0 {
			nonces = append(nonces, fmt.Sprint(nonce))
		}
	}
	return puzzle + ":" + strings.Join(nonces, ",")
}

// handIn returns the head of the answer to a solution.
func (s *site) handIn(solution, fields string) string {
	s.t.Helper()
	client := s.dial()
	defer client.Close()
	client.send(wireText("HEAD /\nSeawall-Solution: " + solution + fields))
	return client.head()
}

// passIn returns the Cookie field for the pass that a head sets.
func passIn(t *testing.T, head string) string {
	t.Helper()
	_, cookie, found := strings.Cut(head, "Set-Cookie: ")
	if !found || !strings.HasPrefix(head, "HTTP/1.1 204 ") {
		t.Fatalf("no pass in %q", head)
	}
	return "\nCookie: " + cookie[:strings.IndexByte(cookie, ';')]
}

func TestASolvedChallengeEarnsAPassForTheNetwork(t *testing.T) {
	s := newPolicySite(t, challengeAlways, func(s *setup) {
		s.ResponseHeaders = map[string]string{"Content-Security-Policy": "script-src 'self'"}
	})
	page := s.do("GET /marker?marker\nUser-Agent: marker" + navigation)
	if strings.Contains(fmt.Sprint(page.Header, page.body), "marker") || len(page.Header.Values("Content-Security-Policy")) != 1 {
		t.Errorf("the page has the client's text, or the site's script policy: %v", page.Header)
	}
	solution, elsewhere := solvePuzzle(t, page), fromClient("203.0.114.7")
	for _, head := range []string{s.handIn(solution, elsewhere), s.handIn(solution+",1", ""), s.handIn("check", "")} {
		if !strings.HasPrefix(head, "HTTP/1.1 403 ") || strings.Contains(head, "seawall_pass") {
			t.Errorf("got %q", head)
		}
	}
	head := s.handIn(solution, "\nX-Forwarded-Proto: https")
	pass := passIn(t, head)
	if !strings.Contains(head, "; secure") || !strings.HasPrefix(s.handIn("check", pass), "HTTP/1.1 204 ") || s.calls.Load() != 0 {
		t.Errorf("after %q the upstream had %d calls", head, s.calls.Load())
	}
	s.reload(func(*setup) {})
	s.gets("200 200 403", "GET /"+navigation+pass, "POST /"+pass+fromClient("203.0.113.200")+"\n\nx", "GET /"+pass+elsewhere)
	s.advance(12 * time.Hour)
	s.gets("403", "GET /"+pass)
}

func TestAPassHoldsOnBothNetworksOfABrowser(t *testing.T) {
	s := newPolicySite(t, challengeAlways, func(s *setup) { s.ChallengeBits = 8 })
	v4, v6, third := fromClient("203.0.113.7"), fromClient("2001:db8::1"), fromClient("198.51.100.1")
	earn := func(network, held string) string {
		head := s.handIn(solvePuzzle(t, s.do("GET /"+navigation+network+held)), network+held)
		if strings.Count(head, "Set-Cookie") != 1 || !strings.Contains(head, "Set-Cookie: seawall_pass=1.") {
			t.Errorf("other cookies than the pass in %q", head)
		}
		return passIn(t, head)
	}
	pass := earn(v6, earn(v4, ""))
	s.gets("200 200 403", "GET /"+pass+v4, "GET /"+pass+v6, "GET /"+pass+third)
	pass = earn(third, pass)
	s.gets("403 200 200", "GET /"+pass+v4, "GET /"+pass+v6, "GET /"+pass+third)
}

func TestAWholeChallengeSpendsOneRequest(t *testing.T) {
	s := newPolicySite(t, challengeAlways, func(s *setup) { s.ChallengeBits, s.Default.Rate = 8, perMinute(3) })
	page := s.do("GET /"+navigation).withFields(t, "Set-Cookie", "")
	s.handIn("check", "")
	pass := passIn(t, s.handIn(solvePuzzle(t, page), ""))
	s.handIn("check", pass)
	s.gets("200 200 200 429", "GET /"+navigation+pass)
}

func TestWhoIsSparedTheChallenge(t *testing.T) {
	s := newPolicySite(t, challengeAlways, func(s *setup) {
		s.Allow = addrSet("198.51.100.0/24")
		s.route("/health").Exempt = true
		s.route("/open/*").Challenge = policy.ChallengeOff
	})
	for _, request := range []string{"GET /", "POST /" + navigation + "\n\nx", "GET /\nSec-Fetch-Mode: cors" + navigation, "GET /\nAuthorization: Bearer a.b.c"} {
		s.do(request).is(t, 403, "challenge").withFields(t, "Seawall-Challenge", "")
	}
	s.gets("200 200 200 200 200", "GET /health", "GET /open/a", "GET /"+fromClient("198.51.100.1"), "GET /"+signedInAs("ann", "acme"),
		"OPTIONS /\nOrigin: https://a.example\nAccess-Control-Request-Method: PUT")
	s.gets("403 403 403", "GET /open/..%2Fa", "GET /a/../open/a", "GET /a/../health")
	s.reload(func(s *setup) { s.DryRun = true })
	s.gets("200 200", "GET /", "GET /"+navigation)
}

func TestAutoChallengesATightenedClient(t *testing.T) {
	s := newPolicySite(t, challengeAuto, func(s *setup) { s.Default.RiskSize, s.Default.RiskRate = 10, perMinute(4) })
	s.gets("200", "GET /"+navigation)
	for tries := 0; s.do("POST /\n\n"+strings.Repeat("x", 20)).StatusCode != http.StatusTooManyRequests; tries++ {
		if tries == 20 {
			t.Fatal("the client is never tightened")
		}
	}
	// The joint rule's own refusals come first, until the client's rate has fallen.
	page := s.do("GET /" + navigation)
	for tries := 0; page.StatusCode == http.StatusTooManyRequests && tries < 100; tries++ {
		s.advance(40 * time.Second)
		page = s.do("GET /" + navigation)
	}
	page.is(t, 403, "data-puzzle")
	s.gets("200", "GET /"+navigation+fromClient("198.51.100.1"))
}

func TestAutoChallengesStrangersInAnOverload(t *testing.T) {
	s, origin := cachedAt(t, "max-age=600", challengeAuto, seats(1), func(s *setup) { s.QueueTimeout = time.Minute })
	browse := func(path, fields string) string { return wireText("GET " + path + navigation + fields) }
	s.advance(10 * time.Second)
	s.queue("127.0.2.1", browse("/calm", ""))
	busy := origin.next("/calm")
	for i := range 8 {
		s.queue(fmt.Sprint("127.0.3.", i+1), getPath(fmt.Sprint("/flood", i)))
		s.advance(300 * time.Millisecond)
	}
	newcomer := s.dialFrom("127.0.4.1")
	newcomer.ask(browse("/", "")).is(t, 200, "old")
	newcomer.send(wireText("HEAD /new\nSeawall-Solution: " + solvePuzzle(t, newcomer.ask(browse("/new", "")))))
	newcomer.send(browse("/new", passIn(t, newcomer.head())))
	s.untilServing(10)
	busy.send(closingReply)
	origin.next("/new").send(closingReply)
	newcomer.reply().is(t, 200)
	s.untilServing(8)

	// Neither a script nor a regular is challenged: both queue.
	s.queue("127.0.5.1", getPath("/api"))
	s.queue("127.0.0.1", browse("/regular", ""))
	s.untilServing(10)
	// Nor is what could not show the page, or would misread its status.
	s.queue("127.0.7.1", browse("/robots.txt", ""))
	s.queue("127.0.7.2", browse("/framed", "\nSec-Fetch-Dest: iframe"))
	s.queue("127.0.7.3", browse("/indexed", "\nUser-Agent: Mozilla/5.0 (compatible; Searchbot/2.1)"))
	s.queue("127.0.7.4", browse("/watched", "\nUser-Agent: Uptime-Watch/1.0"))
	s.untilServing(14)
	s.dialFrom("127.0.6.1").ask(browse("/new", "")).is(t, 403, "data-puzzle")
}
