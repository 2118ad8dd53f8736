package drill

import (
	"context"
	"errors"
	"net/netip"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/loopback"
)

const (
	echoers, echoRate = 12, 60 // of all three protocols, and their requests a second together

	soakOriginConns = 2000
)

// Stage is an origin and a proxy that stay up through a soak, and for a look at them afterwards.
type Stage struct {
	plain, secure site
	proxy         child.Server
	addresses     int // that attackers have used; each Soak takes new ones
}

// NewStage starts them both; front prepares the proxy, with a plain and a TLS listener.
// The caller must Close it, even after an error.
func NewStage(ctx context.Context, front func(plain, secure, origin netip.AddrPort) (*exec.Cmd, error)) (*Stage, error) {
	s := &Stage{}
	origin, err := startOrigin(ctx, soakOriginConns)
	if err != nil {
		return s, err
	}
	s.plain, s.secure = site{origin: origin}, site{origin: origin, secure: true}
	if s.secure.port, err = loopback.Reserve(); err != nil {
		return s, err
	}
	s.proxy, err = child.Serve(ctx, func(plain, origin netip.AddrPort) (*exec.Cmd, error) {
		return front(plain, s.secure.port.Addr(), origin)
	}, origin.port.Addr(), func(ctx context.Context, plain *loopback.Port) error {
		s.plain.port = plain
		return errors.Join(s.plain.probe(ctx), s.secure.probe(ctx))
	})
	return s, err
}

// Close ends the proxy, whatever has taken its place, and the origin.
func (s *Stage) Close() {
	if s.proxy.Process != nil {
		s.proxy.StopHeirs()
		s.proxy.Close()
	}
	if s.secure.port != nil {
		_ = s.secure.port.Close()
	}
	if s.plain.origin != nil {
		s.plain.origin.stop()
	}
}

// Signal reaches pid only if that is the proxy or one that has taken its place.
func (s *Stage) Signal(pid int, sig syscall.Signal) error { return s.proxy.SignalHeir(pid, sig) }

// BreakOrigin has it close every connection halfway through its reply, for a time.
func (s *Stage) BreakOrigin(ctx context.Context, d time.Duration) {
	s.plain.origin.broken.Store(true)
	defer s.plain.origin.broken.Store(false)
	sleep(ctx, d)
}

// FreezeOrigin takes all of its workers away, for a time.
func (s *Stage) FreezeOrigin(ctx context.Context, d time.Duration) {
	o := s.plain.origin
	for range Workers {
		buffer := <-o.idle
		defer func() { o.idle <- buffer }()
	}
	sleep(ctx, d)
}

// SoakResult is what the honest clients of a soak got.
type SoakResult struct {
	Regulars, Newcomers, Echoes Tally
	// Wrong counts the whole replies, to anybody, that were another's or had been changed.
	Wrong       int
	Connections int           // that attackers opened
	Lag         time.Duration // as in Result
}

// Soak plays every attack at once, each at a share of its size and from addresses of its own.
func (s *Stage) Soak(ctx context.Context, scale float64, d time.Duration) (SoakResult, error) {
	honest := NewPlan(Attack{Overload: true}, d)
	if err := honest.check(); err != nil {
		return SoakResult{}, err
	}
	visitors := &run{plan: honest, site: s.plain, start: time.Now().Add(honest.WarmUp), score: newScoreboard()}
	ctx, stop := context.WithDeadline(ctx, visitors.start.Add(d+echoPatience))
	defer stop()
	var actors, attackers sync.WaitGroup
	for _, a := range Attacks() {
		if a.tool != nil {
			continue // it cannot be scaled down, and drills 1, 2 and 4 are of its kinds
		}
		r := *visitors
		r.plan.Attack, r.firstAttacker = a.Scaled(scale), s.addresses
		s.addresses += r.plan.Attack.addresses
		if a.Secure {
			r.site = s.secure
		}
		attackers.Go(func() { _ = r.attack(ctx) })
	}
	echoes := newScoreboard()
	actors.Go(func() { visitors.regulars(ctx) })
	actors.Go(func() { visitors.newcomers(ctx) })
	actors.Go(func() { s.echo(ctx, visitors, echoes) })
	actors.Wait()
	err := context.Cause(ctx)
	stop()
	attackers.Wait()

	all := visitors.score.snapshot(d)
	result := SoakResult{Regulars: all.Regulars, Newcomers: all.Newcomers, Echoes: echoes.snapshot(d).Regulars, Connections: all.Load.Opened, Wrong: all.Load.wrong, Lag: all.Lag}
	for _, t := range []Tally{result.Regulars, result.Newcomers, result.Echoes} {
		result.Wrong += t.MissesByCause[errWrongReply.Error()]
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return result, err
}

func (s *Stage) echo(ctx context.Context, r *run, score *scoreboard) {
	var crowd []echoer
	for i := range echoers {
		crowd = append(crowd, newEchoer([]site{s.plain, s.secure, s.secure}[i%3], loopback.Scattered(probeCrowd, 1+i), i%3 == 2))
		defer crowd[i].client.CloseIdleConnections()
	}
	r.pace(ctx, echoRate, time.Second, -r.plan.WarmUp, r.plan.Duration, func(n int, due time.Time) {
		score.visited(&score.result.Regulars, outcome{due: due.Sub(r.start), err: crowd[n%echoers].ask(ctx, n)})
	})
}
