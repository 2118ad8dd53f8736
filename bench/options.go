package main

import (
	"cmp"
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
	floods      []flood
	faults      []fault
	attacks     []numberedAttack
	seats       []string // values of --upstream-concurrency
	saas        string   // the sample policy's path
	newNginx    string   // the path of one that has the post-quantum key exchange, if set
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
	listFlag(flags, &o.sections, "only", "sections (a soak only if it is named)", sections(), func(s section) string { return s.name })
	o.sections = slices.DeleteFunc(sections(), func(s section) bool { return strings.HasSuffix(s.name, "soak") })
	listFlag(flags, &o.rows, "rows", "speed rows", rows(), func(r row) string { return r.name })
	listFlag(flags, &o.comparisons, "costs", "rows of costs", comparisons(), func(c comparison) string { return c.name })
	listFlag(flags, &o.floods, "floods", "loads beside a bystander", floods(), func(f flood) string { return f.name })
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
	flags.DurationVar(&o.soakDuration, "soak-duration", 30*time.Minute, "of each soak, without its rests")
	flags.StringVar(&o.saas, "saas", "configs/saas.yaml", "the sample policy's `FILE`")
	flags.StringVar(&o.newNginx, "new-nginx", "", "the `FILE` of an nginx with OpenSSL 3.5 or later, as the peer for post-quantum handshakes")
	flags.StringVar(&o.chart, "chart", "", "draw the speed table as SVG in `FILE`")
	flags.StringVar(&o.write, "write", "", "put each table between its markers, <!-- bench: TITLE --> and <!-- /bench -->, in the pages under `DIR`; a table there keeps its choice of columns, which may be PROXY: COLUMN, and the rows that were not measured")
	flags.StringVar(&o.from, "from", "", "with -write: measure nothing, and take the tables from `FILE`, the saved output of earlier runs")
	flags.Float64Var(&o.scale, "scale", 1, "share of the full size at which bystanders, memory, shield-memory, keys, stream, drills, honest and calm run")
	o.matrix.define(flags)

	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		flags.SetOutput(usage)
		flags.Usage()
	}
	if err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected %q: bench takes only flags, which -h lists", flags.Arg(0))
	}
	flags.Visit(func(f *flag.Flag) {
		o.matrix.crossed = o.matrix.crossed || slices.Contains([]string{"starts", "page-times", "nodes"}, f.Name)
	})
	if len(o.binaries) == 0 {
		o.binaries = []string{"seawall=bin/seawall"}
	}
	o.extra, o.wrapper = strings.Fields(*extra), strings.Fields(*wrapper)
	return o, o.check()
}

func (o options) check() error {
	const longest = 30 * time.Minute
	if o.from != "" && o.write == "" {
		return errors.New("-from needs -write DIR")
	}
	if o.duration%time.Second != 0 {
		return fmt.Errorf("-duration %v: want whole seconds", o.duration)
	}
	return cmp.Or(
		within("rounds", o.rounds, 1, 1000),
		within("duration", o.duration, time.Second, time.Minute),
		within("drill-duration", o.drillDuration, time.Second, longest),
		within("overload-duration", o.overloadDuration, time.Second, longest),
		within("patient-warm-up", o.patientWarmUp, time.Second, longest),
		within("scale", o.scale, 0.01, 1),
		within("workers", o.matrix.workers, 0, 32),
		within("side-by-side", o.matrix.sideBySide, 1, 100),
		within("fleet-duration", o.matrix.duration, 0, longest),
		within("fleet-warm-up", o.matrix.warmUp, 0, longest),
	)
}

func within[T cmp.Ordered](flagName string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("-%s %v: want %v to %v", flagName, value, least, most)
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
