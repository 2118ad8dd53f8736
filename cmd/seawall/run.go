package main

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"seawall/cmd/internal/eventlog"
	"seawall/configs"
)

// pollInterval is the time between looks at the files that the settings name.
const pollInterval = 250 * time.Millisecond

// run serves until a signal ends it.
func run(loader *configs.Loader) error {
	stop := make(chan os.Signal, 2)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	// A log reader that goes away must not take the site with it.
	signal.Ignore(syscall.SIGPIPE)

	log := eventlog.Start(os.Stderr, time.Now)
	n := &node{log: log}
	if err := loader.Load(n.start); err != nil {
		n.close()
		log.Close("")
		return err
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			n.followFiles(loader)
		case <-reload:
			_ = n.reload(loader) // it is logged, and nobody waits for an answer
		case <-stop:
			summary := n.drain(stop)
			n.close()
			log.Close("stopped", summary...)
			return nil
		}
	}
}

// reload reads the policy file again, and every file that it names.
func (n *node) reload(loader *configs.Loader) error {
	if err := loader.Load(n.apply); err != nil {
		n.log.Lifecycle.Error("reload failed; the old policy stays", "error", err)
		return err
	}
	if keys := n.config.NeedsRestart(n.started); len(keys) > 0 {
		n.log.Lifecycle.Warn("some changes need a restart", "settings", strings.Join(keys, ","))
	}
	n.log.Lifecycle.Info("reloaded", "routes", len(n.config.Policy.Routes), "limits", len(n.config.Policy.Limits))
	return nil
}

func (n *node) followFiles(loader *configs.Loader) {
	changed, err := loader.Poll(n.apply)
	for _, path := range changed {
		n.log.Lifecycle.Info("file read again", "file", path)
	}
	if err != nil {
		n.log.Lifecycle.Warn("a changed file cannot be used; its old content stays", "error", err)
	}
}

// drain lets open requests finish, until the timeout or another signal. It returns the details of the last event.
func (n *node) drain(stop <-chan os.Signal) []any {
	ctx, cancel := context.WithTimeout(context.Background(), n.config.DrainTimeout)
	defer cancel()
	go func() {
		select {
		case <-stop:
			cancel()
		case <-ctx.Done():
		}
	}()
	census := n.edge.Census()
	n.log.Lifecycle.Info("draining; a second signal cuts it short", "requests", census.Serving)
	cut := n.edge.Shutdown(ctx)
	n.edge = nil
	summary := append([]any{"cut", cut}, tally("refused", census.Refused)...)
	if wouldRefuse := tally("would_refuse", census.WouldRefuse); n.config.Policy.DryRun || len(wouldRefuse) > 1 {
		summary = append(summary, wouldRefuse...)
	}
	return summary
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
