//go:build !race

package gate

import (
	"fmt"
	"math"
	"testing"
	"time"

	"seawall/l7/internal/limiter"
	"seawall/l7/internal/scheduler"
)

func TestRegularsAreServedThroughAFlood(t *testing.T) {
	const lasting = 20 * time.Second
	for name, c := range map[string]struct {
		perSecond float64
		addresses int
		cost      func(*plainWorld) time.Duration
		newcomers float64
	}{
		"searches at ten times capacity":  {800, 2000, func(*plainWorld) time.Duration { return search }, 0.85},
		"the visitors' mix at five times": {2750, 2000, (*plainWorld).visitorsMix, 0.7},
		"four addresses":                  {400, 4, func(*plainWorld) time.Duration { return search }, 0.95},
		"four addresses, few requests":    {200, 4, func(*plainWorld) time.Duration { return search }, 0.95},
		"a little too much":               {100, 2000, func(*plainWorld) time.Duration { return search }, 0.85},
	} {
		for seats, want := range map[int]float64{8: 0.99, limiter.Auto: 0.95} {
			t.Run(fmt.Sprint(name, "/", seats), func(t *testing.T) {
				w := newPlainWorld(seats, 8)
				w.visit(10 * time.Second)
				w.run(10 * time.Second)
				w.measureBusy(lasting)
				regulars, newcomers := w.visit(lasting)
				w.arrivals(c.perSecond, lasting, func() { w.ask(from(100+w.random.IntN(c.addresses)), c.cost(w), &tally{}, nil) })
				w.run(lasting)
				busy := w.busyShare()
				w.run(time.Minute)
				t.Logf("%s %d: regulars %.3f, newcomers %.3f, origin busy %.2f", name, seats, regulars.share(), newcomers.share(), busy)
				if regulars.share() < want || newcomers.share() < c.newcomers*want || busy < 0.9 {
					t.Error("too few were served")
				}
				if load := w.gate.Status(w.now); load.Taken+load.Queued+w.gate.tree.Branches() != 0 || load.Overloaded {
					t.Errorf("afterwards: %+v and %d nodes", load, w.gate.tree.Branches())
				}
			})
		}
	}
}

func TestRegularsAreServedBesideBotsWithAHistory(t *testing.T) {
	const courtship, lasting, bots = time.Minute, 20 * time.Second, 2000
	for name, c := range map[string]struct {
		perSecond float64
		cost      func(*plainWorld) time.Duration
	}{
		"searches":          {800, func(*plainWorld) time.Duration { return search }},
		"the visitors' mix": {2750, (*plainWorld).visitorsMix},
	} {
		for seats, want := range map[int]float64{8: 0.97, limiter.Auto: 0.8} {
			w := newPlainWorld(seats, 8)
			w.visit(courtship)
			w.arrivals(bots/5, courtship, func() { w.ask(from(100+w.random.IntN(bots)), page, &tally{}, nil) })
			w.run(courtship)
			regulars, _ := w.visit(lasting)
			w.arrivals(c.perSecond, lasting, func() { w.ask(from(100+w.random.IntN(bots)), c.cost(w), &tally{}, nil) })
			w.run(time.Minute)
			if regulars.share() < want || w.gate.tree.Branches() != 0 {
				t.Errorf("%s, seats %d: %.3f of the regulars were served, and %d are left in the tree", name, seats, regulars.share(), w.gate.tree.Branches())
			}
		}
	}
}

// inSubnetOf returns a request of the nth address, moved into the subnet of another.
func inSubnetOf(neighbour, n int) Request {
	r := from(n)
	r.Subnet = from(neighbour).Subnet
	return r
}

func TestTheVouchedPassBotsWithAHistoryInTheirSubnets(t *testing.T) {
	const lasting, bots = 20 * time.Second, 2000
	for seats, want := range map[int]float64{8: 0.99, limiter.Auto: 0.85} {
		w := newPlainWorld(seats, 8)
		for n := range bots {
			w.gate.Served(new(from(n)), w.now)
		}
		w.visit(10 * time.Second)
		w.run(time.Minute)
		newcomers := &tally{}
		w.arrivals(2750, lasting, func() { w.ask(from(w.random.IntN(bots)), w.visitorsMix(), &tally{}, nil) })
		w.arrivals(20, lasting, func() {
			r := inSubnetOf(w.random.IntN(bots), bots+newcomers.asked)
			r.Member = true
			w.ask(r, w.visitorsMix(), newcomers, nil)
		})
		if w.run(time.Minute); newcomers.share() < want {
			t.Errorf("seats %d: %.3f of the newcomers were served", seats, newcomers.share())
		}
	}
}

