package main

import (
	"context"
	"fmt"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/fleet"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
)

// crowd looks for harm that the shield does to honest visitors of a busy site.
func (l *lab) crowd(ctx context.Context) error {
	length := 3 * l.overloadDuration
	t := newTable(l.out, "Crowd", fmt.Sprintf("New visitors for %v, and two pauses of the origin. Each comes to twin origins, one of them behind `--shield`.", length),
		"Load", "View", "Proxy", "Views", "Not served: off", "shield", "Challenged", "Median: off", "shield", "p99: off", "shield", "Growth of p99")
	return l.eachBuild(func(build proxy.Contender) error {
		off := proxy.Settings{Site: &proxy.Site{}}
		fronts := [2]child.Front{l.front(build, off), l.front(build, shielded(off))}
		for _, load := range []float64{0.3, 0.8} {
			got, err := fleet.Crowd(ctx, fronts, load, length)
			if err != nil {
				return err
			}
			for i, route := range fleet.Routes() {
				t.row(append([]string{fmt.Sprintf("%.0f%%", 100*load), route.Title, build.Name}, compareTwins(got[0][i], got[1][i])...)...)
			}
		}
		return nil
	})
}

func compareTwins(off, on fleet.Experience) []string {
	p99 := func(times []time.Duration) float64 { return stats.Quantile(times, 0.99) }
	return []string{count(on.Views), counts(off.Misses), counts(on.Misses), count(on.Challenged),
		milliseconds(stats.Median(off.Times)), milliseconds(stats.Median(on.Times)),
		milliseconds(p99(off.Times)), milliseconds(p99(on.Times)), fmt.Sprintf("%+.1f%%", 100*(p99(on.Times)/p99(off.Times)-1))}
}
