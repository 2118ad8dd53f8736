package fleet

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/loopback"
)

// stage is an origin, and the proxies before it.
type stage struct {
	origin  *origin
	site    *site
	proxies []child.Server
}

// setStage returns once every node has relayed the origin's token. It calls abort if one ends.
// A nil front leaves the origin bare.
func setStage(ctx context.Context, front child.Front, nodes, workers int, pageTime time.Duration, abort func(error)) (_ *stage, err error) {
	o := &origin{token: rand.Text(), pageTime: pageTime, free: make([]time.Time, workers)}
	o.port, o.stop, err = loopback.Serve(o)
	if err != nil {
		return nil, err
	}
	s := &stage{origin: o, site: &site{nodes: []*loopback.Port{o.port}, token: o.token, abort: abort}}
	if front == nil {
		return s, nil
	}
	s.site.nodes = nil
	for range nodes {
		proxy, err := child.Serve(ctx, front, o.port.Addr(), o.isBehind)
		if err != nil {
			s.clear()
			return nil, err
		}
		proxy.OnExit(abort)
		s.proxies, s.site.nodes = append(s.proxies, proxy), append(s.site.nodes, proxy.Port)
	}
	return s, nil
}

// isBehind succeeds once the server on port relays a page of this origin.
func (o *origin) isBehind(ctx context.Context, port *loopback.Port) error {
	alone := &site{nodes: []*loopback.Port{port}, token: o.token, abort: func(error) {}}
	if miss := alone.view(ctx, client{shape: probe}, landingPath, time.Now().Add(time.Second)).miss; miss != "" {
		return fmt.Errorf("no page of the origin: %s", miss)
	}
	return nil
}

var probe = plain("User-Agent: seawall-bench", acceptAny)

func (s *stage) peakMemory() (peak int64, err error) {
	for _, proxy := range s.proxies {
		memory, err := proxy.Memory()
		if err != nil {
			return 0, err
		}
		peak = max(peak, memory.Peak)
	}
	return peak, nil
}

// clear also ends every request that is under way.
func (s *stage) clear() {
	s.origin.stop()
	for _, proxy := range s.proxies {
		proxy.Close()
	}
}