func TestStrangersPassAFloodOfOtherPagesInTheirSubnets(t *testing.T) {
	const lasting, subnets = 10 * time.Second, 4000
	for name, kinds := range map[string]int{"one page": 1, "many pages": 200} {
		w := newPlainWorld(8, 8)
		w.visit(10 * time.Second)
		w.run(10 * time.Second)
		stranger := func() Request { return inSubnetOf(w.random.IntN(subnets), subnets+w.random.IntN(1<<22)) }
		newcomers := &tally{}
		w.arrivals(20, lasting, func() { w.ask(stranger(), page, newcomers, nil) })
		w.arrivals(8000, lasting, func() { w.ask(stranger(), page+time.Duration(1+w.random.IntN(kinds)), &tally{}, nil) })
		if w.run(time.Minute); newcomers.share() < 0.95 {
			t.Errorf("%s: %.3f of the newcomers were served", name, newcomers.share())
		}
	}
}

func TestFavourOutlastsABotnetOfEndlessSubnets(t *testing.T) {
	const lasting = 5 * time.Second
	w := newPlainWorld(8, 8)
	w.visit(10 * time.Second)
	w.run(10 * time.Second)
	// This is the use that a minute of such a flood leaves behind.
	var used Ticket
	for level := range used.entry.Path {
		used.entry.Path[level].Weight = 1
	}
	for range 1 << 18 {
		used.entry.Path[0] = scheduler.Branch{ID: w.random.Uint64()}
		w.gate.tree.Charge(&used.entry, page/8, w.now)
	}
	stranger := func() Request { return from(100 + w.random.IntN(1<<22)) }
	newcomers := &tally{}
	w.arrivals(20, lasting, func() { w.ask(stranger(), page, newcomers, nil) })
	w.arrivals(8000, lasting, func() { w.ask(stranger(), page+1, &tally{}, nil) })
	if w.run(time.Minute); newcomers.share() < 0.95 {
		t.Errorf("%.3f of the newcomers were served", newcomers.share())
	}
}

func TestRarePagesFareLikeOthersInAnHonestRush(t *testing.T) {
	const lasting = 10 * time.Second
	w := newPlainWorld(8, 8)
	var usual, rare tally
	for _, perSecond := range []float64{1000, 2000} {
		usual, rare = tally{}, tally{}
		w.arrivals(perSecond*0.95, lasting, func() { w.ask(from(w.random.IntN(1<<23)), page, &usual, nil) })
		w.arrivals(perSecond*0.05, lasting, func() {
			w.ask(from(w.random.IntN(1<<23)), page+time.Duration(1+w.random.IntN(5000)), &rare, nil)
		})
		w.run(lasting)
	}
	if w.run(time.Minute); rare.share() < usual.share()-0.05 || usual.share() < 0.75 {
		t.Errorf("%.3f of the rare pages were served, and %.3f of the usual", rare.share(), usual.share())
	}
}

func TestOneFavouredFlooderLeavesACrowdItsTime(t *testing.T) {
	const lasting = 10 * time.Second
	for _, vouched := range []bool{false, true} {
		w := newPlainWorld(8, 8)
		regular := func(count *tally) func() { return func() { w.ask(from(w.random.IntN(500)), page, count, nil) } }
		w.arrivals(1200, lasting, regular(&tally{}))
		w.run(lasting)
		crowd, flooder := &tally{}, from(999)
		if flooder.Member = vouched; vouched {
			w.arrivals(1200, lasting, regular(crowd))
		} else {
			w.arrivals(1200, lasting, func() { w.ask(from(1000+crowd.asked), page+1, crowd, nil) })
		}
		w.loop(100, flooder, page, lasting)
		if w.run(time.Minute); crowd.share() < 0.99 {
			t.Errorf("vouched %t: %.3f of the crowd were served", vouched, crowd.share())
		}
	}
}

func TestHeavyHabitLeavesRoomForThoseWithNone(t *testing.T) {
	w := newPlainWorld(8, 8)
	w.arrivals(1000, 2*time.Minute, func() { w.ask(from(0), page, &tally{}, nil) })
	w.run(time.Minute)
	w.extra = 3 * page // the upstream can now do a third of what that client asks
	light := &tally{}
	w.arrivals(100, time.Minute, func() {
		r := from(1 + w.random.IntN(5000))
		r.Member = true
		w.ask(r, page, light, nil)
	})
	if w.run(2 * time.Minute); light.share() < 0.99 {
		t.Errorf("%.3f of the light clients were served", light.share())
	}
}

