package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
)

func scalingRows() []row {
	return []row{
		{name: "get", title: "Small GET", work: load.Work{Path: "/", Connections: 128}},
		{name: "hellos", title: "Hellos, RSA", work: load.Work{Path: "/", Connections: 64, Secure: true}, tool: load.Hellos,
			adjust: func(s *proxy.Settings) { s.TLS = proxy.RSA }},
	}
}

// scaling runs each proxy twice: on its own core, and with a second worker on the core of the load.
func (l *lab) scaling(ctx context.Context, origin *loopback.Port) (err error) {
	// Held back until the end, so that the lines of progress do not split it.
	var text strings.Builder
	defer fmt.Fprint(l.out, &text)
	t := newTable(&text, "Two cores", fmt.Sprintf("Two cores over one: medians of %d interleaved rounds of %v.", l.rounds, l.duration),
		"Work", "Proxy", "One core, each second", "Two cores", "Measured", "With both to itself")
	for _, r := range scalingRows() {
		for _, c := range l.contenders {
			err = errors.Join(err, named(r.name+", "+c.Name, l.scalingRow(ctx, t, r, c, origin)))
		}
	}
	return err
}

func (l *lab) scalingRow(ctx context.Context, t table, r row, c proxy.Contender, origin *loopback.Port) error {
	defer func(own []string) { l.onProxyCore = own }(l.onProxyCore)
	one, two, last := &runner{Contender: c}, &runner{Contender: c}, l.cores[len(l.cores)-1]
	for i, each := range []*runner{one, two} {
		settings := r.defended()
		settings.Cores = i + 1
		if each == two {
			l.onProxyCore = []string{"taskset", "-c", fmt.Sprintf("%d,%d", l.cores[0], last)}
		}
		var err error
		if each.server, err = l.startProxy(ctx, c, origin, settings); err != nil {
			return err
		}
		defer each.server.Close()
	}
	if err := l.playRounds(ctx, r, []*runner{one, two}); err != nil {
		return err
	}
	t.row(r.title, c.Name, count(stats.Median(one.perSecond)), count(stats.Median(two.perSecond)),
		fmt.Sprintf("%.2f", stats.Median(stats.Ratios(two.perSecond, one.perSecond))),
		fmt.Sprintf("%.2f", 2*stats.Median(stats.Ratios(two.perCPUSecond, one.perCPUSecond))))
	return nil
}
