package configs

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"seawall/l7"
	"seawall/l7/policy"
)

// loadSites has no --upstream.
func loadSites(t *testing.T, content string, files ...string) *Config {
	t.Helper()
	flag, _ := folder(t, append([]string{"policy.yaml", content}, files...)...)
	return load(t, flag)
}

func routeNamed(t *testing.T, c *Config, name string) *policy.Route {
	t.Helper()
	i := slices.IndexFunc(c.Policy.Routes, func(r policy.Route) bool { return r.Name == name })
	if i < 0 {
		t.Fatalf("no route is named %s in:\n%s", name, c)
	}
	return &c.Policy.Routes[i]
}

func wantExplained(t *testing.T, c *Config, url string, parts ...string) {
	t.Helper()
	text, err := l7.Explain(c.Policy, l7.ExplainRequest{Method: "GET", URL: url})
	for _, part := range parts {
		if err != nil || !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("%s: want %q, got %v and:\n%s", url, part, err, text)
		}
	}
}

func TestRoutesInheritFromTheirSite(t *testing.T) {
	c := loadSites(t, `
limits: {shared: {rate: 9/s}}
routes: [{name: dotfiles, path: "/.git*", deny: true}]
sites:
  - hosts: [Example.com, "*.example.com"]
    upstream: 127.0.0.1:8000
    max_body: 1MiB
    rate: 5/s
    basic_auth: users
    limits: [shared]
    response_headers: {X-A: a, X-B: b}
    error_pages: {502: down.html, 5xx: other.txt}
    routes:
      - {name: open, path: /open, basic_auth: off, response_headers: {x-b: ""}}
      - {name: health, path: /health, exempt: true}
      - {name: own, path: /own, rate: 1/s, upstream: 127.0.0.1:9090}
  - hosts: old.example.com
    redirect: https://example.com{uri}
    routes: [{name: kept, path: /kept, upstream: 127.0.0.1:8000}]
`, "users", "ann:"+shaHash, "down.html", "\ufeff<p>down", "other.txt", "other")
	same(t, "warnings", c.Warnings, nil)
	open, own := routeNamed(t, c, "example.com.open"), routeNamed(t, c, "example.com.own")
	same(t, "inherited", []any{open.Upstream, open.MaxBody, open.RateName(), open.Limits}, []any{"127.0.0.1:8000", int64(1 << 20), "example.com", []string{"shared"}})
	same(t, "fields", open.ResponseHeaders, map[string]string{"X-A": "a", "x-b": ""})
	same(t, "passwords", []bool{open.BasicAuth != nil, own.BasicAuth != nil}, []bool{false, true})
	same(t, "its own rate", own.RateName(), "example.com.own")
	same(t, "an exempt route's limits", len(routeNamed(t, c, "example.com.health").Limits), 0)
	same(t, "502", *own.ErrorPages[502], policy.Reply{Status: 502, ContentType: "text/html; charset=utf-8", Body: []byte("<p>down")})
	same(t, "504", string(own.ErrorPages[504].Body), "other")
	same(t, "upstreams", len(c.Policy.Upstreams), 2)

	wantExplained(t, c, "http://a.b.EXAMPLE.com.:8080/", "site: example.com", "127.0.0.1:8000", "password")
	wantExplained(t, c, "http://old.example.com/x", "site: old.example.com", "redirect: 302 to https://example.com{uri}")
	wantExplained(t, c, "http://old.example.com/kept", "upstream: 127.0.0.1:8000")
	wantExplained(t, c, "http://old.example.com/.git", "403 denied")
	wantExplained(t, c, "http://notexample.com/", "404 no_route")
}

