package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"seawall/bench/drill"
)

// bare stands in the list of proxies for none at all. Only the drills use it.
const bare = "none"

type options struct {
	sections    []section
	rows        []row
	comparisons []comparison
	trials      []trial
	faults      []fault
	attacks     []numberedAttack
	seats       []string // values of --upstream-concurrency
	saas        string   // the sample policy's path
	chart       string   // where to draw the speed table, if set
	write, from string   // the manual's folder, and a saved run to take the tables from
	proxies     []string
	binaries    []string // each [NAME=]PATH
	extra       []string // flags for Seawall
	wrapper     []string // a prefix for every proxy's command

	rounds                          int
	duration, drillDuration         time.Duration
	overloadDuration, patientWarmUp time.Duration
	soakDuration                    time.Duration
	scale                           float64

	matrix matrix
}

type numberedAttack struct {
	number string
	drill.Attack
}

func parseOptions(args []string, usage io.Writer) (options, error) {
	var o options
	var attacks []numberedAttack
	for i, attack := range drill.Attacks() {
		attacks = append(attacks, numberedAttack{strconv.Itoa(i + 1), attack})
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	listFlag(flags, &o.sections, "only", "sections", sections(), func(s section) string { return s.name })
	o.sections = slices.DeleteFunc(sections(), func(s section) bool { return s.name == "soak" })
	listFlag(flags, &o.rows, "rows", "speed rows", rows(), func(r row) string { return r.name })
	listFlag(flags, &o.comparisons, "costs", "rows of costs", comparisons(), func(c comparison) string { return c.name })
	listFlag(flags, &o.trials, "cluster", "tables of the cluster", trials(), func(t trial) string { return t.name })
	listFlag(flags, &o.faults, "faults", "faults of Redis", faults(), func(f fault) string { return f.name })
	listFlag(flags, &o.seats, "seats", "Seawall's seats in an overload", []string{strconv.Itoa(drill.Workers), "auto"}, func(s string) string { return s })
	listFlag(flags, &o.attacks, "drills", "drills", attacks, func(a numberedAttack) string { return a.number })
	listFlag(flags, &o.proxies, "proxies", "proxies", []string{"seawall", "nginx", "haproxy", bare}, func(s string) string { return s })
	flags.Func("binary", "a build of Seawall, as `[NAME=]PATH`; repeat it to compare builds (default bin/seawall)", func(s string) error {
		o.binaries = append(o.binaries, s)
		return nil
	})
	extra := flags.String("flags", "", "more `FLAGS` for every Seawall, separated by spaces")
	wrapper := flags.String("wrap", "", "a `COMMAND` that sets limits and then becomes the proxy, such as 'prlimit --nofile=1024'")
	flags.IntVar(&o.rounds, "rounds", 11, "interleaved rounds of each row of speed and costs")
	flags.DurationVar(&o.duration, "duration", time.Second, "of a round, in whole seconds")
	flags.DurationVar(&o.drillDuration, "drill-duration", 20*time.Second, "of each attack on connections")
	flags.DurationVar(&o.overloadDuration, "overload-duration", 10*time.Second, "of each attack on the origin's time, and of the calm")
	flags.DurationVar(&o.patientWarmUp, "patient-warm-up", time.Minute, "for which patient bots behave well")
	flags.DurationVar(&o.soakDuration, "soak-duration", 20*time.Minute, "of the soak")
	flags.StringVar(&o.saas, "saas", "configs/saas.yaml", "the sample policy's `FILE`")
	flags.StringVar(&o.chart, "chart", "", "draw the speed table as SVG in `FILE`")
	flags.StringVar(&o.write, "write", "", "put each table between its markers, <!-- bench: TITLE --> and <!-- /bench -->, in the pages under `DIR`; rows that were not measured stay")
	flags.StringVar(&o.from, "from", "", "with -write: measure nothing, and take the tables from `FILE`, the saved output of earlier runs")
	flags.Float64Var(&o.scale, "scale", 1, "share of the full size at which memory, shield-memory, keys, stream, drills and calm run")
	o.matrix.define(flags)

	err := flags.Parse(args)
	if err == nil {
		err = o.matrix.settle(flags)
	}
	switch {
	case errors.Is(err, flag.ErrHelp):
		flags.SetOutput(usage)
		flags.Usage()
	case err != nil:
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected %q: bench takes only flags, which -h lists", flags.Arg(0))
	case o.from != "" && o.write == "":
		err = errors.New("-from needs -write DIR")
	case o.rounds < 1 || o.rounds > 1000:
		err = fmt.Errorf("-rounds %d: want 1 to 1000", o.rounds)
	case o.duration < time.Second || o.duration > time.Minute || o.duration%time.Second != 0:
		err = fmt.Errorf("-duration %v: want whole seconds, from 1s to 60s", o.duration)
	case o.drillDuration < time.Second || o.drillDuration > 30*time.Minute:
		err = fmt.Errorf("-drill-duration %v: want 1s to 30m", o.drillDuration)
	case min(o.overloadDuration, o.patientWarmUp) < time.Second || max(o.overloadDuration, o.patientWarmUp) > 30*time.Minute:
		err = fmt.Errorf("-overload-duration %v, -patient-warm-up %v: want 1s to 30m", o.overloadDuration, o.patientWarmUp)
	case o.scale >= 0.01 && o.scale <= 1:
	default:
		err = fmt.Errorf("-scale %v: want 0.01 to 1", o.scale)
	}
	if len(o.binaries) == 0 {
		o.binaries = []string{"seawall=bin/seawall"}
	}
	o.extra, o.wrapper = strings.Fields(*extra), strings.Fields(*wrapper)
	return o, err
}

// listFlag defines a flag that picks some of all by name. The default is all.
func listFlag[T any](flags *flag.FlagSet, chosen *[]T, flagName, what string, all []T, name func(T) string) {
	*chosen = all
	var names []string
	for _, item := range all {
		names = append(names, name(item))
	}
	known := strings.Join(names, ",")
	flags.Func(flagName, fmt.Sprintf("`LIST` of %s to run, from %s", what, known), func(list string) error {
		*chosen = nil
		for want := range strings.SplitSeq(list, ",") {
			i := slices.Index(names, strings.ToLower(strings.TrimSpace(want)))
			if i < 0 {
				return fmt.Errorf("%q is not among %s", want, known)
			}
			*chosen = append(*chosen, all[i])
		}
		return nil
	})
}

// scaled is the share of a full-size count that this run uses.
func (o options) scaled(full int) int { return int(float64(full) * o.scale) }
