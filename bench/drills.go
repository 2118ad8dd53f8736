package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"os/exec"
	"slices"
	"strings"

	"seawall/bench/drill"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
)

// drillLimits are the drills' three limits, and Seawall's defaults for the rest.
func drillLimits(slots int) proxy.Settings {
	s := openLimits(slots)
	s.Rate, s.Burst, s.MaxBody, s.Buffer = drill.Rate, 2*drill.Rate, drill.MaxBody, drill.MaxBody
	s.ConnRate, s.ConnsPerIP = 200, 256
	return s
}

func (l *lab) drills(ctx context.Context) error {
	type entrant struct {
		name  string
		front drill.Front
	}
	// However small the scale, the visitors alone must fit.
	limits := drillLimits(max(l.scaled(drill.Slots), 160))
	var entrants []entrant
	for _, c := range l.contenders {
		entrants = append(entrants, entrant{c.Name, func(listen, origin netip.AddrPort) (*exec.Cmd, error) {
			return l.proxyCommand(c, listen, origin, limits)
		}})
	}
	if slices.Contains(l.proxies, bare) {
		entrants = append(entrants, entrant{name: bare})
	}
	t := newTable(l.out, "Drills",
		fmt.Sprintf("Visitors that got the right reply within %v, over the whole %v of each attack, with %s slots.", drill.Patience, l.drillDuration, count(limits.MaxConns)),
		"Drill", "Proxy", "Regulars", "Newcomers", "p99 of the served", "Misses", "In seconds",
		"Attack connections: mean, peak, opened", "Replies to attackers", "Generator's lag")
	var failures []error
	for _, a := range l.attacks {
		plan := drill.NewPlan(a.Scaled(l.scale), l.drillDuration)
		for _, e := range entrants {
			r, err := drill.Run(ctx, e.front, plan)
			if err == nil && r.Load.Opened == 0 {
				err = errors.New("the attack opened no connection")
			}
			if err != nil {
				failures = append(failures, fmt.Errorf("drill %s, %s: %w", a.number, e.name, err))
				continue
			}
			t.row(a.number+". "+a.Name, e.name, share(r.Regulars), share(r.Newcomers),
				milliseconds(stats.Quantile(slices.Concat(r.Regulars.Latencies, r.Newcomers.Latencies), 0.99)),
				counts(r.Regulars.MissesByCause, r.Newcomers.MissesByCause), spans(r.Regulars.MissesBySecond, r.Newcomers.MissesBySecond),
				fmt.Sprintf("%s / %s / %s", count(r.Load.MeanOpen), count(r.Load.PeakOpen), count(r.Load.Opened)),
				counts(r.Load.Replies), milliseconds(float64(r.Lag)))
		}
	}
	return errors.Join(failures...)
}

// share rounds down, so that a target is never met by rounding.
func share(t drill.Tally) string {
	return fmt.Sprintf("%.1f%%", math.Floor(float64(1000*t.Served)/float64(max(1, t.Visits)))/10)
}

func merged[K comparable](tallies []map[K]int) map[K]int {
	sum := map[K]int{}
	for _, tally := range tallies {
		for key, n := range tally {
			sum[key] += n
		}
	}
	return sum
}

// counts sums tallies, and lists them as "200: 5; 429: 1,200".
func counts[K cmp.Ordered](tallies ...map[K]int) string {
	sum := merged(tallies)
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(sum)) {
		parts = append(parts, fmt.Sprintf("%v: %s", key, count(sum[key])))
	}
	return cmp.Or(strings.Join(parts, "; "), "-")
}

// spans lists the seconds that tallies name as "0-2, 7".
func spans(tallies ...map[int]int) string {
	seconds := slices.Sorted(maps.Keys(merged(tallies)))
	var parts []string
	for i := 0; i < len(seconds); i++ {
		first := seconds[i]
		for i+1 < len(seconds) && seconds[i+1] == seconds[i]+1 {
			i++
		}
		if seconds[i] == first {
			parts = append(parts, fmt.Sprint(first))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", first, seconds[i]))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "-")
}
