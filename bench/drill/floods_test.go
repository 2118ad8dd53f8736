package drill

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/bench/internal/puzzle"
)

func TestFloodsOfferTheirMultipleOfCapacityUnderTheRate(t *testing.T) {
	var multiples []string
	for _, a := range Attacks() {
		if a.flood == nil {
			continue
		}
		var work time.Duration
		for n := range a.addresses * searchEvery {
			if a.flood.mixed {
				work += cost(usualPath(n, a.addresses), 0)
			} else {
				work += searchCost
			}
		}
		multiples = append(multiples, fmt.Sprintf("%.1f", float64(work)/float64(searchEvery*a.flood.every*Workers)))
		if rate := int(time.Second / a.flood.every); rate >= max(a.Rate, Rate) || a.connections > a.Slots-500 {
			t.Errorf("%v breaks a limit", a)
		}
	}
	if got, want := strings.Join(multiples, " "), "10.0 5.0 4.0 5.0 10.0 5.0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAFloodFillsABareOrigin(t *testing.T) {
	t.Parallel()
	r := mustRun(t, nil, smallPlan(Attacks()[5].Scaled(0.25)))
	if r.Busy < 0.7 || r.Newcomers.MissesBySecond[1] == 0 || r.Load.Unanswered == 0 || r.Load.Replies[http.StatusOK] == 0 {
		t.Errorf("want a busy origin that falls behind: %+v", r)
	}
}

// handledSite answers with the right page whatever handle leaves unanswered.
func handledSite(t *testing.T, handle func(http.ResponseWriter, *http.Request) (answered bool)) site {
	s, listener := listeningSite(t)
	server := http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !handle(w, r) {
			fmt.Fprint(w, s.origin.page(r.RequestURI))
		}
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return s
}

func TestTheRunawayTenantFirstBehavesWell(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var paths []string
	s := handledSite(t, func(_ http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if r.Header.Get(TenantField) == "tenant-5" {
			paths = append(paths, r.URL.Path)
		}
		return false
	})
	_, err := play(t.Context(), s, Plan{Attack: Attacks()[8].Scaled(0), regulars: 6, WarmUp: time.Second, Duration: time.Second})
	mu.Lock()
	defer mu.Unlock()
	if got := strings.Join(paths, ""); err != nil || !strings.HasPrefix(got, "/page/page/search") || strings.Count(got, PagePath) != 2 {
		t.Errorf("the tenant asked for %s: %v", got, err)
	}
}

// solves checks a solution to a puzzle of 8 bits.
func solves(solution string) bool {
	puzzle, list, _ := strings.Cut(solution, ":")
	nonces := strings.Split(list, ",")
	for part, text := range nonces {
		n, _ := strconv.Atoi(text)
		if sha256.Sum256(append([]byte{0, 0, 0, byte(part), byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}, puzzle...))[0] != 0 {
			return false
		}
	}
	return len(nonces) == 32
}

func TestOnlyNewcomersSolveAChallenge(t *testing.T) {
	t.Parallel()
	s := handledSite(t, func(w http.ResponseWriter, r *http.Request) bool {
		solution, hasPass := r.Header.Get(puzzle.SolutionField), r.Header.Get("Cookie") == "pass=earned"
		switch {
		case solves(solution):
			w.Header().Set("Set-Cookie", "pass=earned; Path=/")
			w.WriteHeader(http.StatusNoContent)
		case hasPass && solution == "check":
			w.WriteHeader(http.StatusNoContent)
		case hasPass:
			return false
		default:
			w.Header().Set(puzzle.Field, "1.8.stamp")
			http.Error(w, "a page", http.StatusForbidden)
		}
		return true
	})
	r, err := play(t.Context(), s, Plan{Attack: Attacks()[6].Scaled(0), regulars: 1, newcomers: 4, Duration: time.Second})
	if err != nil || r.Challenged == 0 || r.Newcomers.Served == 0 || r.Regulars.Served > 0 || r.Searches.Visits != 1 || len(r.Load.Replies) != 1 || r.Load.Replies[http.StatusForbidden] == 0 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func FuzzSolve(f *testing.F) {
	for _, riddle := range []string{"1.24.stamp", "2.8.stamp", "1.99.stamp", "1.-1.", ""} {
		f.Add(riddle)
	}
	f.Fuzz(func(t *testing.T, riddle string) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := puzzle.Solve(ended, riddle); !errors.Is(err, puzzle.ErrUnknown) && !errors.Is(err, puzzle.ErrUnsolved) {
			t.Errorf("%q: got %v, want no work once the time is up", riddle, err)
		}
	})
}

func TestSlowReadersComeBackOnlyInTheirOwnDrill(t *testing.T) {
	t.Parallel()
	s := handledSite(t, func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	for number, returns := range map[int]bool{4: false, 10: true} {
		r, err := play(t.Context(), s, Plan{Attack: Attacks()[number-1].Scaled(0), Duration: 1500 * time.Millisecond})
		if err != nil || r.Load.Opened > 1 != returns || r.Load.Opened > 4 {
			t.Errorf("drill %d: %+v, %v", number, r.Load, err)
		}
	}
}
