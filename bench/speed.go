package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
)

// runner is one contender in one row, with a value for each round.
type runner struct {
	proxy.Contender
	server                  server
	perCPUSecond, perSecond []float64
	p99                     []time.Duration
	// watch, if set, is called as a round begins, and returns what to call at its end.
	watch func() func()
}

func (l *lab) speed(ctx context.Context) error {
	if len(l.contenders) == 0 {
		return nil
	}
	// Held back until the end, so that the lines of progress do not split it.
	var text strings.Builder
	defer fmt.Fprint(l.out, &text)
	t := newTable(&text, "Speed",
		fmt.Sprintf("Medians of %d interleaved rounds of %v. The ratio is of requests per CPU-second, round by round, with its quartiles.", l.rounds, l.duration),
		"Work", "Proxy", "Requests per CPU-second", "Ratio", "Requests per second", "p99", "Memory")
	var failures []error
	for _, r := range l.rows {
		if err := l.speedRow(ctx, t, r); err != nil && ctx.Err() == nil {
			failures = append(failures, fmt.Errorf("row %s: %w", r.name, err))
		}
	}
	if l.chart != "" {
		var drawing bytes.Buffer
		drawChart(&drawing, l.bars)
		failures = append(failures, os.WriteFile(l.chart, drawing.Bytes(), 0o644))
	}
	return errors.Join(failures...)
}

func (l *lab) speedRow(ctx context.Context, t table, r row) (err error) {
	settings := r.settings()
	if r.allCores {
		defer func() { err = errors.Join(err, l.partCores()) }()
		if settings.Cores, err = l.shareCores(); err != nil {
			return err
		}
	}
	origin, err := l.startOrigin(ctx)
	if err != nil {
		return err
	}
	defer origin.stop()
	var runners []*runner
	for _, c := range l.contenders {
		s, err := l.startProxy(ctx, c, origin.port, settings)
		if err != nil {
			return err
		}
		defer s.stop()
		if r.refused {
			_ = s.expect(ctx, http.StatusTooManyRequests) // nginx admits one more than its burst
		}
		runners = append(runners, &runner{Contender: c, server: s})
	}
	if r.halfLoad {
		if r.work.Rate, err = l.capacity(ctx, r, runners); err != nil {
			return err
		}
		r.work.Rate /= 2
	}
	if err := l.race(ctx, r, runners); err != nil {
		return err
	}
	base := baseline(runners)
	if ratios := stats.Ratios(runners[0].perCPUSecond, base.perCPUSecond); !r.halfLoad && !r.crossCheck {
		l.bars = append(l.bars, bar{r.title, stats.Median(ratios), stats.Quantile(ratios, 0.25), stats.Quantile(ratios, 0.75)})
	}
	for _, each := range runners {
		memory, err := each.server.Memory()
		if err != nil {
			return err
		}
		t.row(r.title, each.Name, count(stats.Median(each.perCPUSecond)), ratio(each, base),
			count(stats.Median(each.perSecond)), milliseconds(stats.Median(each.p99)), mebibytes(memory.Total))
	}
	return nil
}

// capacity is the most requests a second that a peer answers, or without peers any runner.
func (l *lab) capacity(ctx context.Context, r row, runners []*runner) (most float64, err error) {
	anyPeer := slices.ContainsFunc(runners, func(r *runner) bool { return r.Peer })
	for _, each := range runners {
		if trial := (runner{server: each.server}); each.Peer || !anyPeer {
			if err := l.round(ctx, r, &trial, 2*time.Second); err != nil {
				return 0, err
			}
			most = max(most, trial.perSecond[0])
		}
	}
	return most, nil
}

