package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/stats"
)

func (r *rig) changes(ctx context.Context) error {
	const repeats = 9
	return r.withCluster(ctx, func(all nodes) error {
		t := newTable(r.out, "Cluster: live changes of "+r.build.Name,
			fmt.Sprintf("From the call to one node's admin port until all three act on it, %d times.", repeats), "Change", "Median", "Longest")
		for _, change := range []struct {
			title string
			make  func(context.Context, node, int) (acts func(node) bool, err error)
		}{{"Override of a limit", r.override}, {"Ban", r.ban}, {"Rule", r.rule}} {
			var times []time.Duration
			for i := range repeats {
				// Or each change would come just after a sync, which is when the last one was seen.
				if err := load.Sleep(ctx, time.Duration(i)*11*time.Millisecond); err != nil {
					return err
				}
				start := time.Now()
				acts, err := change.make(ctx, all[i%len(all)], i)
				if err != nil {
					return err
				}
				waiting := slices.Clone(all)
				if _, err := await(ctx, "all nodes to act on: "+change.title, func() bool {
					waiting = slices.DeleteFunc(waiting, acts)
					return len(waiting) == 0
				}); err != nil {
					return err
				}
				times = append(times, time.Since(start))
			}
			t.row(change.title, milliseconds(stats.Median(times)), milliseconds(stats.Quantile(times, 1)))
		}
		return nil
	})
}

// override changes a limit. A node has acted on that once a new client's first reply shows the new count, less one.
func (r *rig) override(ctx context.Context, at node, round int) (func(node) bool, error) {
	limit := 100 + round
	_, err := r.callAdmin(ctx, at, http.MethodPut, "/api/limits/live", fmt.Sprintf(`{"rate": "%d/m"}`, limit))
	return func(n node) bool {
		left, _ := remaining(load.Ask(ctx, n.Port, r.newClient(), "/live"), "live")
		return left == limit-1
	}, err
}

// ban bans a client. A node has acted on that once it turns the client away, and still serves another.
func (r *rig) ban(ctx context.Context, at node, _ int) (func(node) bool, error) {
	client := r.newClient()
	_, err := r.callAdmin(ctx, at, http.MethodPost, "/api/bans", fmt.Sprintf(`{"ip": "%s", "duration": "1m"}`, client.Addr()))
	return func(n node) bool {
		status := load.Ask(ctx, n.Port, client, "/").Status
		return (status == 0 || status == http.StatusForbidden) && load.Ask(ctx, n.Port, r.newClient(), "/").Status == http.StatusOK
	}, err
}

// rule denies a path. A node has acted on that once it refuses a request for it.
func (r *rig) rule(ctx context.Context, at node, round int) (func(node) bool, error) {
	path := fmt.Sprint("/ruled/", round)
	_, err := r.callAdmin(ctx, at, http.MethodPost, "/api/rules", fmt.Sprintf(`{"action": "deny", "path": %q, "duration": "1m"}`, path))
	return func(n node) bool { return load.Ask(ctx, n.Port, r.newClient(), path).Status == http.StatusForbidden }, err
}

func (r *rig) upgrades(ctx context.Context) error {
	const repeats, connections = 20, 64
	return r.withCluster(ctx, func(all nodes) error {
		n, spender := all[0], r.newClient()
		if status := load.Ask(ctx, n.Port, spender, "/once_here").Status; status != http.StatusOK {
			return fmt.Errorf("the first request under a limit got status %d", status)
		}
		var times []time.Duration
		report, lost, err := load.WrkWhile(ctx, n.Port, load.Work{Path: "/tally", Connections: connections}, 2*time.Minute, r.dir, func() error {
			for range repeats {
				took, err := r.reloadAndUpgrade(ctx, n)
				if err != nil {
					return err
				}
				times = append(times, took)
			}
			return load.Sleep(ctx, settleCounts)
		})
		if err != nil {
			return err
		}
		total, err := counted(ctx, all[1], loopback.Client{})
		if err != nil {
			return err
		}
		newTable(r.out, "Cluster: upgrades of "+r.build.Name,
			fmt.Sprintf("%d reloads and %d upgrades of one node, in turns, under wrk. Up to %d requests are under way when wrk stops, and are counted but not served.",
				repeats, repeats, connections),
			"Served", "Lost to socket errors", "Status 400 or more", "Counted, as another node sees it", "A spent limit answers", "p99", "An upgrade takes").
			row(count(report.Requests-report.Refused), count(lost), count(report.Refused), count(total),
				count(load.Ask(ctx, n.Port, spender, "/once_here").Status), milliseconds(float64(report.P99)), milliseconds(stats.Median(times)))
		return nil
	})
}

// reloadAndUpgrade returns the time from SIGUSR2 until the old process has ended.
func (r *rig) reloadAndUpgrade(ctx context.Context, n node) (time.Duration, error) {
	const pause = 100 * time.Millisecond
	pid, err := r.pid(ctx, n)
	if err != nil {
		return 0, err
	}
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR2} {
		if err := load.Sleep(ctx, pause); err != nil {
			return 0, err
		}
		if err := n.SignalHeir(pid, signal); err != nil {
			return 0, err
		}
	}
	return await(ctx, "the old process to end", func() bool { return !child.Runs(pid) })
}
