package fair

import (
	"fmt"
	"math"
	"testing"
	"time"

	"seawall/counters"
)

func TestRegularsAreServedThroughAFlood(t *testing.T) {
	const lasting = 20 * time.Second
	for name, c := range map[string]struct {
		perSecond float64
		addresses int
		cost      func(*world) time.Duration
		newcomers float64
	}{
		"searches at ten times capacity":  {800, 2000, func(*world) time.Duration { return search }, 0.85},
		"the visitors' mix at five times": {2750, 2000, (*world).visitorsMix, 0.7},
		"four addresses":                  {400, 4, func(*world) time.Duration { return search }, 0.95},
		"four addresses, few requests":    {200, 4, func(*world) time.Duration { return search }, 0.95},
		"a little too much":               {100, 2000, func(*world) time.Duration { return search }, 0.85},
	} {
		for seats, want := range map[int]float64{8: 0.99, Auto: 0.95} {
			t.Run(fmt.Sprint(name, "/", seats), func(t *testing.T) {
				w := newWorld(seats, 8)
				w.visit(10 * time.Second)
				w.run(10 * time.Second)
				w.busy = 0
				regulars, newcomers := w.visit(lasting)
				w.arrivals(c.perSecond, lasting, func() { w.ask(from(100+w.random.IntN(c.addresses)), c.cost(w), &tally{}, nil) })
				w.run(lasting)
				busy := float64(w.busy) / float64(8*lasting)
				w.run(time.Minute)
				t.Logf("%s %d: regulars %.3f, newcomers %.3f, origin busy %.2f", name, seats, regulars.share(), newcomers.share(), busy)
				if regulars.share() < want || newcomers.share() < c.newcomers*want || busy < 0.9 {
					t.Error("too few were served")
				}
				if load := w.gate.Load(w.now); load.Taken+load.Queued+len(w.gate.tree.nodes) != 0 || load.Overloaded {
					t.Errorf("afterwards: %+v and %d nodes", load, len(w.gate.tree.nodes))
				}
			})
		}
	}
}

