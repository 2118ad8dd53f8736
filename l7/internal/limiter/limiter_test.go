package limiter

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"seawall/counters"
)

const (
	page, search = 5 * time.Millisecond, 100 * time.Millisecond
	start        = counters.Instant(1e18)
)

func TestKinds(t *testing.T) {
	kind := func(target string) uint64 { return KindOf(0, Page, []byte("GET"), []byte(target)) }
	for _, same := range [][2]string{{"/items/1", "/items/22"}, {"/search?q=a", "/Search?q=b/c"}, {"/a/b/c", "/a/b/d/e"}} {
		if kind(same[0]) != kind(same[1]) {
			t.Errorf("%q are of two kinds", same)
		}
	}
	for _, apart := range [][2]string{{"/", "/?s=a"}, {"/page", "/search"}, {"/api/users", "/api/search"}, {"/api/users/1", "/api/search/1"}} {
		if kind(apart[0]) == kind(apart[1]) {
			t.Errorf("%q are of one kind", apart)
		}
	}
	if kind("/a/b/c") == KindOf(0, Asset, []byte("GET"), []byte("/a/b/c")) {
		t.Error("a page and an asset are of one kind")
	}
}

// timed returns a limiter that has had some lone answers of a kind.
func timed(r *Request, took time.Duration) (*Limiter, counters.Instant) {
	l, now := new(Limiter), start
	l.SetSeats(Auto, false)
	for range memory {
		var s Seat
		l.Take(&s, r, now)
		now = now.Add(took)
		l.Release(&s, true, now)
	}
	return l, now
}

func TestKindTimedInCalmOutlastsAnyCongestion(t *testing.T) {
	r := &Request{Kind: 1, Purpose: Page}
	l, now := timed(r, page)
	l.Review(Overloaded, now)
	held := make([]Seat, 50)
	for i := range held {
		l.Take(&held[i], r, now)
	}
	for rival := range uint64(20 * memory) {
		var s Seat
		l.Take(&s, &Request{Kind: 1 + rival%2*(rival+1)*kindCells, Purpose: Page}, now)
		now = now.Add(search)
		l.Release(&s, true, now)
	}
	if got := l.Cost(r, now); got != page {
		t.Errorf("its usual time is %v", got)
	}
}

func TestAnUntimedAssetThatIsLeftCostsAsMuchAsAPage(t *testing.T) {
	l, _ := timed(&Request{Kind: 1, Purpose: Page}, search)
	if got := l.CostUnanswered(&Request{Kind: 2, Purpose: Asset}); got != search {
		t.Errorf("it costs %v", got)
	}
}

func TestWhatWasLearnedIsLoaded(t *testing.T) {
	r := &Request{Kind: 1, Purpose: Page}
	old, now := timed(r, search)
	old.proven = 40
	heir := new(Limiter)
	heir.SetSeats(Auto, false)
	heir.Load(old.Save())
	if heir.Cost(r, now) != search || !heir.Familiar(r.Kind) || heir.Breadth() != 40 {
		t.Errorf("cost %v, familiar %t, breadth %v", heir.Cost(r, now), heir.Familiar(r.Kind), heir.Breadth())
	}
}

// The plain model is the list of seats: whatever happens, the sums agree with it and end at nothing.
func TestSumsAgreeWithTheSeats(t *testing.T) {
	for seed := range uint64(20) {
		random, l, now := rand.New(rand.NewPCG(seed, 0)), new(Limiter), start
		l.SetSeats(Auto, false)
		var seats []*Seat
		for step := 0; step < 5000 || len(seats) > 0; step++ {
			now = now.Add(time.Duration(math.Pow(10, 4+5.5*random.Float64())))
			switch action := random.IntN(100); {
			case action < 45 && step < 5000:
				seats = append(seats, new(Seat))
				l.Take(seats[len(seats)-1], &Request{random.Uint64N(6), Purpose(random.IntN(3)), random.IntN(4) == 0}, now)
			case action < 88 && len(seats) > 0:
				i := random.IntN(len(seats))
				l.Release(seats[i], random.IntN(5) > 0, now)
				seats = append(seats[:i], seats[i+1:]...)
			case action < 99:
				l.Review(Pressure(random.IntN(3)), now)
			default:
				l.SetSeats([]int{Auto, 4}[random.IntN(2)], random.IntN(2) == 0)
			}
			load := 0.0
			for _, s := range seats {
				load += s.weight
			}
			if l.taken != len(seats) || math.Abs(l.load-load) > 1e-6 || l.hidden < -1e-6 || !(l.proven >= 1 && l.proven < 1e6) {
				t.Fatalf("seed %d, step %d: %d taken of %d, load %f of %f, hidden %f, proven %f", seed, step, l.taken, len(seats), l.load, load, l.hidden, l.proven)
			}
		}
		if l.idle != 0 || l.pace.unanswered != 0 || !l.HasRoom(&Request{InCrowd: true}, now) {
			t.Errorf("seed %d: %d idle and %v unanswered are left", seed, l.idle, l.pace.unanswered)
		}
	}
}

// Only one quick page has been timed, so dear ones are priced like it, and under overload none is ever timed.
func TestUntimedPagesDoNotPassForQuickOnes(t *testing.T) {
	const step, backlog = 10 * time.Millisecond, 3 * time.Second
	var l Limiter
	l.SetSeats(Auto, false)
	now := counters.Instant(time.Hour)
	for range 100 {
		var seat Seat
		l.Take(&seat, &Request{Kind: 1, Purpose: Page}, now)
		now = now.Add(step)
		l.Release(&seat, true, now)
	}
	var seats []*Seat
	most := 0
	for start, kind := now, uint64(2); now.Sub(start) < time.Minute; now = now.Add(step) {
		l.Review(Overloaded, now)
		for ; len(seats) > 0 && now.Sub(seats[0].Since()) >= backlog; seats = seats[1:] {
			l.Release(seats[0], false, now)
		}
		for ; l.HasRoom(&Request{Kind: kind, Purpose: Page}, now); kind++ {
			seats = append(seats, new(Seat))
			l.Take(seats[len(seats)-1], &Request{Kind: kind, Purpose: Page}, now)
		}
		if now.Sub(start) > 30*time.Second {
			most = max(most, len(seats))
		}
	}
	if most > 8 {
		t.Errorf("up to %d pages were at an upstream that is %v behind", most, backlog)
	}
}
