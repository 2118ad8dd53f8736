package vet

import (
	"strings"

	"seawall/l7/internal/geo"
	"seawall/l7/policy"
)

const maxRules, longestRuleName = 20_000, 64

// CheckRule checks a rule by itself, for a policy whose files make the atlas. It returns nil or a *policy.Error.
func CheckRule(p *policy.Policy, atlas *geo.Atlas, rule *policy.Rule) error {
	c := checker{Policy: p, atlas: atlas}
	c.rule(nil, rule)
	return c.outcome()
}

// CheckMatch is CheckRule for a match, which may be empty.
func CheckMatch(p *policy.Policy, atlas *geo.Atlas, match *policy.Match) error {
	c := checker{Policy: p, atlas: atlas}
	c.match(nil, match)
	return c.outcome()
}

func (c *checker) rules(at place) {
	c.require(len(c.Rules) <= maxRules, at, "there are %d rules; the most is %d", len(c.Rules), maxRules)
	seen := map[string]bool{}
	for i := range c.Rules {
		rule := &c.Rules[i]
		c.require(!seen[rule.Name], at.item(i).in("name"), "two rules are named %q", rule.Name)
		seen[rule.Name] = true
		c.rule(at.item(i), rule)
	}
}

func (c *checker) rule(at place, rule *policy.Rule) {
	c.name(at.in("name"), rule.Name)
	c.require(len(rule.Name) <= longestRuleName && strings.Trim(rule.Name, ".") != "", at.in("name"), "a name has up to %d characters, and not only dots", longestRuleName)
	c.require(rule.Action.String() != "", at.in("action"), "a rule needs one of these actions: %s", strings.Join(policy.Actions(), ", "))
	isLimit := rule.Action == policy.ActionLimit
	c.require(!isLimit || !rule.Rate.Off(), at.in("rate"), "the action limit needs a rate, as in 30/m")
	c.require(isLimit || rule.Rate.Off(), at.in("rate"), "only the action limit has a rate")
	c.require(!rule.Match.IsEmpty(), at, `a rule needs a matcher, such as agent, path or from; for all requests, give the path "*"`)
	c.match(at, &rule.Match)
}
