package configs

import (
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"seawall/l7/policy"
)

const publishedRanges = "{\n\"prefixes\": [\n{\"ipv4Prefix\": \"192.0.2.0/27\"},\n{\"ipv6Prefix\": \"2001:db8::/64\"}\n]\n}\n"

func TestMembersAndCrawlers(t *testing.T) {
	c := loadFile(t, `
members: {cookies: "sid*", check: "/account?brief=1", header: X-Signed-In}
crawlers:
  listed: {agent: "*Listed*", addresses: [ranges.json, 198.51.100.7]}
  named: {agent: ["*a*", "*b*"], domains: ["*.Crawl.Example.", .b.example]}
  fetched: {agent: "*c*", addresses: "https://me:hunter2@c.example/r.json?key=hunter2", domains: c.example}
  yandexbot: off
`, "ranges.json", publishedRanges)
	same(t, "members", *c.Policy.Members, policy.Members{Cookies: []string{"sid*"}, Check: "/account?brief=1", Header: "X-Signed-In"})
	same(t, "named", c.Policy.Crawlers["named"], policy.Crawler{Agents: []string{"*a*", "*b*"}, Domains: []string{"crawl.example", "b.example"}})
	same(t, "URL", c.Policy.Crawlers["fetched"].AddressesURL, "https://me:hunter2@c.example/r.json?key=hunter2")
	same(t, "warnings", len(c.Warnings), 0)
	for addr, want := range map[string]bool{"192.0.2.31": true, "192.0.2.32": false, "2001:db8::1": true, "198.51.100.7": true} {
		same(t, addr, c.Policy.Crawlers["listed"].Addresses.Contains(netip.MustParseAddr(addr)), want)
	}
	shown := strings.Join(strings.Fields(c.String()), " ")
	for _, want := range []string{
		"sid* /account?brief=1 X-Signed-In", "listed *Listed* 3 ranges", "named *a*, *b* DNS under crawl.example, b.example",
		"fetched *c* the ranges at https://c.example/r.json, or DNS under c.example", "yandexbot off",
	} {
		same(t, want, strings.Contains(shown, want), true)
	}
	same(t, "shows a secret", strings.Contains(shown, "hunter2"), false)
}

func TestWrongMembersAndCrawlers(t *testing.T) {
	for content, want := range map[string]string{
		"members:":                                                      ":1: members: it needs cookies",
		"\nmembers: {cookies: sid}":                                     ":2: members: it needs check",
		"members: {cookie: sid}":                                        "did you mean cookies?",
		"members: {cookies: 'a, b', check: /}":                          "is not the name of a cookie",
		"members:\n  cookies: a\n  check: https://a/b":                  ":3: members.check: ",
		"members: {cookies: a, check: '/a b'}":                          "is not a path",
		"members: {cookies: a, header: 'X-A: 1'}":                       "is not the name of a header field",
		"members: {cookies: a, header: Set-Cookie}":                     "would be removed",
		"crawlers: {bingbt: off}":                                       "did you mean bingbot?",
		"crawlers: [a]":                                                 "want keys and values",
		"crawlers:\n  a:":                                               ":2: crawlers.a: agent is missing",
		"crawlers:\n  a: {agent: '*a*'}":                                ":2: crawlers.a: anyone can send",
		"crawlers: {a: {agent: '*', domains: a.example}}":               "matches every client",
		"crawlers: {a b: {agent: '*a*', domains: a.example}}":           "must be of letters",
		"crawlers: {bingbot: off, BingBot: off}":                        "two crawlers",
		"crawlers:\n a:\n  agent: a*\n  domains:\n  - a.b\n  - com":     ":6: crawlers.a.domains[1]: ",
		"crawlers: {a: {agent: a*, domains: 192.0.2.1}}":                "is not a domain",
		"crawlers: {a: {agent: a*, addresses: 'http://a.example/r'}}":   "crawlers.a.addresses: want an https URL",
		"crawlers: {a: {agent: a*, addresses: [https://a, https://b]}}": "addresses[1]: a crawler has one URL",
		"crawlers: {a: {agent: a*, addresses: 192.0.2}}":                "want an address",
		"crawlers: {a: {agent: a*, addresses: missing.json}}":           "cannot read",
		"crawlers: {a: {agent: a*, addresses: empty}}":                  "empty holds no address",
		"crawlers: {a: {agent: a*, addresses: damaged}}":                `damaged:3: "192.0.2/27"`,
	} {
		flag, _ := folder(t, "policy.yaml", content, "empty", "", "damaged", strings.Replace(publishedRanges, "2.0/", "2/", 1))
		wantError(t, newLoader(t, upstream+flag).Load(keep(new(*Config))), want)
	}
}

func TestAnAgentWithoutAWildcardGetsAWarning(t *testing.T) {
	warnings := loadFile(t, "crawlers: {a: {agent: ExampleBot, domains: a.example}}").Warnings
	same(t, "warned", len(warnings) == 1 && strings.Contains(warnings[0], `write "*ExampleBot*"`), true)
}

func TestACrawlersFileIsFollowed(t *testing.T) {
	flag, dir := folder(t, "policy.yaml", "crawlers: {a: {agent: a*, addresses: ranges}}", "ranges", "198.51.100.7\n")
	loader := newLoader(t, upstream+flag)
	var config *Config
	if err := loader.Load(keep(&config)); err != nil {
		t.Fatal(err)
	}
	for _, content := range []string{savedForms(publishedRanges)["UTF-16LE"], publishedRanges[:40], ""} {
		writeFile(t, filepath.Join(dir, "ranges"), content)
		_, _ = loader.Poll(keep(&config)) // the first poll only sees the change
		_, err := loader.Poll(keep(&config))
		same(t, "refused", err != nil, len(content) <= 40)
		same(t, "ranges in force", config.Policy.Crawlers["a"].Addresses.Len(), 2)
	}
}
