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
