package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"seawall/bench/internal/fleet"
)

// family names the fleets that share their aims.
func family(f fleet.Fleet) string {
	if f.Number < "7" {
		return "1 to 6"
	}
	return f.Number
}

// aim is the share of a class's views that should be served.
func aim(f fleet.Fleet, class fleet.Class) float64 {
	isPlain := f.Number < "7"
	switch {
	case class == fleet.Members, isPlain && (class == fleet.Returning || class == fleet.Crawler):
		return 0.99
	case isPlain, class != fleet.Newcomers && class != fleet.Scriptless:
		return 0.95
	case f.Number != "8" && class == fleet.Newcomers:
		return 0.5
	}
	return 0
}

// shortfall names the drill and the class that is furthest below its aim; it is empty if none is.
func (d *fleetDrill) shortfall() (text string) {
	widest := 0.0
	for class, tally := range d.result.Visitors {
		wanted := aim(d.plan.Fleet, fleet.Class(class))
		if fleet.Class(class) == fleet.Returning && d.plan.Start == fleet.Before {
			wanted = aim(d.plan.Fleet, fleet.Newcomers)
		}
		if gap := wanted - float64(tally.Served)/float64(tally.Views); gap > widest {
			widest = gap
			text = fmt.Sprintf("%s %s: %s %s", d.plan.Fleet.Number, d.plan.Start, strings.ToLower(fleet.Class(class).String()), percent(tally.Served, tally.Views))
		}
	}
	return text
}

// sumFleets prints the table that is short enough for the manual.
func sumFleets(out io.Writer, drills []*fleetDrill) {
	var names []string
	rows := map[string][]*fleetDrill{}
	for _, d := range drills {
		name := fmt.Sprintf("%v | %d | %s | %s", d.plan.PageTime, d.plan.Nodes, family(d.plan.Fleet), d.name)
		if d.err != nil {
			continue
		}
		if rows[name] == nil {
			names = append(names, name)
		}
		rows[name] = append(rows[name], d)
	}
	columns := []string{"Page", "Nodes", "Fleets", "Proxy"}
	for class := range fleet.Classes {
		columns = append(columns, class.String())
	}
	t := newTable(out, "Fleets in sum", "", append(columns, "Least busy", "Drills won", "Lost, with the class that is furthest from its aim")...)
	for _, name := range names {
		t.row(slices.Concat([]string{name}, sumCells(rows[name]))...)
	}
}

func sumCells(drills []*fleetDrill) (cells []string) {
	var served, views [fleet.Classes]int
	var lost []string
	busy := 1.0
	for _, d := range drills {
		for class, tally := range d.result.Visitors {
			served[class] += tally.Served
			views[class] += tally.Views
		}
		busy = min(busy, d.result.Busy)
		if shortfall := d.shortfall(); shortfall != "" {
			lost = append(lost, shortfall)
		}
	}
	for class := range fleet.Classes {
		cells = append(cells, percent(served[class], views[class]))
	}
	return append(cells, fmt.Sprintf("%.0f%%", math.Floor(100*busy)), fmt.Sprintf("%d of %d", len(drills)-len(lost), len(drills)), cmp.Or(strings.Join(lost, "; "), "-"))
}
