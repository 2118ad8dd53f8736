package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/fleet"
	"seawall/bench/internal/proxy"
)

// memberTables are of a fixed size, and are made when the first session is seen.
const memberTables = 6 << 20

// underFleet sets the chosen fleet on the shield. The origin stays up, so every miss is the proxy's doing.
func (s *soakRun) underFleet(ctx context.Context) error {
	front := func(listen, origin netip.AddrPort) (*exec.Cmd, error) {
		return s.command(listen, origin, shielded(proxy.Settings{Site: &proxy.Site{}, Flags: []string{"--challenge-bits", smallPuzzle}}))
	}
	plan := s.matrix.plan(s.matrix.hardestFleet(), fleet.AtOnce, usualPageTime, 1)
	return fleet.Soak(ctx, front, plan, func(node child.Server, got *fleet.Result, play func(time.Duration) error) error {
		s.kill, s.moreTables = node.SignalHeir, s.moreTables+memberTables
		err := s.playWaves(ctx, play)
		t := newTable(s.out, "Soak of "+s.build.Name+" under the shield", fmt.Sprintf("%v of fleet %s, in which the generator lagged by up to %s. Meanwhile: %s.",
			s.soakDuration, plan.Fleet.Number, milliseconds(float64(got.Lag)), counts(s.disruptions)), "Clients", "Views", "Served", "Misses")
		for class, v := range got.Visitors {
			t.row(fleet.Class(class).String(), count(v.Views), percent(v.Served, v.Views), counts(v.Misses))
		}
		s.printUsage("After the soak under the shield")
		return errors.Join(err, got.CheckSoak())
	})
}