func TestLaneSpendsNoTurnsOfOthersWhoAskForTheSame(t *testing.T) {
	w := newPlainWorld(8, 8)
	w.arrivals(1000, time.Minute, func() { w.ask(from(0), page, &tally{}, nil) })
	w.run(30 * time.Second)
	vouched := func(first int, cost time.Duration, count *tally) func() {
		return func() {
			r := from(first + w.random.IntN(5000))
			r.Member = true
			w.ask(r, cost, count, nil)
		}
	}
	light := &tally{}
	w.arrivals(400, 30*time.Second, vouched(10000, search, &tally{}))
	w.arrivals(100, 30*time.Second, vouched(1, page, light))
	if w.run(time.Minute); light.share() < 0.99 {
		t.Errorf("%.3f of the light clients were served", light.share())
	}
}

// loop keeps n requests going, each asked as soon as the last has ended.
func (w *plainWorld) loop(n int, r Request, cost, lasting time.Duration) *tally {
	count, end := &tally{}, w.now.Add(lasting)
	var again func()
	again = func() {
		if w.now < end {
			w.ask(r, cost, count, again)
		}
	}
	for range n {
		w.after(0, again)
	}
	return count
}

// TestSharesAgreeWithAnEvenSplit compares with the plain model: parties that always have a request
// waiting get equal time, however many requests they make and whatever those cost.
func TestSharesAgreeWithAnEvenSplit(t *testing.T) {
	tenant := func(n int) uint64 { return name(accounts, n) }
	for name, party := range map[string]func(n int) Request{
		"subnets": from,
		"clients": func(n int) Request { r := from(0); r.Address = tenant(n); return r },
		"tenants": func(n int) Request { r := from(0); r.Tenant = tenant(n); return r },
		"routes":  func(n int) Request { r := from(0); r.Route = n; return r },
	} {
		for _, parties := range []int{2, 5} {
			w := newPlainWorld(4, 4)
			var counts []*tally
			for n := range parties {
				counts = append(counts, w.loop(5+w.random.IntN(20), party(n), time.Duration(2+w.random.IntN(15))*time.Millisecond, 20*time.Second))
			}
			w.run(30 * time.Second)
			for n, count := range counts {
				if want := 4 * 20 / float64(len(counts)); math.Abs(count.time.Seconds()-want) > want/15 {
					t.Errorf("%s: party %d of %d got %v, want %.1f s", name, n, len(counts), count.time, want)
				}
			}
		}
	}
}

func TestKnownClientsGetMostButNotAll(t *testing.T) {
	w := newPlainWorld(4, 4)
	vouched := from(1)
	vouched.Member = true
	good, stranger := w.loop(20, vouched, page, 10*time.Second), w.loop(20, from(2), page, 10*time.Second)
	w.run(20 * time.Second)
	if ratio := float64(good.time) / float64(stranger.time); ratio < 8 || ratio > 10 {
		t.Errorf("a known client got %.1f times the strangers' share", ratio)
	}
}

func TestRegularThatTurnsHeavyFallsBehind(t *testing.T) {
	w := newPlainWorld(8, 8)
	w.visit(10 * time.Second)
	w.run(10 * time.Second)
	regulars := &tally{}
	w.arrivals(100, 20*time.Second, func() { w.ask(from(1+w.random.IntN(49)), w.visitorsMix(), regulars, nil) })
	w.loop(200, from(0), search, 20*time.Second)
	if w.run(30 * time.Second); regulars.share() < 0.99 {
		t.Errorf("%.3f of the light regulars were served", regulars.share())
	}
}

func TestFirstBotsThroughGainNoHistory(t *testing.T) {
	w := newPlainWorld(8, 8)
	regular, bot := from(0), from(1)
	w.ask(regular, page, &tally{}, nil)
	w.run(time.Minute)
	w.loop(100, bot, search, time.Minute)
	w.run(50 * time.Second)
	if !w.isKnown(&regular) || w.isKnown(&bot) || !w.gate.TurnsAway(&bot, w.now) {
		t.Error("wrong rank in an overload")
	}

	// Requests that are turned away before the queue keep the overload alive.
	bot.Kind = kindCosting(search)
	w.arrivals(400, time.Minute, func() { w.gate.TurnsAway(&bot, w.now) })
	if w.run(time.Minute); !w.gate.Status(w.now).Overloaded {
		t.Error("the overload ended while the flood went on")
	}
	if w.run(time.Minute); w.gate.TurnsAway(&bot, w.now) {
		t.Error("the overload outlasted the flood")
	}
}

