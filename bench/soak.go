package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"seawall/bench/drill"
	"seawall/bench/internal/child"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/store"
)

const (
	// soakShare of every attack together is more than the slots and the origin can take.
	soakShare = 0.1
	soakSlots = 2000
	// soakRest is the longest that the proxy may take to give back what the soak made it hold.
	soakRest = 5 * time.Minute
	// faultLength is short, so that most of a soak is spent with everything up.
	faultLength = 2 * time.Second
)

// soakRun is one Seawall under a soak.
type soakRun struct {
	rig
	node  node // only its admin port
	stage *drill.Stage
	redis *store.Redis
}

func (l *lab) soak(ctx context.Context) error {
	return l.eachBuild(func(build proxy.Contender) error {
		s := soakRun{rig: rig{lab: l, build: build, token: rand.Text()}}
		return s.run(ctx)
	})
}

func (s *soakRun) run(ctx context.Context) (err error) {
	if s.redis, err = store.Start(ctx, s.dir); err != nil {
		return err
	}
	defer s.redis.Close()
	if s.node.admin, err = loopback.Reserve(); err != nil {
		return err
	}
	defer s.node.admin.Close()
	s.stage, err = drill.NewStage(ctx, s.command)
	defer s.stage.Close()
	if err != nil {
		return err
	}
	before, err := s.usage(ctx)
	if err != nil {
		return err
	}
	var done map[string]int
	var peak usage
	disrupted := make(chan error)
	go func() {
		var err error
		done, peak, err = s.disrupt(ctx)
		disrupted <- err
	}()
	result, err := s.stage.Soak(ctx, soakShare*s.scale, s.soakDuration)
	disruptErr := <-disrupted // the replies are worth showing regardless
	if err != nil {
		return err
	}
	t := newTable(s.out, "Soak of "+s.build.Name, fmt.Sprintf("%v of every drill at once, in which attackers opened %s connections and the generator lagged by up to %s. Meanwhile: %s.",
		s.soakDuration, count(result.Connections), milliseconds(float64(result.Lag)), counts(done)), "Clients", "Requests", "Served", "Misses")
	for i, tally := range []drill.Tally{result.Regulars, result.Newcomers, result.Echoes} {
		t.row([]string{"Regulars", "Newcomers", "Echoes"}[i], count(tally.Visits), share(tally), counts(tally.MissesByCause))
	}
	if result.Wrong > 0 || result.Echoes.Served == 0 {
		err = fmt.Errorf("%d replies were crossed or damaged, and %d echoes were right", result.Wrong, result.Echoes.Served)
	}
	return errors.Join(err, disruptErr, s.awaitRecovery(ctx, before, peak))
}

func (s *soakRun) command(plain, secure, origin netip.AddrPort) (*exec.Cmd, error) {
	settings := s.drillLimits(drill.Attack{})
	settings.MaxConns, settings.TLS = max(s.scaled(soakSlots), 400), proxy.ECDSA
	// Without bans, which would soon leave nothing to withstand.
	settings.Policy = fmt.Sprintf(`listeners: [{addr: "%s"}, {addr: "%s", tls: [{cert: %[3]s, key: %[3]s}]}]
admin_token_file: token
ban_time: off
upstream_concurrency: %d
cache_size: 16MiB
keys: {tenant: {header: %s}}
limits: {shared: {rate: %s/h}, exact: {rate: %[6]s/h, sync: strict}}
routes: [{path: /echo, limits: exact}, {limits: shared}]
`, plain, secure, proxy.CertificateFile, drill.Workers, drill.TenantField, raised)
	settings.Files, settings.Flags = map[string][]byte{"token": []byte(s.token)}, []string{"--redis", s.redis.URL(), "--access-log", "/dev/null"}
	return s.proxyCommand(s.build, proxy.Place{Origin: origin, Admin: s.node.admin.Addr()}, settings)
}

