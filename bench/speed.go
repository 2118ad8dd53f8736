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
	"seawall/bench/internal/stats"
)

func (l *lab) speed(ctx context.Context) (err error) {
	if len(l.contenders) == 0 {
		return nil
	}
	// Held back until the end, so that the lines of progress do not split it.
	var text strings.Builder
	defer fmt.Fprint(l.out, &text)
	t := newTable(&text, "Speed",
		fmt.Sprintf("Medians of %d interleaved rounds of %v. The ratio is of requests per CPU-second, round by round, with its quartiles.", l.rounds, l.duration),
		"Work", "Proxy", "Requests per CPU-second", "Ratio", "Requests per second", "p99", "In the kernel", "Memory")
	for _, r := range l.rows {
		if r.allCores {
			err = errors.Join(err, named(r.name, l.onAllCores(func() error { return l.speedRow(ctx, t, r, len(l.cores)) })))
		} else {
			err = errors.Join(err, named(r.name, l.speedRow(ctx, t, r, 1)))
		}
	}
	if l.chart == "" {
		return err
	}
	var drawing bytes.Buffer
	drawChart(&drawing, l.bars)
	return errors.Join(err, os.WriteFile(l.chart, drawing.Bytes(), 0o644))
}

func (l *lab) speedRow(ctx context.Context, t table, r row, cores int) error {
	settings := r.defended()
	settings.Cores = cores
	contenders, err := l.contendersFor(r.work)
	if err != nil || len(contenders) == 0 {
		return err
	}
	origin, stop, err := l.originFor(ctx, r.work)
	if err != nil {
		return err
	}
	defer stop()
	var runners []*runner
	for _, c := range contenders {
		s, err := l.startProxy(ctx, c, origin, settings)
		if err != nil {
			return err
		}
		defer s.Close()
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
	if err := l.playRounds(ctx, r, runners); err != nil {
		return err
	}
	if err := l.timeReplies(ctx, r, runners); err != nil {
		return err
	}
	base := baseline(runners)
	if ratios := stats.Ratios(runners[0].perCPUSecond, base.perCPUSecond); !r.halfLoad && !r.crossCheck && base != runners[0] {
		l.bars = append(l.bars, bar{r.title, stats.Median(ratios), stats.Quantile(ratios, 0.25), stats.Quantile(ratios, 0.75)})
	}
	for _, each := range runners {
		memory, err := each.server.Memory()
		inKernel, kernelErr := each.server.KernelShare()
		if err := errors.Join(err, kernelErr); err != nil {
			return err
		}
		t.row(r.title, each.Name, count(stats.Median(each.perCPUSecond)), ratio(each, base),
			count(stats.Median(each.perSecond)), milliseconds(stats.Median(each.p99)), fmt.Sprintf("%.0f%%", 100*inKernel), mebibytes(memory.Total))
	}
	return nil
}

func (l *lab) originFor(ctx context.Context, work load.Work) (_ *loopback.Port, stop func(), _ error) {
	if work.GRPC {
		return startGRPC()
	}
	origin, err := l.startOrigin(ctx)
	return origin.Port, origin.Close, err
}

// capacity is the most requests a second that a peer answers, or without peers any runner.
func (l *lab) capacity(ctx context.Context, r row, runners []*runner) (most float64, err error) {
	anyPeer := slices.ContainsFunc(runners, func(r *runner) bool { return r.Peer })
	for _, each := range runners {
		if trial := (runner{server: each.server}); each.Peer || !anyPeer {
			if err := l.round(ctx, row{work: r.work}, 2*time.Second, &trial); err != nil {
				return 0, err
			}
			most = max(most, trial.perSecond[0])
		}
	}
	return most, nil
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
