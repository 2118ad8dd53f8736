package main

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"seawall/cmd/internal/eventlog"
	"seawall/cmd/internal/handover"
	"seawall/configs"
)

// run serves until a signal ends it, or a successor takes over.
func run(loader *configs.Loader) error {
	stop, reload, upgrade := make(chan os.Signal, 2), make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(reload, syscall.SIGHUP)
	signal.Notify(upgrade, syscall.SIGUSR2)
	// A log reader that goes away must not take the site with it.
	signal.Ignore(syscall.SIGPIPE)

	inherited, err := handover.Inherit()
	if err != nil {
		return failed(err)
	}
	program, err := handover.OwnPath()
	if err != nil {
		program = os.Args[0] // without /proc, the best guess
	}
	n := newNode(eventlog.Start(os.Stderr, time.Now), inherited)
	err = loader.Load(n.start)
	// For a successor it is the predecessor who tells systemd, which listens to the main process only.
	if err == nil && !inherited.IsAwaited() {
		n.systemd.Ready(os.Getpid())
	}
	inherited.Answer(err)
	if err != nil {
		n.close()
		n.log.Close("")
		return err
	}
	guarding, stopGuarding := context.WithCancel(context.Background())
	defer stopGuarding()
	go n.guardMemory(guarding)
	go n.returnMemory(guarding)
	go n.paceCollector(guarding)
	polls, saves := time.Tick(pollInterval), time.Tick(saveEvery)
	for {
		select {
		case <-saves:
			n.saveLearned()
		case <-polls:
			n.followFiles(loader)
		case <-reload:
			_ = n.reload(loader.Load) // it is logged, and nobody waits for an answer
		case outcome := <-n.reloads:
			outcome <- n.reload(loader.Load)
		case <-upgrade:
			if successor, ok := n.upgrade(program); ok {
				passOn(successor.PID, stop, reload)
				return n.drainBeside(successor, stop)
			}
		case <-stop:
			n.systemd.Stopping()
			n.saveLearned()
			n.finish(context.Background(), stop, true)
			return nil
		}
	}
}

// finish lets open requests end, until the timeout or another signal, and logs the last event.
// With a successor on the ports the node is not leaving, so its balancer is told nothing.
func (n *node) finish(ctx context.Context, stop <-chan os.Signal, isLeaving bool) {
	hurried, hurry := context.WithCancel(ctx)
	defer hurry()
	go func() {
		select {
		case <-stop:
			hurry()
		case <-hurried.Done():
		}
	}()
	n.mu.Lock()
	n.draining = true
	n.publish()
	n.mu.Unlock()
	if isLeaving {
		n.awaitBalancer(hurried)
	}
	ctx, cancel := context.WithTimeout(hurried, n.config.DrainTimeout)
	defer cancel()
	n.log.Lifecycle.Info("draining; a second signal cuts it short", "requests", n.edge.Census().Serving)
	cut := n.stopServing(ctx)
	census := n.edge.Census()
	summary := append([]any{"cut", cut}, tally("refused", census.Refused)...)
	if wouldRefuse := tally("would_refuse", census.WouldRefuse); n.state.Load().InForce.DryRun || len(wouldRefuse) > 1 {
		summary = append(summary, wouldRefuse...)
	}
	n.close()
	n.log.Close("stopped", summary...)
}

// awaitBalancer fails the ready check and serves on, for as long as a balancer needs to notice.
func (n *node) awaitBalancer(ctx context.Context) {
	n.proxy.SetReady(false)
	if delay := n.config.DrainDelay; delay > 0 {
		n.log.Lifecycle.Info(fmt.Sprint("no longer ready; the ports close in ", delay))
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
}

// tally gives a total, and then its parts by reason.
func tally(name string, byReason map[string]uint64) []any {
	var total uint64
	var parts []any
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		if count := byReason[reason]; count > 0 {
			total += count
			parts = append(parts, slog.Uint64(name+"."+reason, count))
		}
	}
	return append([]any{slog.Uint64(name, total)}, parts...)
}
