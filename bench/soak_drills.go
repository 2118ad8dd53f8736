package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"time"

	"seawall/bench/drill"
	"seawall/bench/internal/proxy"
)

const (
	// soakShare of every attack together is more than the slots and the origin can take.
	soakShare = 0.1
	soakSlots = 2000
)

// underDrills plays every drill at once, and fails if a whole reply is wrong.
func (s *soakRun) underDrills(ctx context.Context) error {
	stage, err := drill.NewStage(ctx, s.drillsCommand)
	defer stage.Close() //nolint:staticcheck // a stage that failed halfway has parts to close too
	if err != nil {
		return err
	}
	s.kill = stage.Signal
	s.breakOrigin = func() error { stage.BreakOrigin(ctx, faultLength/2); return nil }
	s.freezeOrigin = func() error { stage.FreezeOrigin(ctx, faultLength); return nil }
	var connections int
	var lag time.Duration
	var sums [3]drill.Tally
	err = s.playWaves(ctx, func(length time.Duration) error {
		r, err := stage.Soak(ctx, soakShare*s.scale, length)
		connections, lag = connections+r.Connections, max(lag, r.Lag)
		for i, t := range []drill.Tally{r.Regulars, r.Newcomers, r.Echoes} {
			sums[i] = drill.Tally{Visits: sums[i].Visits + t.Visits, Served: sums[i].Served + t.Served, MissesByCause: merged(sums[i].MissesByCause, t.MissesByCause)}
		}
		if r.Wrong > 0 || r.Echoes.Served == 0 {
			return errors.Join(err, fmt.Errorf("%d replies were crossed or damaged, and %d echoes were right", r.Wrong, r.Echoes.Served))
		}
		return err
	})
	t := newTable(s.out, "Soak of "+s.build.Name, fmt.Sprintf("%v of every drill at once, in which attackers opened %s connections and the generator lagged by up to %s. Meanwhile: %s.",
		s.soakDuration, count(connections), milliseconds(float64(lag)), counts(s.disruptions)), "Clients", "Requests", "Served", "Misses")
	for i, clients := range []string{"Regulars", "Newcomers", "Echoes"} {
		t.row(clients, count(sums[i].Visits), share(sums[i]), counts(sums[i].MissesByCause))
	}
	s.printUsage("After the soak")
	return err
}

func (s *soakRun) drillsCommand(plain, secure, origin netip.AddrPort) (*exec.Cmd, error) {
	settings := s.drillLimits(drill.Attack{})
	settings.MaxConns, settings.TLS = max(s.scaled(soakSlots), 400), proxy.ECDSA
	// Without bans, which would soon leave nothing to withstand.
	settings.Policy = fmt.Sprintf(`listeners: [{addr: "%s"}, {addr: "%s", tls: [{cert: %[3]s, key: %[3]s}]}]
ban_time: off
upstream_concurrency: %d
cache_size: 16MiB
keys: {tenant: {header: %s}}
limits: {shared: {rate: %s/h}, exact: {rate: %[6]s/h, sync: strict}}
routes: [{path: /echo, limits: exact}, {limits: shared}]
`, plain, secure, proxy.CertificateFile, drill.Workers, drill.TenantField, raised)
	return s.command(netip.AddrPort{}, origin, settings)
}
