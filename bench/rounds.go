package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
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

// playRounds has the runners take turns, in an order that rotates.
func (l *lab) playRounds(ctx context.Context, r row, runners []*runner) error {
	for _, each := range runners {
		// A round that does not count, to fill pools and caches.
		if err := l.round(ctx, r, time.Second, &runner{Contender: each.Contender, server: each.server}); err != nil {
			return err
		}
	}
	rounds := l.rounds
	if r.crossCheck {
		rounds = 1
	}
	for round := range rounds {
		order, together := slices.Concat(runners[round%len(runners):], runners[:round%len(runners)]), 1
		if r.inShortTurns() {
			together = len(order)
		}
		for group := range slices.Chunk(order, together) {
			if err := l.round(ctx, r, l.duration, group...); err != nil {
				return fmt.Errorf("round %d: %w", round+1, err)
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

// timeReplies measures latencies in up to three whole rounds, since short turns give none.
func (l *lab) timeReplies(ctx context.Context, r row, runners []*runner) error {
	for round := 0; r.inShortTurns() && round < min(3, l.rounds); round++ {
		for _, each := range runners {
			alone := runner{Contender: each.Contender, server: each.server}
			if err := l.round(ctx, r, l.duration, &alone); err != nil {
				return err
			}
			each.p99 = append(each.p99, alone.p99...)
		}
	}
	return nil
}

// round loads each of the runners for d, and adds the figures to their own. Several take short turns.
func (l *lab) round(ctx context.Context, r row, d time.Duration, runners ...*runner) (err error) {
	if r.slowStart {
		d *= 3
	}
	var ports []*loopback.Port
	var ends []func(load.Report) error
	for _, each := range runners {
		ports, ends = append(ports, each.server.Port), append(ends, each.begin(ctx, r))
	}
	reports := make([]load.Report, 1)
	switch {
	case len(runners) > 1 && r.ownTool:
		reports, err = load.InTurns(ctx, r.tool, ports, r.work, d)
	case len(runners) > 1:
		reports, err = load.WrkInTurns(ctx, ports, r.work, d, l.dir)
	case r.tool != nil:
		reports[0], err = r.tool(ctx, ports[0], r.work, d, l.dir)
	default:
		reports[0], err = load.Wrk(ctx, ports[0], r.work, d, l.dir)
	}
	if err != nil {
		return err
	}
	for i, end := range ends {
		if err := end(reports[i]); err != nil {
			return fmt.Errorf("%s: %w", runners[i].Name, err)
		}
	}
	return nil
}

// begin returns what checks a round's report and keeps its figures.
func (each *runner) begin(ctx context.Context, r row) (end func(load.Report) error) {
	fetch := func() string {
		if !r.cached {
			return ""
		}
		return load.Ask(ctx, each.server.Port, loopback.Client{}, r.work.Path).Fields.Get(proxy.FetchField)
	}
	fetched, unwatch := fetch(), func() {}
	if each.watch != nil {
		unwatch = each.watch()
	}
	before, beforeErr := each.server.CPU()
	return func(report load.Report) error {
		after, err := each.server.CPU()
		unwatch()
		if now := fetch(); now != fetched || r.cached && now == "" {
			return fmt.Errorf("the replies do not come from the cache: fetch %q, then %q", fetched, now)
		}
		// wrk does not tell one refusal from another. A second try allows for a token that just came due.
		if r.refused && each.server.expect(ctx, http.StatusTooManyRequests) != nil {
			err = errors.Join(err, each.server.expect(ctx, http.StatusTooManyRequests))
		}
		if r.work.GRPC {
			err = errors.Join(err, callGRPC(ctx, each.server.Port)) // h2load does not look at a call's status
		}
		each.perCPUSecond = append(each.perCPUSecond, float64(report.Requests)/(after-before).Seconds())
		each.perSecond = append(each.perSecond, report.PerSecond)
		if report.P99 > 0 {
			each.p99 = append(each.p99, report.P99)
		}
		return errors.Join(beforeErr, err, r.checkStatuses(report))
	}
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