// disrupt makes a change or a fault every few seconds, and returns how many of each, and the most that was held.
func (s *soakRun) disrupt(ctx context.Context) (done map[string]int, peak usage, _ error) {
	start := time.Now()
	acts := []struct {
		name string
		do   func() error
	}{
		{"upgrades", func() error { return s.signal(ctx, syscall.SIGUSR2) }},
		{"reloads", func() error { return s.signal(ctx, syscall.SIGHUP) }},
		{"Redis killed", func() error { return s.redis.KillFor(ctx, faultLength) }},
		{"origin broken", func() error { s.stage.BreakOrigin(ctx, faultLength/2); return nil }},
		{"Redis frozen", func() error { return s.redis.FreezeFor(ctx, faultLength) }},
		{"origin frozen", func() error { s.stage.FreezeOrigin(ctx, faultLength); return nil }},
		{"Redis emptied", func() error { return s.redis.Do(ctx, "FLUSHALL") }},
	}
	done, peak = map[string]int{}, usage{}
	for turn := 0; time.Since(start) < s.soakDuration; turn++ {
		if err := load.Sleep(ctx, min(10*time.Second, s.soakDuration/20)); err != nil {
			return done, peak, err
		}
		held, err := s.usage(ctx)
		if err != nil {
			return done, peak, err
		}
		for name, n := range held {
			peak[name] = max(peak[name], n)
		}
		// A new process would hide a leak, so the last one serves half of the soak.
		if act := acts[turn%len(acts)]; act.name != "upgrades" || time.Since(start) < s.soakDuration/2 {
			if err := act.do(); err != nil {
				return done, peak, fmt.Errorf("%s: %w", act.name, err)
			}
			done[act.name]++
		}
	}
	return done, peak, nil
}

// signal returns from an upgrade once the new process serves.
func (s *soakRun) signal(ctx context.Context, sig syscall.Signal) error {
	pid, err := s.pid(ctx, s.node)
	if err != nil {
		return err
	}
	if err := s.stage.Signal(pid, sig); err != nil || sig != syscall.SIGUSR2 {
		return err
	}
	_, err = await(ctx, "the new process", func() bool { now, err := s.pid(ctx, s.node); return err == nil && now != pid })
	return err
}

// usage is the proxy's metrics, summed over their labels, and its private memory.
type usage map[string]float64

const privateMemory = "private memory, in bytes"

func (s *soakRun) usage(ctx context.Context) (usage, error) {
	pid, err := s.pid(ctx, s.node)
	if err != nil {
		return nil, err
	}
	memory, err := child.MemoryOf(pid)
	if err != nil {
		return nil, err
	}
	text, err := s.callAdmin(ctx, s.node, http.MethodGet, "/metrics", "")
	if err != nil {
		return nil, err
	}
	held := usage{privateMemory: float64(memory.Private)}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) == 2 {
			name, _, _ := strings.Cut(words[0], "{")
			n, _ := strconv.ParseFloat(words[1], 64)
			held[name] += n
		}
	}
	return held, nil
}

// awaitRecovery waits for the proxy to hold no more than at its start.
func (s *soakRun) awaitRecovery(ctx context.Context, before, peak usage) error {
	// Connections to Redis come and go, and the queue's fixed tables are made at their first use. The
	// collector lets the heap grow to twice what is live, and keeps its own tables at their largest size.
	gauges := []struct {
		name  string
		slack float64
	}{
		{"seawall_connections", 0}, {"seawall_http2_streams", 0}, {"seawall_upstream_seats_taken", 0}, {"seawall_upstream_queued", 0},
		{"seawall_upstream_streams", 0}, {"seawall_spool_bytes", 0}, {"seawall_process_open_fds", 8}, {"seawall_goroutines", 4},
		{"seawall_heap_live_bytes", 10 << 20}, {privateMemory, 32 << 20},
	}
	for start := time.Now(); ; {
		after, err := s.usage(ctx)
		if err != nil {
			return err
		}
		for _, g := range gauges {
			if n, known := after[g.name]; !known || n > before[g.name]+g.slack {
				err = errors.Join(err, fmt.Errorf("%s is missing, or not back at its start", g.name))
			}
		}
		if err == nil || time.Since(start) > soakRest {
			t := newTable(s.out, "After the soak", "", "Held", "At the start", "At most", fmt.Sprintf("%.0f s after the end", time.Since(start).Seconds()))
			for _, g := range gauges {
				t.row(g.name, count(before[g.name]), count(peak[g.name]), count(after[g.name]))
			}
			return err
		}
		if err := load.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}
