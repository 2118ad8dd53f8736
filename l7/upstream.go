package l7

import (
	"context"
	"maps"
	"strings"

	"seawall/l7/internal/fair"
	"seawall/l7/internal/health"
	"seawall/l7/policy"
	"seawall/netedge"
)

// upstream is an upstream of the policy, ready for requests.
type upstream struct {
	*netedge.Upstream
	policy.Pool
	// host stands in for the Host that an HTTP/1.0 client may leave out.
	host string
	// gate is nil without seats. It outlives the policy, with its queue and what it has learned.
	gate *fair.Gate
}

// openUpstreams cannot fail, so it comes after all checks of a new policy. Health checks end with ctx.
func (p *Proxy) openUpstreams(ctx context.Context, rules *policy.Policy) map[string]*upstream {
	upstreams, now := map[string]*upstream{}, p.options.Edge.Now()
	for name, options := range rules.Upstreams {
		u := &upstream{Upstream: p.options.Edge.Upstream(options), Pool: rules.Pools[name], host: hostOf(&options, 0)}
		if u.Seats != 0 {
			if p.gates[name] == nil {
				p.gates[name] = &fair.Gate{}
				p.gates[name].LoadRegulars(p.options.Standing[name], now)
				delete(p.options.Standing, name)
			}
			u.gate = p.gates[name]
			u.gate.SetSeats(max(u.Seats, fair.Auto), now)
		}
		for i := range options.Servers {
			if u.Health == "" {
				u.SetHealth(i, nil)
			} else {
				go health.Watch(ctx, u.Upstream, i, hostOf(&options, i), u.Health)
			}
		}
		upstreams[name] = u
	}
	maps.DeleteFunc(p.gates, func(name string, gate *fair.Gate) bool { return upstreams[name] == nil || upstreams[name].gate != gate })
	return upstreams
}

// Standing returns, for each upstream with seats, the addresses that are in good standing, for [Options].
func (p *Proxy) Standing() map[string][]byte {
	standing := map[string][]byte{}
	for name, u := range p.current.Load().upstreams {
		if u.gate != nil {
			standing[name] = u.gate.SaveRegulars(p.options.Edge.Now())
		}
	}
	return standing
}

func hostOf(options *netedge.UpstreamOptions, server int) string {
	switch address := options.Servers[server]; {
	case options.ServerName != "":
		return options.ServerName
	case strings.HasPrefix(address, "unix:"):
		return "localhost"
	default:
		return strings.TrimPrefix(address, "https://")
	}
}