// race has the runners take turns, in an order that rotates.
func (l *lab) race(ctx context.Context, r row, runners []*runner) error {
	for _, each := range runners {
		// A round that does not count, to fill pools and caches.
		if err := l.round(ctx, r, &runner{server: each.server}, time.Second); err != nil {
			return fmt.Errorf("%s: %w", each.Name, err)
		}
	}
	rounds := l.rounds
	if r.crossCheck {
		rounds = 1
	}
	for round := range rounds {
		for turn := range runners {
			next := runners[(round+turn)%len(runners)]
			if err := l.checkedRound(ctx, r, next); err != nil {
				return fmt.Errorf("%s, round %d: %w", next.Name, round+1, err)
			}
		}
		fmt.Fprintf(l.progress, "%s %d/%d:", r.name, round+1, rounds)
		for _, each := range runners {
			fmt.Fprintf(l.progress, "  %s %s", each.Name, count(each.perCPUSecond[round]))
		}
		fmt.Fprintln(l.progress)
	}
	return nil
}

// checkedRound makes sure that a cache answers from the same fetch after the round as before it.
func (l *lab) checkedRound(ctx context.Context, r row, into *runner) error {
	if !r.cached {
		return l.round(ctx, r, into, l.duration)
	}
	fetch := func() string {
		return load.Ask(ctx, into.server.port, loopback.Client{}, r.work.Path).Fields.Get(proxy.FetchField)
	}
	before := fetch()
	err := l.round(ctx, r, into, l.duration)
	if after := fetch(); err == nil && (before == "" || after != before) {
		err = fmt.Errorf("the replies do not come from the cache: fetch %q, then %q", before, after)
	}
	return err
}

// round loads one contender once, and adds the figures to its own.
func (l *lab) round(ctx context.Context, r row, into *runner, d time.Duration) error {
	tool := r.tool
	if tool == nil {
		tool = load.Wrk
	}
	if r.slowStart {
		d *= 3
	}
	before, err := into.server.CPU()
	if err != nil {
		return err
	}
	if into.watch != nil {
		defer into.watch()()
	}
	report, loadErr := tool(ctx, into.server.port, r.work, d, l.dir)
	after, err := into.server.CPU()
	if err := errors.Join(loadErr, err); err != nil {
		return err
	}
	if err := r.checkStatuses(report); err != nil {
		return err
	}
	if r.refused {
		// wrk does not tell one refusal from another. A second try allows for a token that just came due.
		if into.server.expect(ctx, http.StatusTooManyRequests) != nil {
			if err := into.server.expect(ctx, http.StatusTooManyRequests); err != nil {
				return err
			}
		}
	}
	into.perCPUSecond = append(into.perCPUSecond, float64(report.Requests)/(after-before).Seconds())
	into.perSecond = append(into.perSecond, report.PerSecond)
	into.p99 = append(into.p99, report.P99)
	return nil
}

func (r row) checkStatuses(report load.Report) error {
	// What a limit of one a minute may admit in the longest round, with its burst.
	const admissible = 3
	switch passed := report.Requests - report.Refused; {
	case r.refused && passed > admissible:
		return fmt.Errorf("%d of %d requests passed a spent limit", passed, report.Requests)
	case !r.refused && report.Refused > 0:
		return fmt.Errorf("%d of %d requests got a status of 400 or more", report.Refused, report.Requests)
	}
	return nil
}

// baseline is the peer with the better median, or without peers the first build of Seawall.
func baseline(runners []*runner) *runner {
	best := runners[0]
	for _, r := range runners {
		if r.Peer && (!best.Peer || stats.Median(r.perCPUSecond) > stats.Median(best.perCPUSecond)) {
			best = r
		}
	}
	return best
}

func ratio(r, base *runner) string {
	if r == base {
		return "1"
	}
	ratios := stats.Ratios(r.perCPUSecond, base.perCPUSecond)
	if len(ratios) == 1 {
		return fmt.Sprintf("%.2f", ratios[0])
	}
	return fmt.Sprintf("%.2f (%.2f to %.2f)", stats.Median(ratios), stats.Quantile(ratios, 0.25), stats.Quantile(ratios, 0.75))
}
