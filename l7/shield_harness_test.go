package l7_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall/l7"
	"seawall/l7/policy"
	"seawall/netedge"
)

const (
	// reader is the shape of the crowd, and of the visitors who must be told from it.
	reader = navigation + "\nUser-Agent: reader"
	finder = navigation + "\nUser-Agent: Finder/1.0\nX-Forwarded-For: 192.0.2.9"

	pageTime = 100 * time.Millisecond
)

func knowsFinder(s *setup) {
	s.Crawlers = map[string]policy.Crawler{"finder": {Agents: []string{"finder/*"}, Addresses: addrSet("192.0.2.0/24")}}
}

func membersBy(members policy.Members) func(*setup) {
	members.Cookies = []string{"sid"}
	return func(s *setup) { s.Members = &members }
}

// application has signed in every session whose value starts with "user", until it is told to sign that out.
type application struct {
	// work is called for each page.
	work func()
	// release ends the requests for /held.
	release func()

	mu        sync.Mutex
	requests  []*http.Request
	signedOut []string
}

func newApplication(t *testing.T) (a *application, address string) {
	released := make(chan struct{})
	a = &application{work: func() {}, release: sync.OnceFunc(func() { close(released) })}
	defer t.Cleanup(a.release)
	return a, serve(t, func(w http.ResponseWriter, r *http.Request) {
		signedIn := a.note(r)
		if signedIn && r.URL.Query().Has("tell") {
			w.Header().Set("X-Signed-In", "ann")
		}
		switch r.URL.Path {
		case "/held":
			<-released
		case "/account":
			if !signedIn {
				http.Redirect(w, r, "/login", http.StatusFound)
			}
		case "/logout":
			w.Header().Set("Set-Cookie", "sid=; Max-Age=0")
		case "/public":
			w.Header().Set("X-Signed-In", "no")
			w.Header().Set("Cache-Control", "max-age=60")
		default:
			a.work()
		}
	})
}

func (a *application) note(r *http.Request) (signedIn bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.requests = append(a.requests, r)
	session, err := r.Cookie("sid")
	if err != nil {
		return false
	}
	if strings.HasSuffix(r.URL.Path, "logout") {
		a.signedOut = append(a.signedOut, session.Value)
	}
	return strings.HasPrefix(session.Value, "user") && !slices.Contains(a.signedOut, session.Value)
}

// got returns the requests whose paths have the prefix, in their order.
func (a *application) got(prefix string) []*http.Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.requests), func(r *http.Request) bool { return !strings.HasPrefix(r.URL.Path, prefix) })
}

// shieldSite is a shielded site behind a trusted proxy. A request that names no client gets a fresh network.
type shieldSite struct {
	*site
	app      *application
	networks int
	// pace is how far each page moves the clock.
	pace atomic.Int64
}

func newShieldSite(t *testing.T, changes ...func(*setup)) *shieldSite {
	app, address := newApplication(t)
	s := &shieldSite{app: app}
	app.work = func() { s.now.Add(s.pace.Load()) }
	s.site = newSite(t, address, append([]func(*setup){trustLoopback, shielded, knowsFinder}, changes...)...)
	return s
}

// begin sends a request in the short form of wireText.
func (s *shieldSite) begin(short string) *peer {
	if !strings.Contains(short, "X-Forwarded-For") {
		s.networks++
		head, body, hasBody := strings.Cut(short, "\n\n")
		if short = head + fromClient(fmt.Sprintf("10.%d.%d.1", s.networks>>8, s.networks&255)); hasBody {
			short += "\n\n" + body
		}
	}
	client := s.dial()
	client.send(wireText(short))
	return client
}

func (s *shieldSite) do(short string) reply {
	s.t.Helper()
	client := s.begin(short)
	defer client.Close()
	return client.reply()
}

// rankOf returns the rank under which the request is counted as served.
func (s *shieldSite) rankOf(short string) string {
	s.t.Helper()
	before := s.proxy.Traffic().Ranks
	s.do(short)
	for rank, after := range s.proxy.Traffic().Ranks {
		if after.Served > before[rank].Served {
			return l7.RankNames()[rank]
		}
	}
	return "none"
}

func (s *shieldSite) ranks(short, want string) {
	s.t.Helper()
	if got := s.rankOf(short); got != want {
		s.t.Fatalf("%q has the rank %s, want %s", short, got, want)
	}
}

func (s *shieldSite) annComesToRank(want string) {
	s.t.Helper()
	s.until("the rank is "+want, func(netedge.Census) bool { return s.rankOf(annsPage) == want })
}

// counted returns what the counts hold for a rank.
func counted(counts [4]l7.Outcomes, rank string) l7.Outcomes {
	names := l7.RankNames()
	return counts[slices.Index(names[:], rank)]
}

func (s *shieldSite) load() l7.Load { return s.proxy.Status().Upstreams["default"] }

// warmUp shows the shield what a page costs. Later pages take too little for a wait to end, and enough to use up a turn.
func (s *shieldSite) warmUp() { s.warmUpWith(reader) }

func (s *shieldSite) warmUpWith(fields string) {
	s.pace.Store(int64(pageTime))
	defer s.pace.Store(int64(time.Millisecond))
	for range 20 {
		s.do("GET /page"+fields).is(s.t, 200)
	}
}

// join sends a request that will get no answer yet, and returns once the proxy has taken it in.
func (s *shieldSite) join(short string) *peer {
	s.t.Helper()
	before := s.edge.Census().Serving
	client := s.begin(short)
	s.until("the request is taken in", func(c netedge.Census) bool { return c.Serving > before })
	return client
}

func (s *shieldSite) joinMany(n int, short string) (crowd []*peer) {
	s.t.Helper()
	for range n {
		crowd = append(crowd, s.join(short))
	}
	return crowd
}

// overload fills the one seat, and queues readers until that is an overload.
func (s *shieldSite) overload() (crowd []*peer) {
	s.t.Helper()
	s.warmUp()
	s.join("GET /held")
	for !s.load().Overloaded {
		if crowd = append(crowd, s.join("GET /page"+reader)); len(crowd) > 500 {
			s.t.Fatal("no queue is an overload")
		}
	}
	return crowd
}

// returningCookie earns the cookie of two separate visits.
func (s *shieldSite) returningCookie() string {
	first := cookiesOf(s.do("GET /" + reader))
	s.advance(time.Hour)
	second := cookiesOf(s.do("GET /" + reader + first))
	s.advance(time.Hour)
	return second
}

// rung names the one that a reply shows, if any.
func (r reply) rung() string {
	switch {
	case r.Header.Get("Seawall-Challenge") != "":
		return "work"
	case r.StatusCode == http.StatusServiceUnavailable && r.Header.Get("Refresh") != "":
		return "cookie"
	}
	return ""
}
