package fleet

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/loopback"
)

// Front prepares a proxy that listens on listen and forwards to origin. The drill starts and stops it.
// A nil Front leaves the origin bare.
type Front func(listen, origin netip.AddrPort) (*exec.Cmd, error)

// stage is an origin, and the proxies before it.
type stage struct {
	origin  *origin
	site    *site
	ports   []*loopback.Port
	proxies []*child.Process
}

// setStage returns once every node has relayed the origin's token. It calls abort if one ends.
func setStage(ctx context.Context, front Front, nodes, workers int, pageTime time.Duration, abort func(error)) (*stage, error) {
	o, err := startOrigin(workers, pageTime)
	if err != nil {
		return nil, err
	}
	s := &stage{origin: o, site: &site{nodes: []*loopback.Port{o.port}, token: o.token, abort: abort}}
	if front == nil {
		return s, nil
	}
	for range nodes {
		if err := s.addNode(ctx, front); err != nil {
			s.clear()
			return nil, err
		}
	}
	s.site.nodes = s.ports
	return s, nil
}

func (s *stage) addNode(ctx context.Context, front Front) error {
	port, err := loopback.Reserve()
	if err != nil {
		return err
	}
	s.ports = append(s.ports, port)
	cmd, err := front(port.Addr(), s.origin.port.Addr())
	if err != nil {
		return err
	}
	alone := &site{nodes: []*loopback.Port{port}, token: s.origin.token, abort: func(error) {}}
	proxy, err := child.Start(ctx, cmd, func(ctx context.Context) error {
		if miss := alone.view(ctx, client{shape: probe}, landingPath, time.Now().Add(time.Second)).miss; miss != "" {
			return fmt.Errorf("no page of the origin: %s", miss)
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.proxies = append(s.proxies, proxy)
	go func() {
		<-proxy.Exited()
		s.site.abort(proxy.Err())
	}()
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
		proxy.Stop()
	}
	for _, port := range s.ports {
		_ = port.Close()
	}
}