func TestWrongSitesAreNamed(t *testing.T) {
	const app = "upstream: 127.0.0.1:3000, "
	for site, want := range map[string]string{
		"{" + app + "}":                                             "sites[1]: want a site",
		"{hosts: b}":                                                "the site b needs an upstream",
		"{" + app + "hosts: [b, A.]}":                               "sites[1].hosts[1]: the site a has the host A. already",
		"{" + app + "hosts: 'b:80'}":                                "no scheme or port",
		"{" + app + "hosts: 'b.*'}":                                 "is not a host",
		"{" + app + "hosts: bücher.example}":                        "xn--",
		"{" + app + "hosts: '*.b', tls: acme}":                      "only for whole names",
		"{" + app + "hosts: b, tls: on}":                            "want acme",
		"{" + app + "hosts: b, preset: gitlab}":                     "gitea",
		"{hosts: b, upstream: app}":                                 `sites[1].upstream: there is no upstream "app"`,
		"{hosts: b, upstream: '127.0.0.1:8080'}":                    "Seawall's own address",
		"{hosts: b, redirect: example.com}":                         "is not a location",
		"{hosts: b, redirect: 'https://b{query}'}":                  "is not a location",
		"{hosts: b, redirect: 'https://b{url}'}":                    "did you mean {uri}",
		"{hosts: b, redirect: {to: /, status: 200}}":                "sites[1].redirect.status",
		"{hosts: b, redirect: /, reply: {text: a}}":                 "not both",
		"{" + app + "hosts: b, error_pages: {200: a}}":              "the status of an error",
		"{" + app + "hosts: b, error_pages: {502: a}}":              "cannot read",
		"{" + app + "hosts: b, strip_prefix: '/a/*'}":               "no wildcard",
		"{" + app + "hosts: b, request_headers: {Host: ''}}":        "is not a host",
		"{" + app + "hosts: b, request_headers: {Connection: a}}":   "manages Connection",
		"{" + app + "hosts: b, members: {cookies: a}}":              "sites[1].members: it needs check",
		"{" + app + "hosts: b, routes: [{path: /a, limits: gone}]}": "sites[1].routes[0].limits",
	} {
		flag, _ := folder(t, "policy.yaml", "sites:\n- {"+app+"hosts: a}\n- "+site)
		if strings.Contains(want, "own address") {
			wantError(t, newLoader(t, flag).Load(keep(new(*Config))), want)
			continue
		}
		wantError(t, newLoader(t, flag).Load(keep(new(*Config))), "policy.yaml:3: ", want)
	}
}

func TestADomainIsAWholeSite(t *testing.T) {
	c := load(t, upstream+"--domain Git.example.com --domain code.example.com --preset Gitea")
	same(t, "warnings", c.Warnings, nil)
	same(t, "ordered", c.Certificates.Ordered, []string{"git.example.com", "code.example.com"})
	same(t, "listeners", []any{c.Listeners[0].Addr, c.Listeners[0].SiteTLS, c.Listeners[1].Addr, c.Listeners[1].SiteTLS, c.Listeners[1].Answers.SecurePort},
		[]any{":443", true, ":80", false, 443})
	same(t, "shield and members", []any{c.Policy.Shield, c.Policy.Sites[0].Members.Check}, []any{true, "/user/settings"})
	wantExplained(t, c, "https://code.example.com/a/b/blame/main", "limit: costly:")
	wantExplained(t, c, "/user/login", "site: git.example.com")
	wantExplained(t, c, "https://203.0.113.7/", "404 no_route")
	same(t, "a shield that is turned off", load(t, upstream+"--preset gitea --shield=off").Policy.Shield, false)
	wantError(t, newLoader(t, "--domain a.example").Load(keep(new(*Config))), "--domain: the site a.example needs an upstream")
	wantError(t, newLoader(t, upstream+"--domain https://a.example").Load(keep(new(*Config))), "no scheme or port")
}

func TestAPresetIsAPolicyFileAndGivesWay(t *testing.T) {
	for _, name := range PresetNames() {
		text, err := Preset(name)
		if err != nil {
			t.Fatal(err)
		}
		printed, named := loadFile(t, text), load(t, upstream+"--preset "+name)
		same(t, name+": warnings", printed.Warnings, nil)
		same(t, name, printed.Policy, named.Policy)
	}
	c := loadFile(t, "preset: gitea\nmembers: {check: /git/user/settings}\nlimits: {costly: {rate: 7/s}}\nroutes: [{name: login, path: /user/login}]")
	same(t, "warnings", c.Warnings, nil)
	same(t, "members", *c.Policy.Members, policy.Members{Cookies: []string{"i_like_gitea", "session"}, Check: "/git/user/settings"})
	same(t, "a domain's members", loadFile(t, "domain: a.example\npreset: gitea\nmembers: {check: /git/user/settings}").Policy.Sites[0].Members, c.Policy.Members)
	same(t, "limit", c.Policy.Limits["costly"].Rate, perSecond(7))
	same(t, "routes", []string{c.Policy.Routes[0].Name, routeNamed(t, c, "gitea-login").Limits[0]}, []string{"login", "login"})
}