func TestTurningStrangersAwayLeavesTheUpstreamBusy(t *testing.T) {
	const lasting = 10 * time.Second
	for _, seats := range []int{8, limiter.Auto} {
		w := newPlainWorld(seats, 8)
		w.visit(lasting)
		w.run(lasting)
		w.measureBusy(lasting)
		regulars, _ := w.visit(lasting)
		began, firstTurnedAway := w.now, lasting
		w.arrivals(2750, lasting, func() {
			bot, cost := from(100+w.random.IntN(2000)), w.visitorsMix()
			if bot.Kind = kindCosting(cost); w.gate.TurnsAway(&bot, w.now) {
				firstTurnedAway = min(firstTurnedAway, w.now.Sub(began))
			} else {
				w.ask(bot, cost, &tally{}, nil)
			}
		})
		w.run(lasting)
		busy := w.busyShare()
		if w.run(time.Minute); busy < 0.95 || regulars.share() < 0.99 || firstTurnedAway > 750*time.Millisecond || w.gate.pressure.backlog != 0 {
			t.Errorf("seats %d: %.2f busy, %.3f of regulars, first turned away after %v", seats, busy, regulars.share(), firstTurnedAway)
		}
	}
}

func TestAutoKeepsTheRateOfAClosedLoop(t *testing.T) {
	for _, c := range []struct {
		workers, connections int
		cost, extra          time.Duration
	}{{1, 128, time.Millisecond, 0}, {8, 128, page, 0}, {8, 1000, page, 0}, {8, 128, search, 0}, {200, 500, search, 0}, {8, 500, page, search}} {
		served := map[int]int{}
		for _, seats := range []int{limiter.Auto, math.MaxInt} {
			w := newPlainWorld(seats, c.workers)
			w.extra = c.extra
			w.ask(from(0), c.cost, &tally{}, nil)
			w.run(time.Second)
			count := w.loop(c.connections, from(0), c.cost, 10*time.Second)
			w.run(10 * time.Second)
			served[seats] = count.served
		}
		if served[limiter.Auto] < served[math.MaxInt]*97/100 {
			t.Errorf("%+v: served %d of %d", c, served[limiter.Auto], served[math.MaxInt])
		}
	}
}

func TestAutoSeesThroughAFloodOfNewPaths(t *testing.T) {
	const lasting = 10 * time.Second
	for cost, perSecond := range map[time.Duration]float64{page: 1700, search: 800} {
		for _, kinds := range []int{500, 100000} {
			w := newPlainWorld(limiter.Auto, 8)
			w.visit(lasting)
			w.run(lasting)
			regulars, _ := w.visit(lasting)
			w.arrivals(perSecond, lasting, func() {
				w.ask(from(100+w.random.IntN(2000)), cost+time.Duration(1+w.random.IntN(kinds)), &tally{}, nil)
			})
			if w.run(time.Minute); regulars.share() < 0.99 {
				t.Errorf("%d paths of %v: %.3f of the regulars were served", kinds, cost, regulars.share())
			}
		}
	}
}

func TestAutoLeavesRoomBesideLongPolls(t *testing.T) {
	w := newPlainWorld(limiter.Auto, 8)
	w.arrivals(5, time.Minute, func() { w.ask(from(w.random.IntN(50)), -30*time.Second, &tally{}, nil) })
	w.visit(30 * time.Second)
	w.run(30 * time.Second)
	regulars, _ := w.visit(30 * time.Second)
	w.arrivals(800, 30*time.Second, func() { w.ask(from(100+w.random.IntN(2000)), search, &tally{}, nil) })
	if w.run(time.Minute); regulars.share() < 0.9 {
		t.Errorf("%.3f of the regulars were served", regulars.share())
	}
}

func TestLongBudgetKeepsRoomForKnownClients(t *testing.T) {
	gate := New(Settings{Seats: 1})
	stranger, vouched := from(1), from(2)
	vouched.Member = true
	taken := 0
	for _, r := range []*Request{&stranger, &vouched} {
		for gate.EnterStream(r, 8, 0) {
			taken++
		}
		if want := map[bool]int{false: 6, true: 8}[r.Member]; taken != want {
			t.Errorf("%d places taken, want %d", taken, want)
		}
	}
	if gate.LeaveStream(); !gate.EnterStream(&vouched, 8, 0) {
		t.Error("the place did not come back")
	}
}

func TestADemotedFloodGetsOnlyWhatIsLeft(t *testing.T) {
	const cost, lasting = 50 * time.Millisecond, 30 * time.Second
	for _, loops := range []int{0, 8} {
		w := newPlainWorld(4, 4)
		var demoted tally
		bots := 1000
		w.arrivals(400, lasting, func() {
			bots++
			r := from(bots)
			r.Demoted, r.Member = true, true
			w.ask(r, cost, &demoted, func() {})
		})
		var others []*tally
		for n := range loops {
			others = append(others, w.loop(1, from(n), cost, lasting))
		}
		w.run(lasting)
		share := float64(demoted.served) / (4 * float64(lasting/cost))
		if loops == 0 && share < 0.9 || loops > 0 && share > 0.02 {
			t.Errorf("beside %d clients, it got %.3f of the upstream", len(others), share)
		}
	}
}
