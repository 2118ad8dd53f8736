package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
)

// stream is one client's evenly spaced requests to some nodes.
type stream struct {
	limit    string
	requests int
	over     time.Duration // 0 is all at once
	skewed   bool          // the first node gets nine in ten
}

// calls returns the stream's schedule, and what closes its connections.
func (s stream) calls(to nodes, client loopback.Client) (calls []load.Call, hangUp func()) {
	var callers []*load.Caller
	for _, n := range to {
		callers = append(callers, load.NewCaller(n.Port, client, 64))
	}
	for i := range s.requests {
		turn := i % len(to)
		if s.skewed && len(to) > 1 {
			turn = 0
			if i%10 == 0 {
				turn = 1 + i/10%(len(to)-1)
			}
		}
		calls = append(calls, load.Call{Due: time.Duration(i) * s.over / time.Duration(s.requests), Caller: callers[turn], Path: "/" + s.limit})
	}
	return calls, func() {
		for _, caller := range callers {
			caller.Close()
		}
	}
}

// playTogether plays schedules from one start, and fills in their outcomes.
func playTogether(ctx context.Context, start time.Time, schedules ...[]load.Call) error {
	var players errgroup.Group
	for _, calls := range schedules {
		players.Go(func() error { return load.Play(ctx, start, calls) })
	}
	return players.Wait()
}

// broken counts the requests that got no reply, or neither a 200 nor a 429.
func broken(schedules ...[]load.Call) int {
	return len(slices.DeleteFunc(slices.Concat(schedules...), func(c load.Call) bool {
		return c.Status == http.StatusOK || c.Status == http.StatusTooManyRequests
	}))
}

func (r *rig) accuracy(ctx context.Context) error {
	lone, err := r.startNode(ctx)
	if err != nil {
		return err
	}
	defer nodes{lone}.stop()
	return r.withCluster(ctx, func(all nodes) error {
		t := newTable(r.out, "Cluster: accuracy of "+r.build.Name, "Three nodes with Redis, and one node without, get the same requests.",
			"Limit", "Load", "Requests", "Took", "One node admits", "Three admit", "Difference", "Neither 200 nor 429")
		const length = 3 * time.Second
		type example struct {
			limit, load string
			stream
		}
		var examples []example
		for _, kind := range []string{"window", "bucket"} {
			examples = append(examples,
				example{"1,000/s, " + kind, "Five-fold, steady", stream{kind, 15_000, length, false}},
				example{"1,000/s, " + kind, "Five-fold, 90% on one node", stream{kind, 15_000, length, true}},
				example{"1,000/s, " + kind, "90% of the limit", stream{kind, 2700, length, false}},
				example{"1,000/day, " + kind, "Burst", stream{"slow_" + kind, 5000, 0, false}})
		}
		for _, e := range append(examples, example{"10/day, strict", "Burst", stream{"strict", 200, 0, false}}) {
			one, three, took, err := r.playBoth(ctx, e.stream, lone, all)
			if err != nil {
				return err
			}
			t.row(e.limit, e.load, count(e.requests), milliseconds(float64(took)), count(admitted(one)), count(admitted(three)),
				fmt.Sprintf("%+.1f%%", 100*float64(admitted(three)-admitted(one))/float64(admitted(one))), count(broken(one, three)))
		}
		return nil
	})
}

// playBoth plays a steady stream on both sides at once, so that their windows fall alike.
// A burst has the generator to itself. The time is the cluster's.
func (r *rig) playBoth(ctx context.Context, s stream, lone node, all nodes) (one, three []load.Call, took time.Duration, err error) {
	one, hangUp := s.calls(nodes{lone}, r.newClient())
	defer hangUp()
	three, hangUp = s.calls(all, r.newClient())
	defer hangUp()
	together := [][]load.Call{one, three}
	if s.over == 0 {
		if err := load.Play(ctx, time.Now(), one); err != nil {
			return nil, nil, 0, err
		}
		together = together[1:]
	}
	start := time.Now()
	err = playTogether(ctx, start, together...)
	return one, three, time.Since(start), err
}
