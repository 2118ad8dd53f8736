package configs

import (
	"strings"
	"testing"
)

func TestRoutesAndLimitsThatProtectNothingGetAWarning(t *testing.T) {
	for content, want := range map[string]string{
		"routes: [{methods: [GET, pots]}]":                                        ":1: routes[0].methods: POTS is not a usual method; did you mean POST?",
		"routes: [{methods: ANY}]":                                                "leave methods out",
		"routes: [{path: '/items/:id'}]":                                          "the only wildcard is *",
		"routes: [{path: '/items/{id}/edit'}]":                                    "the only wildcard is *",
		"routes: [{path: '/api/.*'}]":                                             "the only wildcard is *",
		`routes: [{path: '/*\.php$'}]`:                                            "the only wildcard is *",
		"routes: [{host: .app.example}]":                                          `[app.example, "*.app.example"]`,
		"routes:\n- {name: api, path: '/api/*'}\n- {path: /API/v1/login}":         ":3: routes[1]: the route api takes these requests first",
		"routes: [{name: all}, {host: a.example, query: {a: b}}]":                 "the route all takes",
		"routes: [{path: '/a/*', methods: [PUT, GET]}, {path: /a, methods: put}]": "the route route-1 takes",
		"limits:\n  login: {rate: 1/m}":                                           ":2: limits.login: no route names this limit",

		"routes: [{path: ['/.well-known/*', '/v1/a:cancel', '/index.*', '/$metadata'], methods: [PURGE, PROPFIND, QUERY]}]": "",
		"routes: [{path: '/a/*', methods: GET}, {path: '/a/*'}, {path: /ab}, {path: [/a/b, /c]}, {name: rest}]":             "",
		"routes: [{host: a.example}, {headers: {X-A: b}}, {query: {a: b}}, {host: b.example}, {path: /a}]":                  "",
		"limits: {a: {rate: 1/m}, b: {rate: 1/m}}\nroutes: [{limits: a, cache: {miss_limit: b}}]":                           "",
	} {
		warnings := loadFile(t, content).Warnings
		if len(warnings) != min(1, len(want)) || !strings.Contains(strings.Join(warnings, ""), want) {
			t.Errorf("%s: got %q, want %q", content, warnings, want)
		}
	}
	same(t, "warnings of a long file", len(loadFile(t, "routes:"+strings.Repeat("\n- {path: /a}", 50)).Warnings), mostDoubts)
}

func TestARouteThatSeemsToForgetItsUpstreamGetsAWarning(t *testing.T) {
	for routes, want := range map[string]string{
		"{path: /api/login, rate: 1/s}, {name: api, path: '/api/*', upstream: a}":     "routes[0]: it sends to default some requests that the route api would send to a",
		"{host: a.example, path: /login}, {host: a.example, upstream: a}, {path: /b}": "routes[0]: it sends to default",
		"{path: /login}, {host: a.example, upstream: a}":                              "routes[0]: it sends to default",
		"{host: a.example, upstream: a}, {host: b.example}":                           "routes[1]: it is the only route without an upstream",
		"{path: /a, upstream: a}, {path: /b}, {path: /c, upstream: a}":                "routes[1]: it is the only route",

		"{path: /api/login, upstream: default}, {path: '/api/*', upstream: a}":           "",
		"{path: /api/secret, deny: true}, {path: '/api/*', upstream: a}":                 "",
		"{path: /login, rate: 1/s}, {path: '/api/*', upstream: a}":                       "",
		"{path: /a, upstream: a}, {path: /b, upstream: a}, {name: rest, max_body: 1MiB}": "",
	} {
		warnings := loadFile(t, "upstreams: {a: 'a:1'}\nroutes: ["+routes+"]").Warnings
		if len(warnings) != min(1, len(want)) || !strings.Contains(strings.Join(warnings, ""), want) {
			t.Errorf("%s: got %q, want %q", routes, warnings, want)
		}
	}
}

func TestWithoutADefaultEveryRouteNamesItsUpstream(t *testing.T) {
	for routes, want := range map[string]string{
		"[{path: /a, upstream: a}, {path: /b}]": ":2: routes[1]: it needs an upstream of its own",
		"[{path: /b}]":                          "no upstream: ",
	} {
		flag, _ := folder(t, "policy.yaml", "upstreams: {a: 'a:1'}\nroutes: "+routes)
		wantError(t, newLoader(t, flag).Load(keep(new(*Config))), want)
	}
}

func TestListenersThatAFlagReplacesGetAWarning(t *testing.T) {
	same(t, "git.yaml", load(t, "--config git.yaml --listen :80").Warnings,
		[]string{"git.yaml:7: listeners[1]: --listen replaces this listener, so nothing is relayed from :2222 to the upstream ssh"})
	flag, _ := folder(t, "policy.yaml", "listeners: [81, {addr: 82}, {addr: 83, bans: request}]")
	warnings := load(t, "SEAWALL_LISTEN=:80 "+upstream+flag).Warnings
	if len(warnings) != 1 || !strings.Contains(warnings[0], "listeners[2]: SEAWALL_LISTEN replaces this listener, and its settings") {
		t.Errorf("got %q", warnings)
	}
}

func TestADenyListThatCoversATrustedProxyGetsAWarning(t *testing.T) {
	for content, want := range map[string]string{
		"trusted_proxy: 10.1.0.0/24\ndeny: 10.0.0.0/8":                                      ":2: deny: the deny list covers addresses of the trusted proxy 10.1.0.0/24",
		"trusted_proxy: 10.1.0.0/24\ndeny: 10.1.0.7":                                        "trusted proxy 10.1.0.0/24",
		"deny: '2001:db8::/32'\nlisteners: [{addr: ':8081', trusted_proxy: '2001:db8::1'}]": "trusted proxy 2001:db8::1",
		"trusted_proxy: 10.1.0.0/24\ndeny: 10.2.0.0/24":                                     "",
		"trusted_proxy: 10.1.0.0/24\ndeny: 0.0.0.0/0\nallow: 10.0.0.0/8":                    "",
	} {
		warnings := loadFile(t, content).Warnings
		if len(warnings) != min(1, len(want)) || !strings.Contains(strings.Join(warnings, ""), want) {
			t.Errorf("%s: got %q, want %q", content, warnings, want)
		}
	}
}
