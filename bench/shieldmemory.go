package main

import (
	"context"
	"time"

	"seawall/bench/internal/fleet"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
)

func (l *lab) shieldMemory(ctx context.Context, origin *loopback.Port) error {
	t := newTable(l.out, "Memory under the shield", "Each request has an address, a shape and a cookie of its own.",
		"Requests", "Proxy", "Time", "Resident", "Peak", "Without shared tables", "Real cookies returned", "Not served")
	return l.eachBuild(func(build proxy.Contender) error { return l.parade(ctx, t, build, origin) })
}

func (l *lab) parade(ctx context.Context, t table, build proxy.Contender, origin *loopback.Port) error {
	s, err := l.startProxy(ctx, build, origin, shielded(proxy.Settings{Site: &proxy.Site{}, Forwarded: true}))
	if err != nil {
		return err
	}
	defer s.Close()
	start, sent, genuine := time.Now(), 0, 0
	var misses []map[string]int
	for _, percent := range []int{0, 1, 10, 25, 50, 100} {
		got, returned, err := fleet.Parade(ctx, s.Port, sent, l.scaled(distinctKeys)*percent/100)
		if err != nil {
			return err
		}
		sent, genuine, misses = sent+got.Views, genuine+returned, append(misses, got.Misses)
		memory, err := s.Memory()
		if err != nil {
			return err
		}
		t.row(count(sent), build.Name, time.Since(start).Round(time.Second).String(),
			mebibytes(memory.Resident), mebibytes(memory.Peak), mebibytes(memory.Private), count(genuine), counts(misses...))
	}
	return nil
}
