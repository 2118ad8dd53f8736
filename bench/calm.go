package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
)

// calmRoute is one kind of request to an origin that is never short of workers.
type calmRoute struct {
	path, title       string
	perSecond         float64
	shortest, longest time.Duration
}

func calmRoutes() []calmRoute {
	const ms = time.Millisecond
	return []calmRoute{
		{"/fast", "Fast, 1 to 3 ms", 300, ms, 3 * ms},
		{"/list", "Medium, 20 to 60 ms", 100, 20 * ms, 60 * ms},
		{"/report", "Slow, 200 to 600 ms", 20, 200 * ms, 600 * ms},
		{"/poll", "Long poll, up to 3 s", 30, 50 * ms, 3000 * ms},
	}
}

// pausingOrigin takes as long as a request's query says, and answers nothing during a pause.
type pausingOrigin struct{ resumes atomic.Pointer[time.Time] }

func (o *pausingOrigin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	work, _ := time.ParseDuration(r.URL.RawQuery) // none without a query
	o.awaitResume(r.Context())
	_ = load.Sleep(r.Context(), work)
	o.awaitResume(r.Context())
	fmt.Fprint(w, proxy.SmallReply)
}

func (o *pausingOrigin) awaitResume(ctx context.Context) {
	if resumes := o.resumes.Load(); resumes != nil {
		_ = load.Sleep(ctx, time.Until(*resumes))
	}
}

func (o *pausingOrigin) pauseAt(after, length time.Duration) *time.Timer {
	return time.AfterFunc(after, func() { o.resumes.Store(new(time.Now().Add(length))) })
}

// calmSchedule has seeded random arrivals. Each goes to both callers, which take turns to be first.
func calmSchedule(length time.Duration, scale float64, callers [2]*load.Caller) []load.Call {
	random, routes, total := rand.New(rand.NewPCG(1, 2)), calmRoutes(), 0.0
	for _, route := range routes {
		total += route.perSecond
	}
	var calls []load.Call
	for due := time.Duration(0); due < length; due += time.Duration(random.ExpFloat64() / (total * scale) * float64(time.Second)) {
		pick, route := random.Float64()*total, routes[0]
		for _, route = range routes {
			pick -= route.perSecond
			if pick < 0 {
				break
			}
		}
		work := route.shortest + time.Duration(random.Int64N(int64(route.longest-route.shortest)))
		path, first := fmt.Sprintf("%s?%dus", route.path, work.Microseconds()), len(calls)/2%2
		calls = append(calls, load.Call{Due: due, Caller: callers[first], Path: path}, load.Call{Due: due, Caller: callers[1-first], Path: path})
	}
	return calls
}

func (l *lab) calm(ctx context.Context) error {
	return errors.Join(l.calmTable(ctx, "Calm", "auto", "--upstream-concurrency", "auto"), l.calmTable(ctx, "Calm under the shield", "--shield", "--shield"))
}

// calmTable compares a Seawall that has the flags with one that has no queue.
func (l *lab) calmTable(ctx context.Context, title, name string, flags ...string) error {
	t := newTable(l.out, title, fmt.Sprintf("No attack for %v, and two pauses of the origin. Each request goes to a Seawall with `%s` and to one without a queue.", l.overloadDuration, name),
		"Route", "Proxy", "Requests", "Not served: off", name, "p99: off", name, "Delay that "+name+" adds: median", "p99", "Most")
	return l.eachBuild(func(build proxy.Contender) error { return l.calmRun(ctx, t, build, flags) })
}

func (l *lab) calmRun(ctx context.Context, t table, build proxy.Contender, flags []string) error {
	var origin pausingOrigin
	port, stop, err := loopback.Serve(&origin)
	if err != nil {
		return err
	}
	defer stop()
	const conns = 1000
	var callers [2]*load.Caller
	for i, flags := range [][]string{{"--upstream-concurrency", "off"}, flags} {
		settings := openLimits(2 * conns)
		settings.Flags = flags
		s, err := l.startProxy(ctx, build, port, settings)
		if err != nil {
			return err
		}
		defer s.Close()
		callers[i] = load.NewCaller(s.Port, loopback.Client{Group: 1}, conns)
		defer callers[i].Close()
	}
	calls := calmSchedule(l.overloadDuration, l.scale, callers)
	defer origin.pauseAt(l.overloadDuration*4/10, 200*time.Millisecond).Stop()
	defer origin.pauseAt(l.overloadDuration*7/10, 800*time.Millisecond).Stop()
	if err := load.Play(ctx, time.Now(), calls); err != nil {
		return err
	}
	for _, route := range calmRoutes() {
		var off, auto []load.Call
		var added []time.Duration
		for i := 0; i < len(calls); i += 2 {
			a, b := calls[i], calls[i+1]
			if a.Caller != callers[0] {
				a, b = b, a
			}
			if strings.HasPrefix(a.Path, route.path) {
				off, auto, added = append(off, a), append(auto, b), append(added, b.Latency-a.Latency)
			}
		}
		t.row(route.title, build.Name, count(len(off)), count(len(off)-admitted(off)), count(len(auto)-admitted(auto)),
			milliseconds(stats.Quantile(latencies(off), 0.99)), milliseconds(stats.Quantile(latencies(auto), 0.99)),
			milliseconds(stats.Median(added)), milliseconds(stats.Quantile(added, 0.99)), milliseconds(stats.Quantile(added, 1)))
	}
	return nil
}

func admitted(calls []load.Call) (n int) {
	for _, call := range calls {
		if call.Status == http.StatusOK {
			n++
		}
	}
	return n
}

func latencies(calls []load.Call) []time.Duration {
	all := make([]time.Duration, len(calls))
	for i, call := range calls {
		all[i] = call.Latency
	}
	return all
}