func TestRegularsAreServedBesideBotsThatHaveStanding(t *testing.T) {
	const courtship, lasting, bots = time.Minute, 20 * time.Second, 2000
	for name, c := range map[string]struct {
		perSecond float64
		cost      func(*world) time.Duration
	}{
		"searches":          {800, func(*world) time.Duration { return search }},
		"the visitors' mix": {2750, (*world).visitorsMix},
	} {
		for seats, want := range map[int]float64{8: 0.97, Auto: 0.8} {
			w := newWorld(seats, 8)
			w.visit(courtship)
			w.arrivals(bots/5, courtship, func() { w.ask(from(100+w.random.IntN(bots)), page, &tally{}, nil) })
			w.run(courtship)
			regulars, _ := w.visit(lasting)
			w.arrivals(c.perSecond, lasting, func() { w.ask(from(100+w.random.IntN(bots)), c.cost(w), &tally{}, nil) })
			w.run(time.Minute)
			if regulars.share() < want || w.gate.tree.steady.Len() != 0 {
				t.Errorf("%s, seats %d: %.3f of the regulars were served, and %d are left in the lane", name, seats, regulars.share(), w.gate.tree.steady.Len())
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

func TestTheVouchedPassBotsWithStandingInTheirSubnets(t *testing.T) {
	const lasting, bots = 20 * time.Second, 2000
	for seats, want := range map[int]float64{8: 0.99, Auto: 0.85} {
		w := newWorld(seats, 8)
		for n := range bots {
			w.gate.Served(from(n).Address, w.now)
		}
		w.visit(10 * time.Second)
		w.run(time.Minute)
		newcomers := &tally{}
		w.arrivals(2750, lasting, func() { w.ask(from(w.random.IntN(bots)), w.visitorsMix(), &tally{}, nil) })
		w.arrivals(20, lasting, func() {
			r := inSubnetOf(w.random.IntN(bots), bots+newcomers.asked)
			r.Vouched = true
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
		w := newWorld(8, 8)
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
	w := newWorld(8, 8)
	w.visit(10 * time.Second)
	w.run(10 * time.Second)
	// This is the use that a minute of such a flood leaves behind.
	w.gate.tree.advance(w.now)
	for range 1 << 18 {
		w.gate.tree.use.add(w.random.Uint64(), page/8)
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
	w := newWorld(8, 8)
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
		w := newWorld(8, 8)
		regular := func(count *tally) func() { return func() { w.ask(from(w.random.IntN(500)), page, count, nil) } }
		w.arrivals(1200, lasting, regular(&tally{}))
		w.run(lasting)
		crowd, flooder := &tally{}, from(999)
		if flooder.Vouched = vouched; vouched {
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
	w := newWorld(8, 8)
	w.arrivals(1000, 2*time.Minute, func() { w.ask(from(0), page, &tally{}, nil) })
	w.run(time.Minute)
	w.extra = 3 * page // the upstream can now do a third of what that client asks
	light := &tally{}
	w.arrivals(100, time.Minute, func() {
		r := from(1 + w.random.IntN(5000))
		r.Vouched = true
		w.ask(r, page, light, nil)
	})
	if w.run(2 * time.Minute); light.share() < 0.99 {
		t.Errorf("%.3f of the light clients were served", light.share())
	}
}

func TestLaneSpendsNoTurnsOfOthersWhoAskForTheSame(t *testing.T) {
	w := newWorld(8, 8)
	w.arrivals(1000, time.Minute, func() { w.ask(from(0), page, &tally{}, nil) })
	w.run(30 * time.Second)
	vouched := func(first int, cost time.Duration, count *tally) func() {
		return func() {
			r := from(first + w.random.IntN(5000))
			r.Vouched = true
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

func TestHabitsOutlastAnOverload(t *testing.T) {
	w := newWorld(8, 8)
	w.visit(time.Minute)
	w.run(time.Minute)
	habit := func() float64 {
		w.gate.habits.calm.advance(w.gate.calmTime(w.now), habitHalfLife)
		return w.gate.habits.calm.rate(from(0).Client.Hash(), habitHalfLife)
	}
	before := habit()
	for wave := range 2 {
		w.loop(100, from(100), search, time.Minute)
		if w.run(time.Minute + calmAfter + 3*time.Second); w.gate.Load(w.now).Overloaded || habit() < before/2 || habit() > before {
			t.Errorf("after wave %d, a habit of %f has become %f", wave, before, habit())
		}
	}
}

// loop keeps n requests going, each asked as soon as the last has ended.
func (w *world) loop(n int, r Request, cost, lasting time.Duration) *tally {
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
	tenant := func(n int) counters.Key { return counters.TextKey([]byte{byte(n)}) }
	for name, party := range map[string]func(n int) Request{
		"subnets": from,
		"clients": func(n int) Request { r := from(0); r.Client = tenant(n); return r },
		"tenants": func(n int) Request { r := from(0); r.Tenant = tenant(n); return r },
		"routes":  func(n int) Request { r := from(0); r.Route = n; return r },
	} {
		for _, parties := range []int{2, 5} {
			w := newWorld(4, 4)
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

func TestStandingGetsMostButNotAll(t *testing.T) {
	w := newWorld(4, 4)
	vouched := from(1)
	vouched.Vouched = true
	good, stranger := w.loop(20, vouched, page, 10*time.Second), w.loop(20, from(2), page, 10*time.Second)
	w.run(20 * time.Second)
	if ratio := float64(good.time) / float64(stranger.time); ratio < 8 || ratio > 10 {
		t.Errorf("good standing got %.1f times the strangers' share", ratio)
	}
}

func TestRegularThatTurnsHeavyFallsBehind(t *testing.T) {
	w := newWorld(8, 8)
	w.visit(10 * time.Second)
	w.run(10 * time.Second)
	regulars := &tally{}
	w.arrivals(100, 20*time.Second, func() { w.ask(from(1+w.random.IntN(49)), w.visitorsMix(), regulars, nil) })
	w.loop(200, from(0), search, 20*time.Second)
	if w.run(30 * time.Second); regulars.share() < 0.99 {
		t.Errorf("%.3f of the light regulars were served", regulars.share())
	}
}

func TestFirstBotsThroughGainNoStanding(t *testing.T) {
	w := newWorld(8, 8)
	regular, bot := from(0), from(1)
	w.ask(regular, page, &tally{}, nil)
	w.run(time.Minute)
	w.loop(100, bot, search, time.Minute)
	w.run(50 * time.Second)
	if !w.gate.HasStanding(&regular, w.now) || w.gate.HasStanding(&bot, w.now) || !w.gate.Overloaded(&bot, w.now) {
		t.Error("wrong standing in an overload")
	}

	// Requests that are turned away before the queue keep the overload alive.
	bot.Kind = mix(uint64(search), 1)
	w.arrivals(400, time.Minute, func() { w.gate.Overloaded(&bot, w.now) })
	if w.run(time.Minute); !w.gate.Load(w.now).Overloaded {
		t.Error("the overload ended while the flood went on")
	}
	if w.run(time.Minute); w.gate.Overloaded(&bot, w.now) {
		t.Error("the overload outlasted the flood")
	}
}

func TestTurningStrangersAwayLeavesTheUpstreamBusy(t *testing.T) {
	const lasting = 10 * time.Second
	for _, seats := range []int{8, Auto} {
		w := newWorld(seats, 8)
		w.visit(lasting)
		w.run(lasting)
		w.busy = 0
		regulars, _ := w.visit(lasting)
		began, firstTurnedAway := w.now, lasting
		w.arrivals(2750, lasting, func() {
			bot, cost := from(100+w.random.IntN(2000)), w.visitorsMix()
			if bot.Kind = mix(uint64(cost), 1); w.gate.Overloaded(&bot, w.now) {
				firstTurnedAway = min(firstTurnedAway, w.now.Sub(began))
			} else {
				w.ask(bot, cost, &tally{}, nil)
			}
		})
		w.run(lasting)
		busy := float64(w.busy) / float64(8*lasting)
		if w.run(time.Minute); busy < 0.95 || regulars.share() < 0.99 || firstTurnedAway > 750*time.Millisecond || w.gate.waitingWork != 0 {
			t.Errorf("seats %d: %.2f busy, %.3f of regulars, first turned away after %v", seats, busy, regulars.share(), firstTurnedAway)
		}
	}
}

func TestAutoHoldsNothingBackWithoutAnAttack(t *testing.T) {
	w := newWorld(Auto, 64)
	all := &tally{}
	const lasting = 2 * time.Minute
	w.arrivals(500, lasting, func() { w.ask(from(w.random.IntN(500)), w.visitorsMix(), all, nil) })
	w.arrivals(5, lasting, func() { w.ask(from(w.random.IntN(500)), 3*time.Second, all, nil) })
	w.arrivals(20, lasting, func() { w.ask(from(w.random.IntN(500)), -30*time.Second, all, nil) })
	for _, pause := range []time.Duration{200 * time.Millisecond, time.Second, 3 * time.Second} {
		w.run(20 * time.Second)
		for i := range w.freeAt {
			w.freeAt[i] = max(w.freeAt[i], w.now).Add(pause)
		}
	}
	w.run(20 * time.Second)
	w.extra = 400 * time.Millisecond // a backend has become slower
	if w.run(2 * time.Minute); all.queued != 0 || all.served != all.asked {
		t.Errorf("%+v", all)
	}
}

func TestAutoKeepsTheRateOfAClosedLoop(t *testing.T) {
	for _, c := range []struct {
		workers, connections int
		cost, extra          time.Duration
	}{{1, 128, time.Millisecond, 0}, {8, 128, page, 0}, {8, 1000, page, 0}, {8, 128, search, 0}, {200, 500, search, 0}, {8, 500, page, search}} {
		served := map[int]int{}
		for _, seats := range []int{Auto, math.MaxInt} {
			w := newWorld(seats, c.workers)
			w.extra = c.extra
			w.ask(from(0), c.cost, &tally{}, nil)
			w.run(time.Second)
			count := w.loop(c.connections, from(0), c.cost, 10*time.Second)
			w.run(10 * time.Second)
			served[seats] = count.served
		}
		if served[Auto] < served[math.MaxInt]*97/100 {
			t.Errorf("%+v: served %d of %d", c, served[Auto], served[math.MaxInt])
		}
	}
}

func TestAutoSeesThroughAFloodOfNewPaths(t *testing.T) {
	const lasting = 10 * time.Second
	for cost, perSecond := range map[time.Duration]float64{page: 1700, search: 800} {
		for _, kinds := range []int{500, 100000} {
			w := newWorld(Auto, 8)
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

func TestKindFirstSeenInCongestionIsTimedInTheNextCalm(t *testing.T) {
	var costs costTable
	costs.learn(1, 300*time.Millisecond, true)
	if got := costs.fastest(1); got != 0 {
		t.Errorf("in congestion: %v", got)
	}
	for range 20 {
		costs.learn(1, page, false)
	}
	if got := costs.fastest(1); got != page {
		t.Errorf("afterwards: %v", got)
	}
}

func TestKindTimedInCalmOutlastsAnyCongestion(t *testing.T) {
	var costs costTable
	costs.learn(1, page, false)
	for rival := range uint64(10 * maxKindTrust) {
		costs.learn(1+(rival+1)*costKinds, search, true)
	}
	if got := costs.fastest(1); got != page {
		t.Errorf("its fastest time is %v", got)
	}
}

func TestAutoLeavesRoomBesideLongPolls(t *testing.T) {
	w := newWorld(Auto, 8)
	w.arrivals(5, time.Minute, func() { w.ask(from(w.random.IntN(50)), -30*time.Second, &tally{}, nil) })
	w.visit(30 * time.Second)
	w.run(30 * time.Second)
	regulars, _ := w.visit(30 * time.Second)
	w.arrivals(800, 30*time.Second, func() { w.ask(from(100+w.random.IntN(2000)), search, &tally{}, nil) })
	if w.run(time.Minute); regulars.share() < 0.9 {
		t.Errorf("%.3f of the regulars were served", regulars.share())
	}
}

func TestLongBudgetKeepsRoomForGoodStanding(t *testing.T) {
	var gate Gate
	stranger, vouched := from(1), Request{Vouched: true}
	taken := 0
	for _, r := range []*Request{&stranger, &vouched} {
		for gate.EnterLong(r, 8, 0) {
			taken++
		}
		if want := map[bool]int{false: 6, true: 8}[r.Vouched]; taken != want {
			t.Errorf("%d places taken, want %d", taken, want)
		}
	}
	if gate.LeaveLong(); !gate.EnterLong(&vouched, 8, 0) {
		t.Error("the place did not come back")
	}
}

func TestKinds(t *testing.T) {
	kind := func(target string) uint64 { return KindOf(0, []byte("GET"), []byte(target)) }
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
}
