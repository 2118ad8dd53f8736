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
	// After each wave the proxy rests. It collects its garbage 30 s after a crowd has left.
	shortestRest, longestRest = 45 * time.Second, 5 * time.Minute
	// faultLength is short, so that most of a soak is spent with everything up.
	faultLength = 2 * time.Second
)

// soakRun is one Seawall under a soak.
type soakRun struct {
	rig
	node  node // only its admin port
	stage *drill.Stage
	redis *store.Redis

	start, peak usage
	rested      []usage // after each wave
	results     []drill.SoakResult
	disruptions map[string]int
}

func (l *lab) soak(ctx context.Context) error {
	return l.eachBuild(func(build proxy.Contender) error {
		s := soakRun{rig: rig{lab: l, build: build, token: rand.Text()}, peak: usage{}, disruptions: map[string]int{}}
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
	if s.start, err = s.usage(ctx); err != nil {
		return err
	}
	defer s.print()
	// A new process would hide a leak, so upgrades stop halfway, and the last process serves three equal waves.
	half, wave := s.soakDuration/2, s.soakDuration/6
	var failures []error
	for _, upgrading := range []time.Duration{half, 0, 0} {
		failures = append(failures, s.playWave(ctx, upgrading+wave, upgrading), s.rest(ctx))
	}
	return errors.Join(failures...)
}

// playWave has upgrades among its disruptions only at first, for the time upgrading.
func (s *soakRun) playWave(ctx context.Context, length, upgrading time.Duration) error {
	disrupted := make(chan error)
	go func() { disrupted <- s.disrupt(ctx, length, upgrading) }()
	result, err := s.stage.Soak(ctx, soakShare*s.scale, length)
	s.results = append(s.results, result)
	if result.Wrong > 0 || result.Echoes.Served == 0 {
		err = errors.Join(err, fmt.Errorf("%d replies were crossed or damaged, and %d echoes were right", result.Wrong, result.Echoes.Served))
	}
	return errors.Join(err, <-disrupted)
}

func (s *soakRun) print() {
	var connections int
	var lag time.Duration
	var sums [3]drill.Tally
	for _, r := range s.results {
		connections, lag = connections+r.Connections, max(lag, r.Lag)
		for i, t := range []drill.Tally{r.Regulars, r.Newcomers, r.Echoes} {
			sums[i].Visits += t.Visits
			sums[i].Served += t.Served
			sums[i].MissesByCause = merged(sums[i].MissesByCause, t.MissesByCause)
		}
	}
	t := newTable(s.out, "Soak of "+s.build.Name, fmt.Sprintf("%v of every drill at once, in which attackers opened %s connections and the generator lagged by up to %s. Meanwhile: %s.",
		s.soakDuration, count(connections), milliseconds(float64(lag)), counts(s.disruptions)), "Clients", "Requests", "Served", "Misses")
	for i, clients := range []string{"Regulars", "Newcomers", "Echoes"} {
		t.row(clients, count(sums[i].Visits), share(sums[i]), counts(sums[i].MissesByCause))
	}
	t = newTable(s.out, "After the soak", "", "Held", "At the start", "At most", "After wave 1", "After wave 2", "After wave 3")
	for _, g := range soakGauges {
		cells := []string{g.name}
		for _, u := range append([]usage{s.start, s.peak}, s.rested...) {
			cells = append(cells, count(u[g.name]))
		}
		t.row(cells...)
	}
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

// disrupt makes a change or a fault every few seconds, and notes the peak of each gauge.
func (s *soakRun) disrupt(ctx context.Context, length, upgrading time.Duration) error {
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

// soakGauges say by how much a rested proxy may exceed what it held at its start, and after its first wave.
//
// Connections to Redis come and go. Memory grows once: fixed tables, such as the queue's history, are made at their
// first use, and the Go runtime keeps its own at the size that the largest heap needed. A leak grows with every wave.
var soakGauges = []struct {
	name                 string
	overStart, overFirst float64
}{
	{name: "seawall_connections"}, {name: "seawall_http2_streams"}, {name: "seawall_upstream_seats_taken"},
	{name: "seawall_upstream_queued"}, {name: "seawall_upstream_streams"}, {name: "seawall_spool_bytes"},
	{"seawall_process_open_fds", 8, 8}, {"seawall_goroutines", 4, 4},
	{"seawall_heap_live_bytes", 10 << 20, 2 << 20}, {privateMemory, 32 << 20, 8 << 20},
}

// rest waits until every gauge has been within its bounds. It keeps the lowest readings, since even
// an idle proxy's garbage, that of these readings included, fills the heap to twice what is live.
func (s *soakRun) rest(ctx context.Context) error {
	lowest := usage{}
	s.rested = append(s.rested, lowest)
	for start := time.Now(); ; {
		held, err := s.usage(ctx)
		if err != nil {
			return err
		}
		for name, n := range held {
			if old, seen := lowest[name]; !seen || n < old {
				lowest[name] = n
			}
		}
		err = lowest.check(s.start, s.rested[0])
		if rested := time.Since(start); rested > longestRest || rested > shortestRest && err == nil {
			return err
		}
		if err := load.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func (u usage) check(start, first usage) (err error) {
	for _, g := range soakGauges {
		bound := min(start[g.name]+g.overStart, first[g.name]+g.overFirst)
		if n, known := u[g.name]; !known || n > bound {
			err = errors.Join(err, fmt.Errorf("%s is missing, or has stayed over %s", g.name, count(bound)))
		}
	}
	return err
}
