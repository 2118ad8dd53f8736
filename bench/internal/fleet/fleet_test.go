package fleet

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/bench/internal/loopback"
	"seawall/bench/internal/puzzle"
)

// mock serves handler, one request at a time.
func mock(t *testing.T, handler http.HandlerFunc) *site {
	port, err := loopback.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp4", port.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		handler(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _, _ = server.Close(), port.Close() })
	return &site{nodes: []*loopback.Port{port}, token: "token", abort: func(err error) { t.Error(err) }}
}

func numbered(number string) Fleet {
	for _, f := range Fleets() {
		if f.Number == number {
			return f
		}
	}
	panic(number)
}

func TestClientsClimbAsFarAsTheyCan(t *testing.T) {
	for name, c := range map[string]struct {
		client              client
		want                outcome
		requests, addresses int
	}{
		"tool":       {client{shape: git}, outcome{missChallenged, true, false}, 1, 1},
		"no scripts": {client{shape: headless, jar: newJar(), skill: followsRefresh}, outcome{missChallenged, true, false}, 2, 1},
		"no cookies": {client{shape: headless, skill: solves}, outcome{missChallenged, true, false}, mostRungs, 1},
		"browser":    {client{shape: headless, jar: newJar(), skill: solves, assets: true}, outcome{"", true, true}, 7, 1},
		"bot":        {client{shape: headless, jar: newJar(), skill: solves, roams: true}, outcome{"", true, true}, 4, 4},
	} {
		from := make(chan netip.Addr, 100)
		s := mock(t, func(w http.ResponseWriter, r *http.Request) {
			from <- netip.MustParseAddrPort(r.RemoteAddr).Addr()
			switch cookies := r.Header.Get("Cookie"); {
			case strings.HasPrefix(r.Header.Get(puzzle.SolutionField), "1.2.stamp:"):
				w.Header().Set("Set-Cookie", "rung=2")
				w.WriteHeader(http.StatusNoContent)
			case cookies == "":
				w.Header().Set("Set-Cookie", "rung=1")
				w.Header().Set("Refresh", "0")
				w.WriteHeader(http.StatusServiceUnavailable)
			case cookies == "rung=1":
				w.Header().Set(puzzle.Field, "1.2.stamp")
				w.WriteHeader(http.StatusServiceUnavailable)
			default:
				_, _ = io.WriteString(w, stamp("token", r.RequestURI))
			}
		})
		got := s.view(t.Context(), c.client, deepPage(), time.Now().Add(time.Minute))
		requests, seen := len(from), map[netip.Addr]bool{}
		for range requests {
			seen[<-from] = true
		}
		if got != c.want || requests != c.requests || len(seen) != c.addresses {
			t.Errorf("%s: got %+v in %d requests from %d addresses", name, got, requests, len(seen))
		}
	}
}

func TestAViewNeedsTheRightPageAndEveryAsset(t *testing.T) {
	s := mock(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/refused", assets[2]:
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/other":
			_, _ = io.WriteString(w, stamp("token", "/another"))
		default:
			_, _ = io.WriteString(w, stamp("token", r.RequestURI))
		}
	})
	c := client{shape: headless, skill: solves, assets: true}
	for target, want := range map[string]string{"/refused": "503", "/other": missWrong, "/page": "asset 503"} {
		if got := s.view(t.Context(), c, target, time.Now().Add(time.Minute)); got != (outcome{miss: want}) {
			t.Errorf("%s: got %+v, want %q", target, got, want)
		}
	}
	if got := s.view(t.Context(), c, "/page", time.Now()); got.miss != missLate {
		t.Errorf("past its deadline: got %+v", got)
	}
}

// The model steps through time, a millisecond at a go.
func TestBookingMatchesAQueueOfWorkers(t *testing.T) {
	at := func(ms int) time.Time { return time.UnixMilli(int64(ms)) }
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		o := &origin{free: make([]time.Time, 3), pauses: []span{{at(40), at(60)}, {at(90), at(95)}}}
		type job struct {
			left   int
			booked span
		}
		var jobs []*job
		for now := 0; now < 150 || len(jobs) > 0; now++ {
			if cost := 1 + random.IntN(15); now < 150 && random.IntN(2) == 0 {
				jobs = append(jobs, &job{cost, o.book(at(now), time.Duration(cost)*time.Millisecond)})
			}
			paused := now >= 40 && now < 60 || now >= 90 && now < 95
			var unfinished []*job
			for i, j := range jobs {
				if i < 3 && !paused {
					j.left--
				}
				if j.left > 0 {
					unfinished = append(unfinished, j)
				} else if !j.booked.to.Equal(at(now + 1)) {
					t.Fatalf("seed %d: done at %d ms, booked until %d", seed, now+1, j.booked.to.UnixMilli())
				}
			}
			jobs = unfinished
		}
	}
}

