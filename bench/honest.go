package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"seawall/bench/drill"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
)

// honest looks for harm that the default flags do. It fails if Seawall loses a request.
func (l *lab) honest(ctx context.Context) error {
	t := newTable(l.out, "Honest traffic", fmt.Sprintf("No attack. Slow transfers and outages last %v. Seawall has its default flags, and the peers no limits.", l.drillDuration),
		"Scene", "Proxy", "Requests", "Lost", "Bystander's p99")
	var failures []error
	for _, scene := range drill.Scenes() {
		for _, c := range l.contenders {
			r, err := drill.RunScene(ctx, l.front(c, honestSettings(c, scene)), scene, l.drillDuration, l.scale)
			if err == nil {
				t.row(scene.Name, c.Name, count(r.Requests), counts(r.LostByCause), milliseconds(stats.Quantile(r.Bystander, 0.99)))
			}
			if err == nil && !c.Peer && len(r.LostByCause) > 0 {
				err = fmt.Errorf("lost %s", counts(r.LostByCause))
			}
			if err != nil {
				failures = append(failures, fmt.Errorf("%s, %s: %w", scene.Name, c.Name, err))
			}
		}
	}
	return errors.Join(failures...)
}

func honestSettings(c proxy.Contender, scene drill.Scene) proxy.Settings {
	s := proxy.Settings{Site: &proxy.Site{}}
	if c.Peer {
		s = openLimits(drill.Slots)
		s.HeaderTimeout, s.StallTimeout = time.Minute, time.Minute // as nginx has them
	}
	if scene.Secure {
		s.TLS = proxy.ECDSA
	}
	return s
}
