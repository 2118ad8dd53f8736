package drill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"seawall/bench/internal/fleet"
)

const (
	demoDuration = time.Second // of an attack on connections; the fleet has three times as long
	// Time for visitors to come twice, and so to be known when the fleet arrives.
	demoFleetWarmUp = 8 * time.Second
	demoWarmUp      = 500 * time.Millisecond // time for each regular to connect
	demoShare       = 0.25                   // of the full drills, to be gentle on a laptop
)

// Demo plays a scraper fleet and two short attacks on a sample site, each first with the site
// bare and then with it behind executable, a Seawall binary. It writes its progress and
// tables of what honest visitors got to out, and takes under 30 seconds. If ctx
// ends first, it cleans up and returns the cause.
func Demo(ctx context.Context, out io.Writer, executable string) error {
	state, err := os.MkdirTemp("", "seawall-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)
	policy := filepath.Join(state, "policy.yaml")
	err = errors.Join(os.WriteFile(policy, []byte(fleet.Policy), 0o600), os.WriteFile(filepath.Join(state, fleet.RangesFile), []byte(fleet.Ranges), 0o600))
	if err != nil {
		return err
	}
	return demo(ctx, out, demoDuration, demoFleetWarmUp, func(flags []string) Front {
		if slices.Contains(flags, "--shield") {
			flags = append(flags, "--config", policy)
		}
		return demoFront(executable, state, append(flags, "--admin", "off"))
	})
}

// demoFront shares no port and no file with a Seawall that the user may be running.
func demoFront(executable, state string, flags []string) Front {
	return func(listen, origin netip.AddrPort) (*exec.Cmd, error) {
		return exec.Command(executable, append(flags, "--listen", listen.String(), "--upstream", origin.String(), "--shm", "off", "--state-dir", state)...), nil
	}
}

func demo(ctx context.Context, out io.Writer, duration, fleetWarmUp time.Duration, front func(flags []string) Front) error {
	limit, err := openFileLimit()
	if err != nil {
		return err
	}
	fleetTable, err := showFleet(ctx, out, demoFleet(3*duration, fleetWarmUp, limit), front([]string{"--shield"}))
	if err != nil {
		return err
	}
	fmt.Fprint(out, fleetTable)

	all := Attacks()
	share := shareThatFits(all[0], limit)
	flags := fmt.Sprintf("--max-conns %d", int(math.Round(Slots*share)))
	fmt.Fprintf(out, "\nNext come two attacks by slow clients, each first bare and then behind\n\n    seawall %s\n", flags)

	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 3, ' ', 0)
	fmt.Fprintln(columns, "  Attack\tVisitors\tWithout Seawall\tWith Seawall")
	for _, attack := range []Attack{all[0], all[3]} {
		plan := NewPlan(attack.Scaled(share), duration)
		plan.WarmUp = 0 // a bare origin learns nothing from one
		fmt.Fprintf(out, "\n%v\n", plan.Attack)
		bare, err := show(ctx, out, "without Seawall", nil, plan)
		if err != nil {
			return err
		}
		plan.WarmUp = demoWarmUp
		guarded, err := show(ctx, out, "with Seawall", front(strings.Fields(flags)), plan)
		if err != nil {
			return err
		}
		fmt.Fprintf(columns, "  %s\tregulars\t%s\t%s\n", attack.Name, served(bare.Regulars), served(guarded.Regulars))
		fmt.Fprintf(columns, "  \tnewcomers\t%s\t%s\n", served(bare.Newcomers), served(guarded.Newcomers))
	}
	_ = columns.Flush() // into memory
	_, err = fmt.Fprintf(out, "\nUnder slow clients, honest requests that got the right reply within %v:\n\n%s\n"+
		"To protect a site of your own:  seawall --upstream 127.0.0.1:3000 --shield\n", Patience, &table)
	return err
}

// shareThatFits scales the largest attack down to the open-file limit. It stops
// where the regulars alone would fill the slots, and Run then names the limit.
func shareThatFits(largest Attack, limit int) float64 {
	const step, smallest = 0.01, 0.04
	share := demoShare
	for share > smallest+step/2 && NewPlan(largest.Scaled(share), demoDuration).descriptors() > limit {
		share -= step
	}
	return share
}

// served rounds down, so that 100% means every one.
func served(t Tally) string {
	return fmt.Sprintf("%3d%% (%d of %d)", 100*t.Served/max(1, t.Visits), t.Served, t.Visits)
}

// show runs a plan with live progress: one line redrawn on a terminal, and a
// line each second anywhere else.
func show(ctx context.Context, out io.Writer, label string, front Front, plan Plan) (Result, error) {
	line := func(r Result) string {
		const width = 10
		filled := int(width * r.elapsed / plan.Duration)
		return fmt.Sprintf("  %-15s [%-*s] attackers %4d  served %3d  missed %3d", label, width, strings.Repeat("#", filled),
			r.Load.PeakOpen, r.Regulars.Served+r.Newcomers.Served,
			r.Regulars.Visits-r.Regulars.Served+r.Newcomers.Visits-r.Newcomers.Served)
	}
	redraw := ""
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		redraw = "\r\x1b[K"
	}
	var shown time.Duration
	plan.progress = func(r Result) {
		if redraw != "" {
			fmt.Fprint(out, redraw, line(r))
		} else if second := r.elapsed.Truncate(time.Second); second > shown && r.elapsed < plan.Duration {
			shown = second
			fmt.Fprintln(out, line(r))
		}
	}
	result, err := Run(ctx, front, plan)
	fmt.Fprint(out, redraw)
	if err == nil {
		fmt.Fprintln(out, line(result))
	}
	return result, err
}
