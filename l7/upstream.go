package l7

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"seawall/l7/internal/health"
	"seawall/l7/internal/pipeline"
	"seawall/l7/policy"
	"seawall/netedge"
)

// upstream is an upstream of the policy, ready for requests.
type upstream struct {
	*netedge.Upstream
	policy.Pool
	options netedge.UpstreamOptions
	demand  *pipeline.Demand
	// checks go with options.Servers, if Health is set. Proxy.applying guards them.
	checks []*health.Check
}

// Upstream returns the policy's upstream of that name, or nil. A TCP relay that uses it heeds its health checks.
func (p *Proxy) Upstream(name string) *netedge.Upstream {
	if u := p.current.Load().upstreams[name]; u != nil {
		return u.Upstream
	}
	return nil
}

// openUpstreams cannot fail, so it comes after all checks of a new policy.
func (p *Proxy) openUpstreams(rules *policy.Policy, old map[string]*upstream) map[string]*upstream {
	upstreams := map[string]*upstream{}
	for name := range rules.Upstreams {
		upstreams[name] = p.openUpstream(name, cmp.Or(old[name], &upstream{}), rules)
	}
	stopChecks(old)
	return upstreams
}

// openUpstream takes from the old upstream whatever still fits.
func (p *Proxy) openUpstream(name string, old *upstream, rules *policy.Policy) *upstream {
	options := rules.Upstreams[name]
	options.Servers = slices.Clone(options.Servers)
	u := &upstream{Upstream: old.Upstream, Pool: rules.Pools[name], options: options, demand: cmp.Or(old.demand, new(pipeline.Demand))}
	// A new one has no verdicts, which suits an upstream that is no longer checked.
	if !reflect.DeepEqual(options, old.options) || u.Health == "" && old.Health != "" {
		u.Upstream = p.options.Edge.Upstream(options)
	}
	if u.Health == "" {
		return u
	}
	for i, server := range options.Servers {
		check := old.takeCheck(server)
		check.Aim(health.Target{
			Servers: u.Upstream, Index: i, Host: hostOf(&options, i), Path: u.Health,
			HTTP2: options.HTTP2, Secure: strings.HasPrefix(server, "https://"),
		})
		u.checks = append(u.checks, check)
	}
	return u
}

// takeCheck returns the running check of a server, or else a new one.
func (u *upstream) takeCheck(server string) *health.Check {
	for i, check := range u.checks {
		if check != nil && u.options.Servers[i] == server {
			u.checks[i] = nil
			return check
		}
	}
	return new(health.Check)
}

// stopChecks ends those that no successor has taken.
func stopChecks(upstreams map[string]*upstream) {
	for _, u := range upstreams {
		for _, check := range u.checks {
			if check != nil {
				check.Stop()
			}
		}
	}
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
