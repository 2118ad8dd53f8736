package drill

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
)

// Patience is how long a visitor waits for a reply.
const Patience = time.Second

const (
	longestDrill = 30 * time.Minute
	largestCrowd = 1000
	tick         = 100 * time.Millisecond
	// For the standard streams, the poller, listeners and pipes.
	spareDescriptors = 64
)

// Front prepares a proxy that listens on listen and forwards to origin. The
// drill starts and stops it. A nil Front leaves the origin bare.
type Front func(listen, origin netip.AddrPort) (*exec.Cmd, error)

// Plan is one drill.
type Plan struct {
	Attack    Attack        // the zero value is no attack
	regulars  int           // each makes two requests a second, a tenth of them searches
	newcomers int           // each second
	WarmUp    time.Duration // of visits before the attack, which do not count
	Duration  time.Duration // of the attack
	progress  func(Result)  // if set, is called ten times a second until Run returns
}

// NewPlan sets attack against the usual visitors.
func NewPlan(attack Attack, duration time.Duration) Plan {
	plan := Plan{Attack: attack, regulars: 50, newcomers: 20, WarmUp: time.Second, Duration: duration}
	switch {
	case attack.Patient:
		plan.WarmUp = time.Minute
	case attack.Overload:
		plan.WarmUp = 5 * time.Second // time for a proxy to get to know the regulars
	}
	return plan
}

func (p Plan) check() error {
	if p.Duration <= 0 || p.WarmUp < 0 || max(p.Duration, p.WarmUp) > longestDrill {
		return fmt.Errorf("a drill must last more than 0s and at most %v, not %v after a warm-up of %v", longestDrill, p.Duration, p.WarmUp)
	}
	if min(p.regulars, p.newcomers) < 0 || max(p.regulars, p.newcomers) > largestCrowd {
		return fmt.Errorf("a drill takes 0 to %d regulars and newcomers, not %d and %d", largestCrowd, p.regulars, p.newcomers)
	}
	return nil
}

// clientSockets is the most that the plan's clients hold at once.
func (p Plan) clientSockets() int {
	return p.Attack.connections + p.regulars*connsPerRegular + p.newcomers*int(Patience/time.Second) + 1
}

// descriptors is the open-file limit that the plan needs: without a proxy, both
// ends of each connection are in this process.
func (p Plan) descriptors() int { return 2*p.clientSockets() + spareDescriptors }

func openFileLimit() (int, error) {
	var limit syscall.Rlimit // the Go runtime has already raised it as far as it goes
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, fmt.Errorf("read the open-file limit: %w", err)
	}
	return int(min(limit.Cur, 1<<16)), nil
}

// Run starts an origin and its front, plays the plan, and stops them both.
func Run(ctx context.Context, front Front, plan Plan) (Result, error) {
	if err := plan.check(); err != nil {
		return Result{}, err
	}
	limit, err := openFileLimit()
	if err != nil {
		return Result{}, err
	}
	if limit < plan.descriptors() {
		return Result{}, fmt.Errorf("this drill needs %d open files and the limit is %d: raise it with ulimit -n", plan.descriptors(), limit)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	origin, err := startOrigin(ctx, limit-plan.clientSockets()-spareDescriptors)
	if err != nil {
		return Result{}, err
	}
	defer origin.stop()
	if front == nil {
		return play(ctx, site{port: origin.port, origin: origin}, plan)
	}
	proxy, err := origin.startFront(ctx, front, plan.Attack.Secure)
	if err != nil {
		return Result{}, err
	}
	defer proxy.Close()
	defer abort(nil) // so that the proxy has no request left to drain
	proxy.OnExit(abort)
	result, err := play(ctx, site{proxy.Port, origin, plan.Attack.Secure}, plan)
	if err != nil {
		return result, err
	}
	memory, err := proxy.Memory()
	result.PeakMemory = memory.Peak
	return result, err
}

// startFront returns once the proxy relays a page of the origin.
func (o *origin) startFront(ctx context.Context, front Front, secure bool) (child.Server, error) {
	return child.Serve(ctx, front, o.port.Addr(), func(ctx context.Context, port *loopback.Port) error {
		return site{port, o, secure}.probe(ctx)
	})
}

// probe succeeds once the site relays a page of the drill's own origin.
func (s site) probe(ctx context.Context) error {
	v := visitor{site: s, client: loopback.Scattered(probeCrowd, 0)}
	return v.visit(ctx, PagePath, time.Now().Add(Patience))
}

// run is a plan being played.
type run struct {
	plan  Plan
	site  site
	start time.Time // of the attack
	score *scoreboard
	// firstAttacker keeps attacks that run together off each other's addresses.
	firstAttacker int
}

func play(ctx context.Context, s site, plan Plan) (Result, error) {
	r := &run{plan: plan, site: s, start: time.Now().Add(plan.WarmUp), score: newScoreboard()}
	var visitors, others sync.WaitGroup
	var attackErr error
	// The attack lasts until the last visit has ended, which would otherwise
	// be let off. Every visit has a deadline.
	attacking, stop := context.WithCancel(ctx)
	others.Go(func() { attackErr = r.attack(attacking) })
	others.Go(func() { r.watch(attacking) })
	visitors.Go(func() { r.regulars(ctx) })
	visitors.Go(func() { r.newcomers(ctx) })
	sleep(ctx, time.Until(r.start))
	before := s.origin.work.add(0)
	sleep(ctx, plan.Duration)
	worked := s.origin.work.add(0) - before
	visitors.Wait()
	r.awaitRamp(ctx)
	stop()
	others.Wait()
	result := r.score.snapshot(plan.Duration)
	result.Busy = min(1, float64(worked)/float64(Workers*plan.Duration))
	return result, cmp.Or(context.Cause(ctx), attackErr)
}

// watch samples the open connections and reports the progress, from the attack's start until ctx ends.
func (r *run) watch(ctx context.Context) {
	for wait := time.Until(r.start) + tick; sleep(ctx, wait); wait = tick {
		elapsed := time.Since(r.start)
		if elapsed < r.plan.Duration {
			r.score.sample()
		}
		if r.plan.progress != nil {
			r.plan.progress(r.score.snapshot(min(elapsed, r.plan.Duration)))
		}
	}
}

// awaitRamp gives a busy machine time to open all of an attack's connections. In a drill
// that is no longer than the ramp, the last ones are due just as it ends.
func (r *run) awaitRamp(ctx context.Context) {
	const longest = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	for a := r.plan.Attack; a.play != nil && ctx.Err() == nil && r.score.snapshot(0).Load.Opened < a.connections; {
		sleep(ctx, tick)
	}
}

// sleep reports whether ctx is still live after d.
func sleep(ctx context.Context, d time.Duration) bool { return load.Sleep(ctx, d) == nil }
