//go:build !race

// These simulations have one goroutine each, and the race detector would make them ten times as long.

package gate

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"seawall/counters"
)

var allSeeds = flag.Int("seeds", 0, "only report the fleet drills, over so many seeds; the calm ones are judged over as many")

// The classes of honest visitor.
const (
	members = iota
	returning
	newcomers
	noScripts
	tools
	crawler
	classes
)

var (
	classNames = [classes]string{"members", "returning", "newcomers", "without scripts", "tools", "crawler"}
	// classLoads are parts of the upstream's capacity.
	classLoads = [classes]float64{0.08, 0.08, 0.1, 0.03, 0.04, 0.03}
)

type start int

const (
	atOnce start = iota
	slowly
	cold
)

func (s start) String() string { return [...]string{"at once", "slowly", "cold"}[s] }

// drill is one fleet against one site.
type drill struct {
	fleet    int
	start    start
	pageTime time.Duration
	nodes    int
}

type result struct {
	views [classes]tally
	busy  float64
	// lateMembers counts members' pages that were late more than 3 s into the flood.
	lateMembers int
}

// residents are the honest visitors who come again and again.
type residents [classes][]*client

func (s *site) newResidents() (r residents) {
	for class := range r {
		// Each comes about every five seconds, or every fifteen pages' time.
		every := max(5*time.Second, 15*s.pageTime)
		for n := range max(3, int(classLoads[class]*s.capacity()*every.Seconds())) {
			c := s.newBrowser()
			switch class {
			case members:
				c.isMember, c.session = true, s.random.Uint64()
			case tools:
				*c = client{address: c.address, shape: name(shapes, toolShape+n%3), isTool: true}
			case crawler:
				*c = client{address: c.address, shape: name(shapes, crawlerShape), isCrawler: true, skipsAssets: true}
			}
			r[class] = append(r[class], c)
		}
	}
	return r
}

func (s *site) visit(r *residents, lasting time.Duration, views *[classes]tally, lateMember func(counters.Instant)) {
	for class, load := range classLoads {
		turn, late := 0, lateMember
		if class != members {
			late = nil
		}
		s.arrivals(load*s.capacity(), lasting, func() {
			turn++
			c := r[class][turn%len(r[class])]
			if class == newcomers || class == noScripts {
				c = s.newBrowser()
				c.solves = class == newcomers
			}
			s.view(c, &views[class], late)
		})
	}
}

// bot returns the client that makes a fleet's next request.
func (s *site) bot(fleet int, r *residents, gathered []*client) *client {
	bot := &client{shape: name(shapes, fleetShape), rotates: true, skipsAssets: true}
	switch fleet {
	case 2:
		bot.shape = s.browserShape()
	case 3:
		bot.shape = name(shapes, crawlerShape)
	case 4:
		bot.keepsCookies, bot.solves = true, true
	case 5:
		bot.shape = s.random.Uint64()
	case 6:
		// A forged cookie of ours reads as none. The owners of the copied ones are at home: elsewhere nothing tells them from the copies.
		switch victim := 1 + s.random.IntN(2); s.random.IntN(4) {
		case 0:
			bot.session = s.random.Uint64()
		case 1:
			bot.cookie = r[returning][victim].cookie
		case 2:
			bot.session = r[members][0].session + 1
			for node := range s.gates {
				s.confirmed[[2]uint64{uint64(node), bot.session}] = true
			}
		}
	case 7:
		bot.shape, bot.keepsCookies, bot.solves, bot.skipsAssets = s.browserShape(), true, true, false
	case 8:
		return gathered[s.random.IntN(len(gathered))]
	}
	return bot
}

func (d drill) run(seed uint64) (res result) {
	workers := 8
	if d.pageTime < 10*time.Millisecond {
		workers = 2 // as in the drills on real sockets
	}
	s := newSite(seed, d.pageTime, d.nodes, workers)
	people, ignored := s.newResidents(), new([classes]tally)
	warmUp, lasting := max(20*time.Second, 90*d.pageTime), min(max(12*time.Second, 240*d.pageTime), 3*time.Minute)
	gathered := make([]*client, max(100, int(s.capacity()*warmUp.Seconds()/10)))
	for i := range gathered {
		gathered[i] = &client{shape: s.browserShape(), rotates: true, keepsCookies: true, skipsAssets: true}
	}
	if d.start != cold {
		s.visit(&people, warmUp, ignored, nil)
		for i := 0; d.fleet == 8 && i < len(gathered); i++ {
			s.after(warmUp*time.Duration(i)/time.Duration(len(gathered)), func() { s.view(gathered[i], &ignored[0], nil) })
		}
		s.run(warmUp)
	}
	for i := 0; i < len(people[returning]); i += 3 {
		people[returning][i].address = s.freshAddress()
	}
	began, ramp := s.now, time.Duration(0)
	if d.start == slowly {
		ramp = lasting / 2
	}
	s.visit(&people, lasting, &res.views, func(at counters.Instant) {
		if at.Sub(began) > 3*time.Second {
			res.lateMembers++
		}
	})
	s.arrivals(5*s.capacity(), lasting, func() {
		if s.random.Float64()*float64(ramp) <= float64(s.now.Sub(began)) {
			ignored[0].latencies = nil
			s.view(s.bot(d.fleet, &people, gathered), &ignored[0], nil)
		}
	})
	s.run(ramp / 5) // until a fleet that grows has reached the upstream's capacity
	s.measureBusy(lasting - ramp/5)
	s.run(lasting + time.Minute)
	res.busy = s.busyShare()
	if d.start == cold {
		res.views[newcomers].add(&res.views[returning])
		res.views[returning] = tally{}
	}
	return res
}