func TestAPresetKeepsToItsSitesAndIsNotHiddenSilently(t *testing.T) {
	c := loadFile(t, "preset: gitea\nsites: [{hosts: a.example}, {hosts: b.example, preset: off}]")
	same(t, "another site's members", c.Policy.MembersOn(routeNamed(t, c, "b.example")), (*policy.Members)(nil))
	c = loadFile(t, "preset: wordpress\nroutes: [{path: '/*', cache: {ttl: 10s}}]")
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "hides the preset's route xmlrpc") {
		t.Errorf("got %q", c.Warnings)
	}
	same(t, "a replaced route", loadFile(t, "preset: wordpress\nroutes: [{path: '*/xmlrpc.php*', limits: login}]").Warnings, nil)
}

func TestATTLBringsACacheForItsRouteAlone(t *testing.T) {
	const routes = "routes: [{path: /a, cache: {ttl: 10s}}, {path: /b}]\n"
	p := loadFile(t, routes).Policy
	same(t, "by default", []any{p.CacheSize, p.Routes[0].Cache.Off, p.Routes[1].Cache.Off, p.Default.Cache.Off}, []any{int64(ttlCacheSize), false, true, true})
	same(t, "with a size", loadFile(t, routes+"cache_size: 1MiB").Policy.Routes[1].Cache.Off, false)
	same(t, "warnings with the cache off", len(loadFile(t, routes+"cache_size: off").Warnings), 1)
}

func TestAThousandSitesLoad(t *testing.T) {
	var text strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&text, "- {hosts: [s%d.example], upstream: '127.0.0.1:%d', preset: wordpress}\n", i, 10000+i)
	}
	wantExplained(t, loadSites(t, "sites:\n"+text.String()), "http://s999.example/?s=a", "127.0.0.1:10999", "limit: s999.example.search:")
}

func TestIncludedFiles(t *testing.T) {
	flag, dir := folder(t, "policy.yaml", "rate: 5/s\ninclude: ['*.yaml', 'none/*.yaml', more/limits.yml]\nsites: [{hosts: last, reply: {status: 204}}]",
		"a.yaml", "\ufeff# one site\r\nhosts: a\r\nupstream: app\r\n",
		"b.yaml", "- {hosts: b, upstream: app, limits: x}",
		"c.yaml", "include: policy.yaml\nupstreams: {app: '127.0.0.1:3000'}\nsites: {hosts: c, upstream: app}",
		".#c.yaml", "an editor's")
	if err := os.Mkdir(filepath.Join(dir, "more"), 0o700); err != nil {
		t.Fatal(err)
	}
	writeFile(t, dir+"/more/keys", "203.0.113.7")
	limits := writeFile(t, dir+"/more/limits.yml", "limits: {x: {rate: 1/s}}\ndeny: keys")
	var names []string
	for _, site := range load(t, flag).Policy.Sites {
		names = append(names, site.Name)
	}
	same(t, "sites", names, []string{"a", "b", "c", "last"})

	for content, want := range map[string][]string{
		"\nrate: 6/s":                        {"limits.yml:2: rate: already set in ", "policy.yaml:1"},
		"upstreams: {app: 'a:1'}":            {"limits.yml:1: upstreams.app: already set in ", "c.yaml:2"},
		"limits: {y: {rate: 1/s}}":           {"b.yaml:1: ", `no limit "x"`},
		"limits:\n  x:\n    rate: fast":      {"limits.yml:3: limits.x.rate"},
		"limits: {x: {rate: 1/s}}\nsiets: a": {"limits.yml:2", "did you mean sites"},
		"version: 2":                         {"limits.yml:1", "version 1"},
		"include: gone.yaml":                 {"limits.yml:1: include: cannot read"},
		"a: [":                               {"limits.yml:1: not YAML"},
	} {
		writeFile(t, limits, content)
		wantError(t, newLoader(t, flag).Load(keep(new(*Config))), want...)
	}
}

