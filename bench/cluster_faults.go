package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"seawall/bench/internal/load"
	"seawall/bench/internal/stats"
	"seawall/bench/internal/store"
)

// phase is the length of the calm before a fault, of the fault, and of the time after it.
const phase = 2 * time.Second

// fault is one way for Redis to fail.
type fault struct {
	name, title string
	prepare     func(*outage, context.Context) error
}

// outage is the set-up of one fault. Nodes reach the server directly, unless prepare changes url.
type outage struct {
	dir    string
	redis  *store.Redis
	url    string
	closes []func()
	// inject returns as soon as Redis is whole again.
	inject func() error
}

func faults() []fault {
	command := func(args ...any) func(*outage, context.Context) error {
		return func(o *outage, ctx context.Context) error {
			o.inject = func() error { return o.redis.Do(ctx, args...) }
			return nil
		}
	}
	return []fault{
		{"none", "None, as a control", command("PING")},
		{"kill", "Killed, and back empty", func(o *outage, ctx context.Context) error {
			o.inject = func() error { return o.redis.KillFor(ctx, phase) }
			return nil
		}},
		{"freeze", "Frozen", func(o *outage, ctx context.Context) error {
			o.inject = func() error { return o.redis.FreezeFor(ctx, phase) }
			return nil
		}},
		{"empty", "Emptied", command("FLUSHALL")},
		{"scripts", "Scripts flushed", command("SCRIPT", "FLUSH")},
		{"lose", "One reply in 20 lost", (*outage).loseReplies},
		{"failover", "Killed, and failed over", (*outage).failOver},
	}
}

func (o *outage) loseReplies(ctx context.Context) error {
	relay, err := o.redis.StartRelay(ctx)
	if err != nil {
		return err
	}
	o.url, o.closes = relay.URL(), append(o.closes, relay.Close)
	o.inject = func() error {
		relay.Lose(20)
		defer relay.Lose(0)
		if err := load.Sleep(ctx, phase); err != nil || relay.Lost() > 0 {
			return err
		}
		return errors.New("no reply was lost")
	}
	return nil
}

func (o *outage) failOver(ctx context.Context) error {
	replica, err := o.redis.StartReplica(ctx, o.dir)
	if err != nil {
		return err
	}
	o.closes = append(o.closes, replica.Close)
	if _, err := await(ctx, "the replica to catch up", func() bool { return replica.Follows(ctx) }); err != nil {
		return err
	}
	sentinel, err := o.redis.StartSentinel(ctx, o.dir)
	if err != nil {
		return err
	}
	o.url, o.closes = sentinel.SentinelURL(), append(o.closes, sentinel.Close)
	o.inject = func() error {
		if err := o.redis.Kill(); err != nil {
			return err
		}
		_, err := await(ctx, "the failover", func() bool { return sentinel.Names(ctx, replica) })
		return err
	}
	_, err = await(ctx, "Sentinel to find the replica", func() bool { return sentinel.CanFailOver(ctx) })
	return err
}

func (r *rig) redisFaults(ctx context.Context) (err error) {
	t := newTable(r.out, "Cluster: "+r.build.Name+" when Redis fails",
		fmt.Sprintf("Three phases of %v: the calm, the fault and the time after. One client asks at five times a limit of %d a second.", phase, smallLimit),
		"Redis", "Out for", "5xx or no reply", "Honest requests refused", "p50: calm / fault / after", "p99: calm / fault / after",
		"Admitted a second: calm / fault / after", "Served", "Counted", "Shared again after")
	for _, f := range r.faults {
		err = errors.Join(err, named(f.name, r.playFault(ctx, t, f)))
	}
	return err
}

func (r *rig) playFault(ctx context.Context, t table, f fault) error {
	redis, err := store.Start(ctx, r.dir)
	if err != nil {
		return err
	}
	o := outage{dir: r.dir, redis: redis, url: redis.URL(), closes: []func(){redis.Close}}
	defer func() {
		for _, end := range slices.Backward(o.closes) {
			end()
		}
	}()
	if err := f.prepare(&o, ctx); err != nil {
		return err
	}
	all, err := r.startNodes(ctx, o.url)
	if err != nil {
		return err
	}
	defer all.stop()

	// Connections open, and the small limit's first window passes, before the calm begins.
	const warmUp, length = time.Second, time.Second + 3*phase
	client := r.newClient()
	honest, hangUp := stream{limit: "tally", requests: 1000 * int(length/time.Second), over: length}.calls(all, client)
	defer hangUp()
	greedy, hangUp := stream{limit: "small", requests: 5 * smallLimit * int(length/time.Second), over: length}.calls(all, r.newClient())
	defer hangUp()
	played := make(chan error)
	go func() { played <- playTogether(ctx, time.Now(), honest, greedy) }()
	out, back, err := r.timeOutage(ctx, warmUp+phase, o.inject, all)
	if err := errors.Join(err, <-played); err != nil {
		return err
	}
	total, err := counted(ctx, all[0], client)
	if err != nil {
		return err
	}
	byPhase := func(calls []load.Call, figure func([]load.Call) string) string {
		during := func(n time.Duration) string {
			return figure(slices.DeleteFunc(slices.Clone(calls), func(c load.Call) bool { return c.Due < warmUp || (c.Due-warmUp)/phase != n }))
		}
		return during(0) + " / " + during(1) + " / " + during(2)
	}
	quantile := func(q float64) func([]load.Call) string {
		return func(calls []load.Call) string { return fmt.Sprintf("%.2f", stats.Quantile(latencies(calls), q)/1e6) }
	}
	t.row(f.title, milliseconds(float64(out)), count(broken(honest, greedy)), count(len(honest)-admitted(honest)-broken(honest)),
		byPhase(honest, quantile(0.5))+" ms", byPhase(honest, quantile(0.99))+" ms",
		byPhase(greedy, func(calls []load.Call) string { return count(float64(admitted(calls)) / phase.Seconds()) }),
		count(admitted(honest)), count(total), milliseconds(float64(back)))
	return nil
}

// timeOutage injects a fault after a delay. It returns how long Redis was out, and how long the nodes then took to share their counts again.
func (r *rig) timeOutage(ctx context.Context, delay time.Duration, inject func() error, all nodes) (out, back time.Duration, err error) {
	if err := load.Sleep(ctx, delay); err != nil {
		return 0, 0, err
	}
	start := time.Now()
	if err := inject(); err != nil {
		return 0, 0, err
	}
	out = time.Since(start)
	back, err = await(ctx, "shared counting to come back", func() bool { return r.sharing(ctx, all) })
	return out, back, err
}