func TestOnlyARealSessionSeesItsAccount(t *testing.T) {
	s, err := setStage(t.Context(), nil, 1, 1, time.Millisecond, func(err error) { t.Error(err) })
	if err != nil {
		t.Fatal(err)
	}
	defer s.clear()
	for cookie, want := range map[string]string{s.origin.signIn(): "", "sid=invented": "303", "other=1": "303"} {
		if got := s.site.view(t.Context(), client{shape: headless, jar: newJar(cookie)}, AccountPath, time.Now().Add(time.Minute)); got.miss != want {
			t.Errorf("%s: got %+v", cookie, got)
		}
	}
}

func TestAddressesAreFresh(t *testing.T) {
	var pool addresses
	seen, within := map[netip.Addr]bool{}, netip.MustParsePrefix("127.64.0.0/10")
	for range 100_000 {
		addr := pool.fresh().Addr()
		if seen[addr] || !within.Contains(addr) {
			t.Fatalf("%v after %d", addr, len(seen))
		}
		seen[addr] = true
	}
}

func TestReturningVisitorsHaveComeTwice(t *testing.T) {
	for _, pageTime := range []time.Duration{5 * time.Millisecond, 50 * time.Millisecond, 2 * time.Second} {
		r := &run{stage: &stage{site: &site{}}, plan: NewPlan(numbered("1"), AtOnce, pageTime)}
		earlier, moved := map[*jar][]visit{}, 0
		for _, v := range r.schedule(Returning) {
			before := earlier[v.client.jar]
			switch {
			case !v.counts:
				earlier[v.client.jar] = append(before, v)
			case len(before) < 2 || before[1].due-before[0].due < 3*time.Second:
				t.Fatalf("%v: a returning visitor's history is %+v", pageTime, before)
			case before[0].client.from != v.client.from:
				moved++
			}
		}
		if moved == 0 {
			t.Errorf("%v: nobody has a new address", pageTime)
		}
	}
}

func TestAHoardFillsAndIsThenUsed(t *testing.T) {
	b := &botnet{Fleet: numbered("8")}
	jars := map[*jar]bool{}
	for n := range 10 * hoardSize {
		c, isNew := b.next()
		if isNew {
			c.jar.pairs = []string{fmt.Sprint("id=", n)}
			b.gather(c)
		}
		jars[c.jar] = true
	}
	if len(jars) != hoardSize {
		t.Errorf("got %d cookies", len(jars))
	}
}

func TestEveryFleetSinksABareOrigin(t *testing.T) {
	var runs sync.WaitGroup
	defer runs.Wait()
	for _, f := range Fleets() {
		runs.Go(func() {
			plan := Plan{Fleet: f, Start: Before, PageTime: 100 * time.Millisecond, Workers: 1, Nodes: 1, WarmUp: time.Second, Duration: 2 * time.Second}
			got, err := Run(t.Context(), nil, plan)
			if err != nil {
				t.Errorf("%v: %v", f, err)
			}
			views, served := 0, 0
			for _, tally := range got.Visitors {
				views, served = views+tally.Views, served+tally.Served
			}
			if views != 9 || served == views || got.Fleet.Views == 0 || got.Busy > 1 {
				t.Errorf("%v: got %+v", f, got)
			}
		})
	}
}

func TestAParadeRepeatsNothing(t *testing.T) {
	const requests = 600
	seen, set := make(chan string, 3*requests), 0
	s := mock(t, func(w http.ResponseWriter, r *http.Request) {
		for _, field := range []string{"X-Forwarded-For", "User-Agent", "Cookie"} {
			seen <- r.Header.Get(field)
		}
		set++
		w.Header().Set("Set-Cookie", fmt.Sprintf("%s=1.%032d", shieldCookie, set))
	})
	got, genuine, err := Parade(t.Context(), s.nodes[0], 100, 100+requests)
	distinct := map[string]bool{}
	for range len(seen) {
		distinct[<-seen] = true
	}
	if err != nil || got.Served != requests || len(distinct) != 3*requests || genuine < requests/3-paradeConns {
		t.Errorf("got %+v with %d distinct values and %d real cookies: %v", got, len(distinct), genuine, err)
	}
}
