package configs

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"seawall/l7/geotest"
)

const sampleRules = `
shield: true
geo: [places.mmdb]
rules:
  - {name: monitor, from: [192.0.2.0/24, empty.txt], action: trust}
  - {name: spider, agent: "*bytespider*", action: Deny, until: 2027-01-31}
  - {name: cloud, asn: [64500], country: no, path: "*/blame/*", not: {rank: [member, returning]}, action: challenge}
  - {name: fleet, cohort: 00123e45, ja4: "t13d*", action: demote, dry-run: yes}
  - {agent: "*gptbot*", action: limit, rate: 30/m}
  - {name: nobody, from: empty.txt, action: deny}
limits: {operator: {rate: 9/s, by: [asn, cohort]}}
routes:
  - {name: bots, agent: "*bot*", not: [{path: /robots.txt}, {rank: crawler}], limits: operator}
  - {name: rest, path: "/*"}
`

func samplePlaces(t *testing.T) string {
	return string(geotest.File(t, map[string]mmdbtype.Map{"198.51.100.0/24": geotest.Place(64500, "Cloud", "NO")}))
}

func TestRules(t *testing.T) {
	places := samplePlaces(t)
	for form, text := range savedForms(sampleRules) {
		c := loadFile(t, text, "places.mmdb", places, "empty.txt", "# none\n")
		var got []string
		for _, rule := range c.Policy.Rules {
			got = append(got, fmt.Sprint(rule.Name, ": ", describeAction(&rule), ": ", describeMatch(&rule.Match)))
		}
		same(t, form, got, []string{
			"monitor: trust: from=1 range(s)", "spider: deny, until 2027-01-31T00:00:00Z: agent=*bytespider*",
			"cloud: challenge: */blame/* asn=64500 country=no not(rank=member,returning)", "fleet: demote, dry run: ja4=t13d* cohort=00123e45",
			"rule-5: limit 30/m: agent=*gptbot*", "nobody: deny: from=0 range(s)",
		})
		same(t, "warnings", c.Warnings, nil)
		same(t, "an empty list", c.Policy.Rules[5].Match.From.Contains(netip.MustParseAddr("192.0.2.1")), false)
	}
}

func TestBadRulesNameTheirLine(t *testing.T) {
	for rule, want := range map[string]string{
		"{agent: a}":                                "action is missing",
		"{action: deny}":                            "needs a matcher",
		"{agent: a, action: block}":                 "want trust",
		"{agent: [], action: deny}":                 "want a pattern",
		"{agent: a, action: limit}":                 "needs a rate",
		"{agent: a, action: deny, rate: 1/s}":       "only the action limit",
		"{asn: 64500, action: deny}":                "--geo",
		"{not: {country: DE}, action: deny}":        "--geo",
		"{cohort: 7f3a, action: deny}":              "eight hex digits",
		"{rank: members, action: deny}":             "did you mean member?",
		"{from: 192.0.2.0/33, action: deny}":        "want an address",
		"{from: [], action: deny}":                  "missing",
		"{path: /a, not: {}, action: deny}":         "want matchers",
		"{path: /a, not: {agnet: a}, action: deny}": "did you mean agent?",
		"{path: /a, action: deny, until: soon}":     "want a date",
		"{name: first, path: /a, action: deny}":     "two rules are named",
	} {
		flag, _ := folder(t, "policy.yaml", "rules:\n  - {name: first, path: /x, action: deny}\n  - "+rule)
		wantError(t, newLoader(t, upstream+flag).Load(keep(new(*Config))), "policy.yaml:3", want)
	}
	flag, _ := folder(t, "policy.yaml", "geo: places.csv", "places.csv", "network,asn")
	wantError(t, newLoader(t, upstream+flag).Load(keep(new(*Config))), "policy.yaml:1", "places.csv", "not in MaxMind's format")
}

func TestDoubtfulRulesGetAWarning(t *testing.T) {
	c := loadFile(t, "rules: [{agent: GPTBot, rank: stranger, action: demote}]")
	wantError(t, fmt.Errorf("%q", c.Warnings), "must be the whole User-Agent", "without the shield", "demote does nothing")
}
