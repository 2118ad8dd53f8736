package main

import (
	"flag"
	"slices"
	"strconv"
	"time"

	"seawall/bench/internal/fleet"
)

// The ways in which Seawall can meet a fleet.
const (
	byShield = "shield"
	byQueue  = "queue" // --upstream-concurrency auto --challenge auto
)

const (
	usualPageTime = 50 * time.Millisecond
	// mostRequests is what fleets may ask each second, in all drills that run side by side on two cores.
	mostRequests = 1700
	// fastestFleet is what one fleet may ask, alone on those cores.
	fastestFleet = 2000
)

// matrix is the fleet drills to play.
type matrix struct {
	fleets    []fleet.Fleet
	starts    []fleet.Start
	pageTimes []time.Duration
	nodes     []int
	defences  []string
	// crossed is whether every combination is played, as it is once a flag has chosen starts, page times or nodes.
	crossed bool

	workers, sideBySide int
	duration, warmUp    time.Duration
	gitea               string
}

func (m *matrix) define(flags *flag.FlagSet) {
	listFlag(flags, &m.fleets, "fleets", "fleets", fleet.Fleets(), func(f fleet.Fleet) string { return f.Number })
	listFlag(flags, &m.starts, "starts", "starts of a fleet", []fleet.Start{fleet.AtOnce, fleet.Growing, fleet.Before}, func(s fleet.Start) string { return string(s) })
	listFlag(flags, &m.pageTimes, "page-times", "page times under a fleet",
		[]time.Duration{5 * time.Millisecond, usualPageTime, 500 * time.Millisecond, 2 * time.Second}, time.Duration.String)
	listFlag(flags, &m.nodes, "nodes", "numbers of nodes under a fleet", []int{1, 3}, strconv.Itoa)
	listFlag(flags, &m.defences, "defences", "Seawall's defences against a fleet (default shield)", []string{byShield, byQueue}, func(s string) string { return s })
	m.defences = []string{byShield}
	flags.IntVar(&m.workers, "workers", 0, "of the origin under a fleet (default 8, or fewer if the fleet would be too fast to generate)")
	flags.IntVar(&m.sideBySide, "side-by-side", 40, "the most fleet drills at once; fewer run if their fleets are fast")
	flags.DurationVar(&m.duration, "fleet-duration", 0, "of each fleet's flood (default 8s to 1m, by the page time)")
	flags.DurationVar(&m.warmUp, "fleet-warm-up", 0, "of the calm before it (default 8s to 40s, by the page time)")
	flags.StringVar(&m.gitea, "gitea", "gitea", "Gitea's `PROGRAM`")
}

func (m matrix) plans() []fleet.Plan {
	var plans []fleet.Plan
	for _, pageTime := range m.pageTimes {
		for _, nodes := range m.nodes {
			for _, f := range m.fleets {
				for _, start := range m.starts {
					plans = append(plans, m.plan(f, start, pageTime, nodes))
				}
			}
		}
	}
	return plans
}

func (m matrix) plan(f fleet.Fleet, start fleet.Start, pageTime time.Duration, nodes int) fleet.Plan {
	plan := fleet.NewPlan(f, start, pageTime)
	plan.Nodes = nodes
	for plan.Rate() > fastestFleet && plan.Workers > 1 {
		plan.Workers--
	}
	if m.workers > 0 {
		plan.Workers = m.workers
	}
	if m.duration > 0 {
		plan.Duration = m.duration
	}
	if m.warmUp > 0 {
		plan.WarmUp = m.warmUp
	}
	return plan
}

// hardestFleet is 7k, which nothing tells from a newcomer, unless -fleets leaves that out.
func (m matrix) hardestFleet() fleet.Fleet {
	return m.fleets[max(0, slices.IndexFunc(m.fleets, func(f fleet.Fleet) bool { return f.Number == "7k" }))]
}

// plays leaves out of the whole matrix what would add time and tell little: more nodes at
// other page times, and for all but Seawall more nodes, other starts and the fastest pages.
func (m matrix) plays(plan fleet.Plan, seawall bool) bool {
	switch {
	case m.crossed:
		return true
	case seawall:
		return plan.Nodes == 1 || plan.PageTime == usualPageTime
	}
	return plan.Nodes == 1 && plan.Start == fleet.AtOnce && plan.PageTime >= usualPageTime
}
