package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/fleet"
	"seawall/bench/internal/proxy"
)

// smallPuzzle is 512 hashes. The fleet, the visitors and the proxies share the cores.
const smallPuzzle = "4"

// fleetDrill is one row of the table.
type fleetDrill struct {
	name  string
	front child.Front
	plan  fleet.Plan

	done   chan struct{}
	result fleet.Result
	err    error
}

// shielded gives Seawall the shield, and tells it of the sample site's members and crawler.
func shielded(s proxy.Settings) proxy.Settings {
	s.Policy = "shield: true\n" + fleet.Policy
	s.Files = map[string][]byte{fleet.RangesFile: []byte(fleet.Ranges)}
	return s
}

func (l *lab) fleetDrills(plan fleet.Plan, secretFile string) []*fleetDrill {
	var drills []*fleetDrill
	add := func(name string, front child.Front) {
		drills = append(drills, &fleetDrill{name: name, front: front, plan: plan, done: make(chan struct{})})
	}
	s := proxy.Settings{MaxConns: heldSlots, Site: &proxy.Site{Workers: plan.Workers, Nodes: plan.Nodes, PageTime: plan.PageTime,
		SessionCookie: fleet.SessionCookie, AssetPrefix: fleet.AssetPrefix, CrawlerRange: fleet.CrawlerRange}}
	s.Flags = []string{"--challenge-bits", smallPuzzle, "--secret-file", secretFile}
	for _, c := range l.contenders {
		if !l.matrix.plays(plan, !c.Peer) {
			continue
		}
		if c.Peer {
			add(c.Name, l.front(c, s))
			continue
		}
		if slices.Contains(l.matrix.defences, byShield) {
			add(c.Name, l.front(c, shielded(s)))
		}
		if slices.Contains(l.matrix.defences, byQueue) {
			queued := s
			queued.Flags = slices.Concat(s.Flags, []string{"--upstream-concurrency", "auto", "--challenge", "auto"})
			add(c.Name+", no shield", l.front(c, queued))
		}
	}
	// A bare origin fares the same under every fleet.
	if slices.Contains(l.proxies, bare) && l.matrix.plays(plan, false) && plan.Nodes == 1 && plan.Fleet.Number == l.matrix.fleets[0].Number {
		add(bare, nil)
	}
	return drills
}

func (l *lab) fleets(ctx context.Context) error {
	secretFile := filepath.Join(l.dir, "secret")
	if err := os.WriteFile(secretFile, []byte(rand.Text()+rand.Text()), 0o600); err != nil {
		return err
	}
	var drills []*fleetDrill
	for _, plan := range l.matrix.plans() {
		drills = append(drills, l.fleetDrills(plan, secretFile)...)
	}
	columns := []string{"Page", "Workers", "Nodes", "Fleet", "Start", "Proxy"}
	for class := range fleet.Classes {
		columns = append(columns, class.String())
	}
	t := newTable(l.out, "Fleets", "Page views served within 2 s plus twice the page's time, from the flood's start, and in brackets how many were tried.",
		append(columns, "Challenged: members, returning, crawler", "Challenged: newcomers", "Origin busy", "Last late member",
			"Visitors' misses", "Fleet's views: tried, solved, served", "Peak memory", "Generator's lag")...)
	return l.onAllCores(func() error {
		go l.playSideBySide(ctx, drills)
		var failures []error
		for _, d := range drills {
			<-d.done
			if d.err != nil {
				failures = append(failures, fmt.Errorf("fleet %s, %s, %v, %d nodes, %s: %w", d.plan.Fleet.Number, d.plan.Start, d.plan.PageTime, d.plan.Nodes, d.name, d.err))
				continue
			}
			t.row(d.cells()...)
		}
		sumFleets(l.out, drills)
		return errors.Join(failures...)
	})
}

// playSideBySide starts each drill as soon as the generator has room for its fleet.
func (l *lab) playSideBySide(ctx context.Context, drills []*fleetDrill) {
	room, freed := mostRequests, make(chan int, len(drills))
	for _, d := range drills {
		need := min(mostRequests, max(int(d.plan.Requests()), mostRequests/l.matrix.sideBySide))
		for room < need {
			room += <-freed
		}
		if d.err = context.Cause(ctx); d.err != nil {
			close(d.done)
			continue
		}
		room -= need
		go func() {
			d.result, d.err = fleet.Run(ctx, d.front, d.plan)
			freed <- need
			close(d.done)
		}()
		// Proxies that start together would hold up the drills that are under way.
		time.Sleep(100 * time.Millisecond)
	}
}

func (d *fleetDrill) cells() []string {
	p, r := d.plan, d.result
	cells := []string{p.PageTime.String(), strconv.Itoa(p.Workers), strconv.Itoa(p.Nodes), p.Fleet.String(), string(p.Start), d.name}
	var misses []map[string]int
	for _, tally := range r.Visitors {
		cells = append(cells, fmt.Sprintf("%s (%s)", percent(tally.Served, tally.Views), count(tally.Views)))
		misses = append(misses, tally.Misses)
	}
	lastLate := "-"
	if members := r.Visitors[fleet.Members]; members.Served < members.Views {
		lastLate = fmt.Sprintf("%.1f s", r.LastLate.Seconds())
	}
	return append(cells, challenged(r.Visitors[fleet.Members], r.Visitors[fleet.Returning], r.Visitors[fleet.Crawler]),
		challenged(r.Visitors[fleet.Newcomers], r.Visitors[fleet.Scriptless]), fmt.Sprintf("%.0f%%", math.Floor(100*r.Busy)), lastLate,
		counts(misses...), fleetViews(r.Fleet), mebibytes(r.PeakMemory), milliseconds(float64(r.Lag)))
}

func fleetViews(t fleet.Tally) string {
	return fmt.Sprintf("%s / %s / %s", count(t.Views), count(t.Solved), count(t.Served))
}

// challenged rounds up, so that a target is never met by rounding.
func challenged(tallies ...fleet.Tally) string {
	var part, whole int
	for _, t := range tallies {
		part, whole = part+t.Challenged, whole+t.Views
	}
	return fmt.Sprintf("%.1f%%", math.Ceil(float64(1000*part)/float64(max(1, whole)))/10)
}
