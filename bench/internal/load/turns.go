package load

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"seawall/bench/internal/loopback"
)

const (
	// turn is shorter than the spells in which a shared machine is slow, so that all servers get their share of those.
	turn = 100 * time.Millisecond
	// handOver lets the last server finish the requests that it has.
	handOver = 5 * time.Millisecond
)

// player is a wrk that runs in the background.
type player struct {
	cmd     *exec.Cmd
	out     strings.Builder
	running time.Duration
}

// WrkInTurns runs a wrk against each server, one at a time and in short turns, until each has had d.
// The reports have no latencies, since a stopped wrk's clock runs on.
func WrkInTurns(ctx context.Context, to []*loopback.Port, work Work, d time.Duration, dir string) (reports []Report, err error) {
	longest := d*time.Duration(2*len(to)) + 10*time.Second
	ctx, cancel := context.WithTimeout(ctx, longest)
	players := make([]player, len(to))
	defer func() {
		cancel()
		for i := range players {
			if players[i].cmd != nil {
				_ = players[i].cmd.Wait() // it has been waited for, or has just been killed
			}
		}
	}()
	for range d / turn {
		for i := range players {
			p, began := &players[i], time.Now()
			if p.cmd == nil {
				err = p.start(ctx, to[i], work, longest, dir)
			} else {
				err = p.cmd.Process.Signal(syscall.SIGCONT)
			}
			if err != nil {
				return nil, err
			}
			err = errors.Join(Sleep(ctx, turn), p.cmd.Process.Signal(syscall.SIGSTOP))
			p.running += time.Since(began)
			if err := errors.Join(err, Sleep(ctx, handOver)); err != nil {
				return nil, err
			}
		}
	}
	for i := range players {
		p, began := &players[i], time.Now()
		stopErr := errors.Join(p.cmd.Process.Signal(syscall.SIGCONT), Sleep(ctx, handOver), p.interrupt())
		report, err := parseWrk(p.out.String())
		if err := cmp.Or(stopErr, err); err != nil {
			return nil, withOutput("wrk", err, p.out.String())
		}
		report.PerSecond, report.P99 = float64(report.Requests)/(p.running+time.Since(began)).Seconds(), 0
		reports = append(reports, report)
	}
	return reports, nil
}

// InTurns is WrkInTurns for a tool of this package's own, which can run for any time.
func InTurns(ctx context.Context, tool Tool, to []*loopback.Port, work Work, d time.Duration) ([]Report, error) {
	reports, running := make([]Report, len(to)), make([]time.Duration, len(to))
	for range d / turn {
		for i, port := range to {
			began := time.Now()
			part, err := tool(ctx, port, work, turn, "")
			reports[i].Requests, running[i] = reports[i].Requests+part.Requests, running[i]+time.Since(began)
			reports[i].PerSecond = float64(reports[i].Requests) / running[i].Seconds()
			if err := cmp.Or(err, Sleep(ctx, handOver)); err != nil {
				return nil, err
			}
		}
	}
	return reports, nil
}

func (p *player) start(ctx context.Context, to *loopback.Port, work Work, longest time.Duration, dir string) error {
	args, err := wrkArgs(to, work, longest, dir)
	if err != nil {
		return err
	}
	p.cmd = command(ctx, "wrk", args)
	p.cmd.Stdout, p.cmd.Stderr = &p.out, &p.out
	return p.cmd.Start()
}

// interrupt has wrk write its report, and end.
func (p *player) interrupt() error {
	return errors.Join(p.cmd.Process.Signal(os.Interrupt), p.cmd.Wait())
}
