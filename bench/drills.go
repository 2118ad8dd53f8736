package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"seawall/bench/drill"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
)

// drillLimits are the attack's three limits, and Seawall's defaults for the rest.
func (l *lab) drillLimits(a drill.Attack) proxy.Settings {
	// However small the scale, the visitors alone must fit.
	s := openLimits(max(l.scaled(cmp.Or(a.Slots, drill.Slots)), 160))
	s.Rate, s.MaxBody, s.Buffer = cmp.Or(a.Rate, drill.Rate), drill.MaxBody, drill.MaxBody
	s.Burst, s.ConnRate, s.ConnsPerIP = 2*s.Rate, 200, 256
	if a.Secure {
		// HAProxy would hold a large buffer for each stream, and these attacks have no bodies.
		s.TLS, s.Buffer = proxy.ECDSA, 0
	}
	if a.DearKey {
		s.TLS = proxy.RSA
	}
	return s
}

// entrant is a proxy under its settings for one drill.
type entrant struct {
	name  string
	front drill.Front
	plan  drill.Plan
}

func (l *lab) entrants(a drill.Attack) []entrant {
	plan := drill.NewPlan(a.Scaled(l.scale), l.drillDuration)
	if a.Overload {
		plan.Duration = l.overloadDuration
	}
	if a.Patient {
		plan.WarmUp = l.patientWarmUp
	}
	var entrants []entrant
	for _, c := range l.contenders {
		s := l.drillLimits(a)
		switch {
		case !a.Overload:
			entrants = append(entrants, entrant{c.Name, l.front(c, s), plan})
		case c.Peer:
			s.Queue = &proxy.Queue{Workers: drill.Workers, CheapPath: drill.PagePath, TenantField: drill.TenantField}
			if a.Slots > 0 {
				s.Buffer = 0 // a flood's messages are small, and HAProxy would hold a large buffer for each
			}
			entrants = append(entrants, entrant{c.Name, l.front(c, s), plan})
		default:
			for _, seats := range l.seats {
				entrants = append(entrants, l.seated(c, seats, s, plan))
			}
		}
	}
	if slices.Contains(l.proxies, bare) && !a.Secure {
		entrants = append(entrants, entrant{name: bare, plan: plan})
	}
	return entrants
}

// seated is Seawall with its queue on.
func (l *lab) seated(c proxy.Contender, seats string, s proxy.Settings, plan drill.Plan) entrant {
	name := c.Name + ", seats " + seats
	s.Flags = []string{"--upstream-concurrency", seats}
	if plan.Attack.Tenants {
		s.Policy = fmt.Sprintf("keys:\n  tenant: {header: %s}\n", drill.TenantField)
	}
	if plan.Attack.Challenge {
		// A puzzle of the usual size takes a fifth of a second of the core that all visitors share.
		s.Flags = append(s.Flags, "--challenge", "auto", "--challenge-bits", "8")
	}
	return entrant{name, l.front(c, s), plan}
}

func (l *lab) drills(ctx context.Context) error {
	return errors.Join(l.connectionDrills(ctx), l.overloadDrills(ctx))
}

func (l *lab) connectionDrills(ctx context.Context) error {
	note := fmt.Sprintf("Visitors that got the right reply within %v, over the whole %v of each attack, with %s slots.",
		drill.Patience, l.drillDuration, count(l.drillLimits(drill.Attack{}).MaxConns))
	columns := []string{"Regulars", "Newcomers", "p99 of the served", "Misses", "In seconds", "Attack connections: mean, peak, opened"}
	return l.drillTable(ctx, false, "Drills", note, columns, func(r drill.Result) []string {
		mean := "-" // a tool does not tell
		if r.Load.MeanOpen > 0 {
			mean = count(r.Load.MeanOpen)
		}
		return []string{share(r.Regulars), share(r.Newcomers),
			milliseconds(stats.Quantile(slices.Concat(r.Regulars.Latencies, r.Newcomers.Latencies), 0.99)),
			counts(r.Regulars.MissesByCause, r.Newcomers.MissesByCause), spans(r.Regulars.MissesBySecond, r.Newcomers.MissesBySecond),
			fmt.Sprintf("%s / %s / %s", mean, count(r.Load.PeakOpen), count(r.Load.Opened))}
	})
}

func (l *lab) overloadDrills(ctx context.Context) error {
	note := fmt.Sprintf("Visitors that got the right reply within %v, over the whole %v of each attack.", drill.Patience, l.overloadDuration)
	columns := []string{"Regulars", "Their searches", "Newcomers", "Origin busy", "Regulars' p99", "Regulars' misses", "In seconds", "Newcomers' misses"}
	return l.drillTable(ctx, true, "Overload", note, columns, func(r drill.Result) []string {
		newcomers := share(r.Newcomers)
		if r.Challenged > 0 {
			newcomers += fmt.Sprintf(" (%d of %d challenged)", r.Challenged, r.Newcomers.Visits)
		}
		return []string{share(r.Regulars), share(r.Searches), newcomers, fmt.Sprintf("%.0f%%", math.Floor(100*r.Busy)),
			milliseconds(stats.Quantile(r.Regulars.Latencies, 0.99)),
			counts(r.Regulars.MissesByCause), spans(r.Regulars.MissesBySecond), counts(r.Newcomers.MissesByCause)}
	})
}

var errNoAttack = errors.New("the attack opened no connection")

// drillTable runs the chosen drills of one kind, if there are any.
func (l *lab) drillTable(ctx context.Context, overload bool, title, note string, columns []string, cells func(drill.Result) []string) error {
	attacks := slices.DeleteFunc(slices.Clone(l.attacks), func(a numberedAttack) bool { return a.Overload != overload })
	if len(attacks) == 0 {
		return nil
	}
	t := newTable(l.out, title, note, slices.Concat([]string{"Drill", "Proxy"}, columns, []string{"Peak memory", "Replies to attackers", "Generator's lag"})...)
	var failures []error
	for _, a := range attacks {
		for _, e := range l.entrants(a.Attack) {
			r, err := drill.Run(ctx, e.front, e.plan)
			if err != nil || r.Load.Opened == 0 {
				failures = append(failures, fmt.Errorf("drill %s, %s: %w", a.number, e.name, cmp.Or(err, errNoAttack)))
				continue
			}
			t.row(slices.Concat([]string{a.number + ". " + a.Name, e.name}, cells(r), []string{mebibytes(r.PeakMemory), replies(r.Load), milliseconds(float64(r.Lag))})...)
		}
	}
	return errors.Join(failures...)
}

func replies(load drill.Load) string {
	byStatus := map[string]int{}
	for status, n := range load.Replies {
		byStatus[fmt.Sprint(status)] = n
	}
	if load.Unanswered > 0 {
		byStatus["none"] = load.Unanswered
	}
	return counts(byStatus)
}

// share rounds down, so that a target is never met by rounding.
func share(t drill.Tally) string { return percent(t.Served, t.Visits) }

func percent(part, whole int) string {
	return fmt.Sprintf("%.1f%%", math.Floor(float64(1000*part)/float64(max(1, whole)))/10)
}

func merged[K comparable](tallies ...map[K]int) map[K]int {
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
	sum := merged(tallies...)
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(sum)) {
		parts = append(parts, fmt.Sprintf("%v: %s", key, count(sum[key])))
	}
	return cmp.Or(strings.Join(parts, "; "), "-")
}

// spans lists the seconds that tallies name as "0-2, 7".
func spans(tallies ...map[int]int) string {
	seconds := slices.Sorted(maps.Keys(merged(tallies...)))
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
