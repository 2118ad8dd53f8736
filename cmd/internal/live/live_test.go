package live

import (
	"net/netip"
	"reflect"
	"testing"
	"time"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7/policy"
	"seawall/netedge"
)

func perMinute(count int64) counters.Rate { return counters.Rate{Count: count, Per: time.Minute} }

func configured() *policy.Policy {
	shared := policy.Route{Rate: perMinute(100), Burst: 7}
	return &policy.Policy{
		Default: shared,
		Routes:  []policy.Route{shared, {Name: "own", Rate: perMinute(9), Burst: 3, OwnRate: true}},
		Limits: map[string]policy.Limit{
			"read": {Rate: perMinute(300), AnonymousRate: perMinute(120), Burst: 50},
			"busy": {Concurrent: 2},
		},
		Allow: netedge.NewAddrSet([]netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}),
	}
}

func TestOverrides(t *testing.T) {
	for _, c := range []struct {
		name string
		rate counters.Rate
		// change is nil for an override that fits nothing.
		change func(*policy.Policy)
	}{
		{"ip", perMinute(5), func(p *policy.Policy) { p.Default = policy.Route{Rate: perMinute(5)}; p.Routes[0] = p.Default }},
		{"ip:own", perMinute(5), func(p *policy.Policy) { p.Routes[1].Rate, p.Routes[1].Burst = perMinute(5), 0 }},
		{"read", perMinute(200), func(p *policy.Policy) {
			p.Limits["read"] = policy.Limit{Rate: perMinute(200), AnonymousRate: perMinute(120)}
		}},
		{"read", perMinute(5), func(p *policy.Policy) { p.Limits["read"] = policy.Limit{Rate: perMinute(5)} }},
		{"read", counters.Rate{}, func(p *policy.Policy) { p.Limits["read"] = policy.Limit{} }},
		{"busy", perMinute(5), nil},
		{"own", perMinute(5), nil},
		{"ip:", perMinute(5), nil},
	} {
		base, want := configured(), configured()
		if c.change != nil {
			c.change(want)
		}
		got, warnings := Policy(base, cluster.InForce{Overrides: []cluster.Override{{Name: c.name, Rate: c.rate}}})
		if !reflect.DeepEqual(got, want) || (len(warnings) == 1) != (c.change == nil) {
			t.Errorf("%s %v: got %+v and the warnings %q", c.name, c.rate, got, warnings)
		}
		if !reflect.DeepEqual(base, configured()) {
			t.Errorf("%s: the configured policy was modified", c.name)
		}
	}
}

func TestAllowsAddToTheListAndBansNeedNoPolicy(t *testing.T) {
	ranges, addr := []cluster.Range{{Prefix: netip.MustParsePrefix("203.0.113.0/24")}}, netip.MustParseAddr("203.0.113.7")
	base := configured()
	p, _ := Policy(base, cluster.InForce{Allows: ranges})
	if !p.Allow.Contains(addr) || !p.Allow.Contains(netip.MustParseAddr("192.0.2.1")) || base.Allow.Contains(addr) {
		t.Error("want both ranges allowed, in a set of its own")
	}
	if !SamePolicy(cluster.InForce{}, cluster.InForce{Bans: ranges}) || SamePolicy(cluster.InForce{}, cluster.InForce{Allows: ranges}) {
		t.Error("want a new policy for an allow, and none for a ban")
	}
}
