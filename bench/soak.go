package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/store"
)

// faultLength is short, so that most of a soak is spent with everything up.
const faultLength = 2 * time.Second

// recentSample is the fixed size of the sample behind groups and previews, which holds the last five minutes.
const recentSample = 7 << 20

// soakRun is one build under waves of load, while things fail and change around it.
type soakRun struct {
	rig
	node  node // only its admin port
	redis *store.Redis
	kill  func(pid int, sig syscall.Signal) error
	// breakOrigin and freezeOrigin are among the disruptions if they are set.
	breakOrigin, freezeOrigin func() error

	start, peak usage
	moreTables  float64 // bytes of heap, beside those that soakGauges allow for
	rested      []usage // after each wave
	disruptions map[string]int
}

// soak makes a section that gives play each build, with a Redis.
func soak(play func(*soakRun, context.Context) error) func(*lab, context.Context) error {
	return func(l *lab, ctx context.Context) error {
		return l.eachBuild(func(build proxy.Contender) (err error) {
			s := &soakRun{moreTables: recentSample, rig: rig{lab: l, build: build, token: rand.Text()}, peak: usage{}, disruptions: map[string]int{}}
			if s.node.admin, err = loopback.Reserve(); err != nil {
				return err
			}
			defer s.node.admin.Close()
			if s.redis, err = store.Start(ctx, s.dir); err != nil {
				return err
			}
			defer s.redis.Close()
			return play(s, ctx)
		})
	}
}

func (s *soakRun) command(listen, origin netip.AddrPort, settings proxy.Settings) (*exec.Cmd, error) {
	settings.Flags = append(settings.Flags, "--redis", s.redis.URL(), "--access-log", "/dev/null")
	return s.proxyCommand(s.build, proxy.Place{Listen: listen, Origin: origin, Admin: s.node.admin.Addr(), AdminToken: s.token}, settings)
}

// playWaves stops the upgrades halfway, since a new process would hide a leak. The last process serves three equal waves.
func (s *soakRun) playWaves(ctx context.Context, play func(length time.Duration) error) (err error) {
	if s.start, err = s.usage(ctx); err != nil {
		return err
	}
	for _, upgrading := range []time.Duration{s.soakDuration / 2, 0, 0} {
		length, disrupted := upgrading+s.soakDuration/6, make(chan error)
		go func() { disrupted <- s.disrupt(ctx, length, upgrading) }()
		err = errors.Join(err, play(length), <-disrupted, s.rest(ctx))
	}
	return err
}

// disrupt makes a change or a fault every few seconds, and notes the peak of each gauge.
func (s *soakRun) disrupt(ctx context.Context, length, upgrading time.Duration) error {
	type act struct {
		name string
		do   func() error
	}
	acts := slices.DeleteFunc([]act{
		{"upgrades", func() error { return s.signal(ctx, syscall.SIGUSR2) }},
		{"reloads", func() error { return s.signal(ctx, syscall.SIGHUP) }},
		{"Redis killed", func() error { return s.redis.KillFor(ctx, faultLength) }},
		{"origin broken", s.breakOrigin},
		{"Redis frozen", func() error { return s.redis.FreezeFor(ctx, faultLength) }},
		{"origin frozen", s.freezeOrigin},
		{"Redis emptied", func() error { return s.redis.Do(ctx, "FLUSHALL") }},
	}, func(a act) bool { return a.do == nil })
	for turn, start := 0, time.Now(); time.Since(start) < length; turn++ {
		if err := load.Sleep(ctx, min(10*time.Second, s.soakDuration/40)); err != nil {
			return err
		}
		held, err := s.usage(ctx)
		if err != nil {
			return err
		}
		for name, n := range held {
			s.peak[name] = max(s.peak[name], n)
		}
		if act := acts[turn%len(acts)]; act.name != "upgrades" || time.Since(start) < upgrading {
			if err := act.do(); err != nil {
				return fmt.Errorf("%s: %w", act.name, err)
			}
			s.disruptions[act.name]++
		}
	}
	return nil
}

// signal returns from an upgrade once the new process serves.
func (s *soakRun) signal(ctx context.Context, sig syscall.Signal) error {
	pid, err := s.pid(ctx, s.node)
	if err != nil {
		return err
	}
	if err := s.kill(pid, sig); err != nil || sig != syscall.SIGUSR2 {
		return err
	}
	_, err = await(ctx, "the new process", func() bool { now, err := s.pid(ctx, s.node); return err == nil && now != pid })
	return err
}
