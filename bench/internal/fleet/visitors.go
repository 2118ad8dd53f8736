package fleet

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Class is a kind of honest visitor.
type Class int

// The classes, in the order of a table's columns.
const (
	Members Class = iota
	Returning
	Crawler
	Newcomers
	Scriptless
	Tools
	Classes // their number
)

// honestLoad is the share of the origin's capacity that the visitors' pages take.
const honestLoad = 0.35

var classes = [Classes]struct {
	name  string
	share float64 // of all honest views
	// visits is how often each one comes in the warm-up. Without any, every view is by somebody new.
	visits int
}{
	Members:    {"Members", 0.25, 2},
	Returning:  {"Returning", 0.2, 2},
	Crawler:    {"Crawler", 0.1, 0},
	Newcomers:  {"Newcomers", 0.25, 0},
	Scriptless: {"No scripts", 0.1, 0},
	Tools:      {"Tools", 0.1, 4},
}

func (c Class) String() string { return classes[c].name }

// visit is one view of the schedule.
type visit struct {
	due    time.Duration // since the flood's start; negative in the warm-up
	class  Class
	client client
	target string
	counts bool
}

// newVisitor is one whom the site has never seen.
func (r *run) newVisitor(class Class) client {
	c := client{shape: anyBrowser(), jar: newJar(), skill: solves, assets: true, from: r.site.addresses.fresh()}
	switch class {
	case Members:
		c.jar = newJar(r.origin.signIn())
	case Scriptless:
		c.skill = followsRefresh
	case Crawler:
		return client{shape: searchEngine, assets: true, from: crawlerAddress()}
	case Tools:
		return client{shape: pick([]*shape{git, feedReader}), from: c.from}
	}
	return c
}

func targetFor(c client) string {
	switch c.shape {
	case git:
		return fmt.Sprintf("/core/project-%d.git/info/refs?service=git-upload-pack", rand.IntN(1000))
	case feedReader:
		return fmt.Sprintf("/core/project-%d/releases.atom", rand.IntN(1000))
	}
	return deepPage()
}

// schedule is every view of one class.
func (r *run) schedule(class Class) []visit {
	rate := r.plan.capacity() * honestLoad * classes[class].share
	early := int(math.Ceil(rate * r.plan.WarmUp.Seconds()))
	var regulars []client
	if visits := classes[class].visits; visits > 0 {
		early = max(early, visits)
		for range early / visits {
			regulars = append(regulars, r.newVisitor(class))
		}
	}
	var all []visit
	add := func(due time.Duration) {
		var c client
		if regulars == nil {
			c = r.newVisitor(class)
		} else {
			c = regulars[len(all)%len(regulars)]
		}
		all = append(all, visit{due, class, c, targetFor(c), due >= 0})
	}
	for i := range early {
		if r.plan.Start != Before {
			add(r.plan.warmUpSlot(i, early))
		}
	}
	regulars = r.afterWarmUp(class, regulars)
	for _, due := range arrivals(int(math.Ceil(rate*r.plan.length().Seconds())), r.plan.length()) {
		add(due)
	}
	return all
}

// afterWarmUp moves a third of the returning visitors to a new address, and adds members who have not been by.
func (r *run) afterWarmUp(class Class, regulars []client) []client {
	switch class {
	case Returning:
		for i := 0; i < len(regulars); i += 3 {
			regulars[i].from = r.site.addresses.fresh()
		}
	case Members:
		for range len(regulars) / 4 {
			regulars = append(regulars, r.newVisitor(Members))
		}
	}
	rand.Shuffle(len(regulars), func(i, j int) { regulars[i], regulars[j] = regulars[j], regulars[i] })
	return regulars
}

// warmUpSlot is a moment in the i-th of n equal parts of the warm-up, so that one visitor's views lie well apart.
func (p Plan) warmUpSlot(i, n int) time.Duration {
	return time.Duration((float64(i)+rand.Float64()/2)/float64(n)*float64(p.WarmUp)) - p.WarmUp
}

// arrivals are n independent moments within length, in order.
func arrivals(n int, length time.Duration) []time.Duration {
	moments := make([]time.Duration, n)
	for i := range moments {
		moments[i] = rand.N(length)
	}
	slices.Sort(moments)
	return moments
}