func TestAChangeAmongIncludedFilesIsAChangeOfThePolicy(t *testing.T) {
	flag, dir := folder(t, "policy.yaml", "include: '*.site'", "a.site", "{hosts: a, reply: {status: 204}}")
	loader := newLoader(t, flag)
	c := mustLoad(t, loader)
	reload := func() (err error) {
		for range 3 {
			if _, load := loader.PollPolicy(); load != nil {
				err = load(keep(&c))
			}
		}
		return err
	}
	same(t, "with no change", reload(), nil)
	writeFile(t, dir+"/b.site", "{hosts: b}")
	wantError(t, reload(), "b.site:1")
	same(t, "an error is reported once", reload(), nil)
	writeFile(t, dir+"/b.site", "{hosts: b, reply: {status: 410}}")
	same(t, "once mended", []any{reload(), len(c.Policy.Sites)}, []any{nil, 2})
	if err := os.Remove(dir + "/a.site"); err != nil {
		t.Fatal(err)
	}
	same(t, "after a removal", []any{reload(), len(c.Policy.Sites)}, []any{nil, 1})
}

func TestVariablesInValues(t *testing.T) {
	flag, _ := folder(t, "policy.yaml", `
redis: "redis://:${env:PASSWORD}@127.0.0.1:6379"
rate: ${env:RATE:-7/s}
response_headers: {X-A: "${env:ODD} $${env:PLAIN} ${other}"}`)
	c := load(t, "PASSWORD=hunter2 ODD=a:{b}#${env:PASSWORD} "+upstream+flag)
	same(t, "values", []any{c.Redis.URL, c.Policy.Default.Rate, c.Policy.ResponseHeaders["X-A"]},
		[]any{"redis://:hunter2@127.0.0.1:6379", perSecond(7), "a:{b}#${env:PASSWORD} ${env:PLAIN} ${other}"})
	wantError(t, newLoader(t, "ODD=1 "+upstream+flag).Load(keep(&c)), "policy.yaml:2: redis: the variable PASSWORD is not set")
	if err := newLoader(t, "PASSWORD=a ODD=1 RATE=hunter2 "+upstream+flag).Load(keep(&c)); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("want an error without the variable's value, got %v", err)
	}
	if _, err := newLoader(t, flag).Remote(); err != nil {
		t.Errorf("a call of the admin port needs the proxy's variables: %v", err)
	}
}

func TestTheDescriptionHoldsNoVariablesValue(t *testing.T) {
	flag, _ := folder(t, "policy.yaml", `
rules: [{headers: {X-Token: "${env:T}"}, action: trust}]
routes: [{path: "/hook/${env:T}", redirect: "/to/${env:T}"}]`)
	if text := load(t, "T=hunter2 "+upstream+flag).String(); strings.Contains(text, "hunter2") || strings.Count(text, "${env:T}") != 3 {
		t.Error(text)
	}
}

func FuzzVariables(f *testing.F) {
	f.Add("a${env:A}$${env:B}${env:C:-c}")
	f.Fuzz(func(t *testing.T, typed string) {
		escaped := strings.ReplaceAll(typed, "${env:", "$${env:")
		if got, err := expandVariables(escaped, Host{}); err != nil || got != typed && !strings.Contains(typed, ":-") {
			t.Errorf("%q, escaped, gave %q, %v", typed, got, err)
		}
	})
}

// shaHash is that of "secret".
const shaHash = "{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="

func TestPasswordFiles(t *testing.T) {
	auth, err := parsePasswords([]byte("\ufeff# staff\r\n\r\n ann:" + shaHash + " \r\nbo b:" + shaHash + ":a comment"))
	if err != nil {
		t.Fatal(err)
	}
	same(t, "users", auth.Users, map[string]string{"ann": shaHash, "bo b": shaHash})
	for _, line := range []string{"ann:hunter2", "hunter2", "ann:$2y$10$hunter2", ":" + shaHash, "bob:" + shaHash} {
		_, err := parsePasswords([]byte("bob:" + shaHash + "\n" + line))
		if err == nil || !strings.HasPrefix(err.Error(), "2: ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: want an error that names the line and no password, got %v", line, err)
		}
	}
}

func FuzzPasswordFile(f *testing.F) {
	f.Add([]byte("# a\nann:" + shaHash + ":b\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		auth, err := parsePasswords(content)
		for name := range cmp.Or(auth, new(policy.BasicAuth)).Users {
			if err != nil || name == "" || strings.Contains(name, ":") || !policy.IsPasswordHash(auth.Users[name]) {
				t.Errorf("took %q with %q", name, auth.Users[name])
			}
		}
	})
}