// wanted is the share of a class's page views that should be in time.
func wanted(fleet, class int) float64 {
	switch {
	case class == members, fleet < 7 && (class == returning || class == crawler):
		return 0.99
	case fleet < 7, class != newcomers && class != noScripts:
		return 0.95
	case fleet == 7 && class == newcomers:
		return 0.5
	}
	return 0
}

// add sums two results, with the lesser of their busy shares.
func (r *result) add(other *result) {
	for class := range r.views {
		r.views[class].add(&other.views[class])
	}
	r.lateMembers += other.lateMembers
	r.busy = min(r.busy, other.busy)
}

// misses lists the aims that a drill's result falls short of.
func (r *result) misses(fleet int) (misses []string) {
	for class, views := range r.views {
		if views.asked > 0 && views.share() < wanted(fleet, class) {
			misses = append(misses, fmt.Sprintf("%s %.3f", classNames[class], views.share()))
		}
		challenged := float64(views.challenged) / float64(max(views.asked, 1))
		spared := fleet < 7 && (class == members || class == returning || class == crawler)
		if spared && challenged > 0 || class == newcomers && (fleet == 1 || fleet == 3) && challenged > 0.05 {
			misses = append(misses, fmt.Sprintf("%s challenged %.3f", classNames[class], challenged))
		}
	}
	if r.busy < 0.85 {
		misses = append(misses, fmt.Sprintf("least busy %.2f", r.busy))
	}
	if r.lateMembers > 0 {
		misses = append(misses, fmt.Sprintf("late members %d", r.lateMembers))
	}
	return misses
}

// play runs all drills of one site, and returns the sums for fleets 1 to 6, for 7 and for 8.
func play(t *testing.T, pageTime time.Duration, nodes, seeds int) (sums [3]result) {
	sums[0].busy, sums[1].busy, sums[2].busy = 1, 1, 1
	for fleet := 1; fleet <= 8; fleet++ {
		for start := atOnce; start <= cold; start++ {
			sum := result{busy: 1}
			for seed := range seeds {
				sum.add(new(drill{fleet, start, pageTime, nodes}.run(uint64(seed))))
			}
			if misses := sum.misses(fleet); misses != nil {
				t.Logf("fleet %d, %v, falls short: %s", fleet, start, strings.Join(misses, ", "))
			}
			sums[max(fleet-6, 0)].add(&sum)
		}
	}
	return sums
}

// TestHonestVisitorsAreServedUnderFleets holds the sums over fleets and starts to the aims, or to what is
// reached where an aim is missed. With -v it names every single drill that falls short.
func TestHonestVisitorsAreServedUnderFleets(t *testing.T) {
	const ms = time.Millisecond
	// reached is the share that a class does get, by the last fleet of a sum, where that misses the aim.
	type reached map[[2]int]float64
	for _, c := range []struct {
		pageTime     time.Duration
		nodes, seeds int
		missed       reached
	}{
		{5 * ms, 1, 1, nil},
		{5 * ms, 3, 1, reached{{7, members}: 0.98}},
		{50 * ms, 1, 2, nil},
		{50 * ms, 3, 2, nil},
		{500 * ms, 1, 3, nil},
		{500 * ms, 3, 3, nil},
		{2000 * ms, 1, 6, reached{{8, members}: 0.98}},
		{2000 * ms, 3, 6, reached{{6, members}: 0.97, {6, returning}: 0.97, {7, members}: 0.98, {8, members}: 0.93, {8, returning}: 0.86}},
	} {
		t.Run(fmt.Sprintf("%v/%d nodes", c.pageTime, c.nodes), func(t *testing.T) {
			t.Parallel()
			for group, sum := range play(t, c.pageTime, c.nodes, cmp.Or(*allSeeds, c.seeds)) {
				fleet, row := 6+group, ""
				for class, views := range sum.views {
					row += fmt.Sprintf(" %.1f%% |", math.Floor(1000*views.share())/10)
					if want := cmp.Or(c.missed[[2]int{fleet, class}], wanted(fleet, class)); *allSeeds == 0 && views.share() < want {
						t.Errorf("up to fleet %d: %.3f of %s were served in time, want %.3f", fleet, views.share(), classNames[class], want)
					}
				}
				t.Logf("| %v | %d | %s |%s %.0f%% |", c.pageTime, c.nodes, [...]string{"1 to 6", "7", "8"}[group], row, math.Floor(100*sum.busy))
			}
		})
	}
}

// Once the upstream's own queue is longer than clients wait, no answer comes back to show that it is.
func TestSeatsFallWhenEveryClientLeavesBeforeItsAnswer(t *testing.T) {
	for _, pageTime := range []time.Duration{50 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second} {
		for _, nodes := range []int{1, 3} {
			var views [classes]tally
			for seed := range uint64(3) {
				const workers, lost = 8, 7 * 8
				s := newSite(seed, pageTime, nodes, workers)
				people, ignored := s.newResidents(), new([classes]tally)
				phase, rate := max(20*time.Second, 60*pageTime), 5*s.capacity()
				s.impatient, s.freeAt = true, make([]counters.Instant, workers+lost)
				s.arrivals(rate, 3*phase, func() {
					ignored[0].latencies = nil
					s.view(s.bot(1, &people, nil), &ignored[0], nil)
				})
				s.run(phase)
				s.freeAt = s.freeAt[:workers]
				s.run(phase)
				s.visit(&people, phase, &views, nil)
				s.run(phase + time.Minute)
			}
			if m := views[members]; m.asked == 0 || m.inTime < m.asked*9/10 {
				t.Errorf("pages of %v on %d nodes: %d of %d members' views were in time", pageTime, nodes, m.inTime, m.asked)
			}
		}
	}
}
