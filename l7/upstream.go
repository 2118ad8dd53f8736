package l7

import (
	"context"
	"maps"
	"strings"

	"seawall/l7/internal/gate"
	"seawall/l7/internal/health"
	"seawall/l7/internal/limiter"
	"seawall/l7/internal/sinking"
	"seawall/l7/policy"
	"seawall/netedge"
)

// upstream is an upstream of the policy, ready for requests.
type upstream struct {
	*netedge.Upstream
	policy.Pool
	// host stands in for the Host that an HTTP/1.0 client may leave out.
	host string
	// gate is nil without seats, and then watch is used. Both outlive the policy.
	gate  *gate.Gate
	watch *sinking.Watch
}

// openUpstreams cannot fail, so it comes after all checks of a new policy. Health checks end with ctx.
func (p *Proxy) openUpstreams(ctx context.Context, rules *policy.Policy) map[string]*upstream {
	upstreams := map[string]*upstream{}
	for name, options := range rules.Upstreams {
		u := &upstream{Upstream: p.options.Edge.Upstream(options), Pool: rules.Pools[name], host: hostOf(&options, 0)}
		p.guardUpstream(name, u, rules)
		for i := range options.Servers {
			if u.Health == "" {
				u.SetHealth(i, nil)
			} else {
				go health.Watch(ctx, u.Upstream, i, hostOf(&options, i), u.Health)
			}
		}
		upstreams[name] = u
	}
	maps.DeleteFunc(p.guards, func(name string, _ *guard) bool { return upstreams[name] == nil })
	return upstreams
}

func (p *Proxy) guardUpstream(name string, u *upstream, rules *policy.Policy) {
	g := p.guards[name]
	if g == nil {
		g = &guard{watch: sinking.New(len(p.workers))}
		p.guards[name] = g
	}
	u.watch = g.watch
	if u.Seats == 0 && !rules.Shield {
		return
	}
	settings := gate.Settings{Seats: u.Seats, Timeout: rules.QueueTimeout, Shield: rules.Shield, DryRun: rules.DryRun}
	if u.Seats <= 0 {
		settings.Seats = limiter.Auto
	}
	if g.gate == nil {
		g.gate = p.newGate(name, settings)
	}
	u.gate = g.gate
	u.gate.Configure(settings, p.options.Edge.Now())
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
