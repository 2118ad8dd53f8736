package main

import (
	"strings"
	"testing"
	"time"

	"seawall/bench/internal/fleet"
)

func TestTheSumsNameEveryDrillThatIsLost(t *testing.T) {
	drill := func(number string, start fleet.Start, class fleet.Class, served int) *fleetDrill {
		d := &fleetDrill{name: "built", plan: fleet.Plan{Fleet: fleet.Fleet{Number: number}, Start: start, PageTime: time.Second, Nodes: 1}}
		for i := range d.result.Visitors {
			d.result.Visitors[i] = fleet.Tally{Views: 100, Served: 100}
		}
		d.result.Visitors[class].Served, d.result.Busy = served, float64(served)/100
		return d
	}
	var out strings.Builder
	sumFleets(&out, []*fleetDrill{
		drill("1", fleet.AtOnce, fleet.Members, 99), drill("4k", fleet.Growing, fleet.Returning, 98), drill("6", fleet.Before, fleet.Returning, 96),
		drill("7k", fleet.AtOnce, fleet.Newcomers, 25), drill("8", fleet.AtOnce, fleet.Newcomers, 25),
	})
	for _, want := range []string{
		"| 1s | 1 | 1 to 6 | built | 99.6% | 98.0% | 100.0% | 100.0% | 100.0% | 100.0% | 96% | 2 of 3 | 4k growing: returning 98.0% |\n",
		"| 25% | 0 of 1 | 7k once: newcomers 25.0% |\n",
		"| 25% | 1 of 1 | - |\n",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("want %q in\n%s", want, &out)
		}
	}
}
