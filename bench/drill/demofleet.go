package drill

import (
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"seawall/bench/internal/fleet"
)

const demoPageTime = 100 * time.Millisecond

// demoFleet copies browsers' headers. It is cut down until it fits the open-file limit.
func demoFleet(duration, warmUp time.Duration, limit int) fleet.Plan {
	plan := fleet.NewPlan(fleet.Fleets()[1], fleet.AtOnce, demoPageTime)
	plan.Duration, plan.WarmUp = duration, warmUp
	for plan.Workers > 1 && fleetDescriptors(plan) > limit {
		plan.Workers--
	}
	return plan
}

// fleetDescriptors counts both ends of each connection, and leaves room for chance.
func fleetDescriptors(plan fleet.Plan) int { return 2*plan.Sockets()*5/4 + spareDescriptors }

// showFleet plays the plan bare and then behind front, and returns a table of what visitors got.
func showFleet(ctx context.Context, out io.Writer, plan fleet.Plan, front Front) (string, error) {
	fmt.Fprintf(out, "A scraper fleet asks a sample site for %.0f pages a second, %d times what it can serve.\n"+
		"It copies browsers' headers, and takes a fresh address for every request.\n"+
		"The site meets it bare, and then behind\n\n    seawall --shield\n\n"+
		"with a policy file that names its session cookie and a search engine's addresses.\n"+
		"Everything stays on this machine's loopback. Ctrl-C stops it.\n\n", plan.Rate(), fleet.Strength)
	unwarned := plan
	unwarned.Start = fleet.Before // a bare origin learns nothing from a warm-up
	fmt.Fprintf(out, "  without Seawall: %v of flood\n", plan.Duration)
	bare, err := fleet.Run(ctx, nil, unwarned)
	if err != nil {
		return "", err
	}
	fmt.Fprintf(out, "  with Seawall:    %v of ordinary traffic, then %v of flood\n", plan.WarmUp, plan.Duration)
	guarded, err := fleet.Run(ctx, front, plan)
	if err != nil {
		return "", err
	}
	var table strings.Builder
	fmt.Fprintf(&table, "\nUnder the fleet, honest visitors who got a page and its assets within %v:\n\n", plan.Patience())
	columns := tabwriter.NewWriter(&table, 0, 0, 3, ' ', 0)
	fmt.Fprintln(columns, "  Visitors\tWithout Seawall\tWith Seawall")
	views := func(t fleet.Tally) string { return served(Tally{Visits: t.Views, Served: t.Served}) }
	for class := range fleet.Classes {
		fmt.Fprintf(columns, "  %v\t%s\t%s\n", class, views(bare.Visitors[class]), views(guarded.Visitors[class]))
	}
	_ = columns.Flush() // into memory
	return table.String(), nil
}
