//go:build !race

package gate

import (
	"fmt"
	"math"
	"testing"
	"time"

	"seawall/l7/internal/limiter"
)

// route is one sort of request of an honest crowd. A negative cost is a long poll.
type route struct {
	perSecond float64
	cost      time.Duration
}

// crowd is honest traffic alone, all from new visitors.
type crowd struct {
	workers, nodes int
	routes         []route
	pauses         []time.Duration
	// slowerBy is added to every request for the last part, as by a backend that has become slower.
	slowerBy time.Duration
}

// play gives the same requests at the same times for a seed, whatever the settings.
func (c crowd) play(seed uint64, settings Settings) (counts []tally) {
	const part = 20 * time.Second
	w := newWorld(seed, settings, c.nodes, c.workers)
	lasting := part * time.Duration(len(c.pauses)+2)
	counts = make([]tally, len(c.routes))
	for i, route := range c.routes {
		for at := time.Duration(0); at < lasting; at += time.Duration(w.random.ExpFloat64() / route.perSecond * float64(time.Second)) {
			r, gate := from(w.random.IntN(1<<30)), w.gates[w.random.IntN(c.nodes)]
			cost := route.cost/2 + time.Duration(w.random.Float64()*float64(route.cost))
			r.Kind, r.Navigation, r.Challengeable = name(pageKinds, i), cost > 0, cost > 0
			if r.Navigation {
				r.Purpose = limiter.Page
			}
			if settings.Shield {
				r.Cohort = name(shapes, int(r.Address%3))
			}
			w.after(at, func() {
				began := w.now
				counts[i].asked++
				w.send(gate, &r, cost, time.Hour, func(o outcome) {
					if o.served {
						counts[i].served++
						counts[i].latencies = append(counts[i].latencies, w.now.Sub(began))
					}
				})
			})
		}
	}
	for _, pause := range c.pauses {
		w.run(part)
		w.pause(pause)
	}
	w.run(part)
	w.extra = c.slowerBy
	w.run(part + 2*time.Minute)
	return counts
}

func TestAColdStartBeforeSlowPagesRefusesNobody(t *testing.T) {
	c := crowd{workers: 32, nodes: 1, routes: []route{{12.8, 2 * time.Second}, {40, time.Millisecond}}}
	for seed := range uint64(20) {
		for i, count := range c.play(seed, Settings{Seats: limiter.Auto, Shield: true}) {
			if count.served != count.asked {
				t.Errorf("seed %d, route %d: %d of %d were served", seed, i, count.served, count.asked)
			}
		}
	}
}

func TestHonestCrowdsComeToNoHarm(t *testing.T) {
	const ms = time.Millisecond
	usualPauses := []time.Duration{200 * ms, 800 * ms}
	for title, c := range map[string]crowd{
		"quiet, with long pauses": {64, 1, []route{{450, page}, {50, search}, {5, 3 * time.Second}, {20, -30 * time.Second}},
			[]time.Duration{200 * ms, time.Second, 3 * time.Second}, 400 * ms},
		"80% of 8 workers":            {8, 1, []route{{300, 2 * ms}, {70, 40 * ms}, {7.5, 400 * ms}, {30, -3 * time.Second}}, usualPauses, 0},
		"80% of 8 workers, 3 nodes":   {8, 3, []route{{300, 2 * ms}, {70, 40 * ms}, {7.5, 400 * ms}, {30, -3 * time.Second}}, usualPauses, 0},
		"80% of 64 workers":           {64, 1, []route{{600, 2 * ms}, {250, 40 * ms}, {100, 400 * ms}, {10, -30 * time.Second}}, usualPauses, 0},
		"80% of 8 workers, 5 ms":      {8, 1, []route{{1280, page}}, usualPauses, 0},
		"80% of 8 workers, 2 s pages": {8, 1, []route{{3.2, 2 * time.Second}, {10, ms}}, usualPauses, 0},
	} {
		for _, shield := range []bool{true, false} {
			t.Run(fmt.Sprint(title, "/shield ", shield), func(t *testing.T) {
				t.Parallel()
				for seed := range uint64(max(*allSeeds, 2)) {
					bare, guarded := c.play(seed, Settings{Seats: math.MaxInt32}), c.play(seed, Settings{Seats: limiter.Auto, Shield: shield})
					for i, route := range c.routes {
						if lost := guarded[i].asked - guarded[i].served; lost > 0 {
							t.Errorf("seed %d, route of %v: %d were refused or challenged", seed, route.cost, lost)
						} else if route.cost > 0 && guarded[i].p99() > bare[i].p99()*105/100 {
							t.Errorf("seed %d, route of %v: p99 grew from %v to %v", seed, route.cost, bare[i].p99(), guarded[i].p99())
						}
					}
				}
			})
		}
	}
}
