package routing

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

func TestAHostFindsTheSiteThatFitsBest(t *testing.T) {
	names := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab"}), 1, 3), func(labels []string) string { return strings.Join(labels, ".") })
	patterns := rapid.OneOf(names, rapid.Map(names, func(name string) string { return "*." + name }), rapid.Just("*"))
	rapid.Check(t, func(t *rapid.T) {
		hosts, host := rapid.SliceOfNDistinct(patterns, 1, 8, rapid.ID).Draw(t, "sites"), names.Draw(t, "host")
		var sites []policy.Site
		var routes []policy.Route
		want, best := len(hosts), -1
		for i, pattern := range hosts {
			sites, routes = append(sites, policy.Site{Hosts: []string{pattern}}), append(routes, policy.Route{Site: i + 1})
			if suffix, isWild := strings.CutPrefix(pattern, "*"); (pattern == host || isWild && strings.HasSuffix(host, suffix)) && len(suffix) > best {
				want, best = i, len(suffix)
			}
		}
		spelled := rapid.SampledFrom([]string{host, strings.ToUpper(host), host + ".", host + ":8080"}).Draw(t, "spelling")
		var m Match
		New(routes, sites...).Route(&m, &Subject{Request: &wire.Request{Method: []byte("GET"), Target: []byte("/"), Host: []byte(spelled)}}, Quick)
		if len(m.Routes) != 1 || m.Routes[0] != want {
			t.Fatalf("got the routes %v, want %d", m.Routes, want)
		}
	})
}
