package routing

import (
	"slices"

	"seawall/l7/policy"
)

// Rules is a list of rules, of which the first that matches acts.
type Rules struct {
	rules                []rule
	index                ruleIndex
	readsHost, readsPath bool
}

type rule struct {
	matcher
	action policy.Action
	dryRun bool
	// until is in Unix seconds, or 0.
	until int64
}

// NewRules indexes the rules.
func NewRules(rules []policy.Rule) *Rules {
	r := &Rules{rules: make([]rule, len(rules))}
	for i := range rules {
		compiled := &r.rules[i]
		*compiled = rule{matcher: newMatcher(&rules[i].Match), action: rules[i].Action, dryRun: rules[i].DryRun}
		if !rules[i].Until.IsZero() {
			compiled.until = rules[i].Until.Unix()
		}
		r.readsHost, r.readsPath = r.readsHost || compiled.readsHost, r.readsPath || compiled.readsPath
	}
	r.index = newRuleIndex(r.rules)
	return r
}

// Find returns the rule that acts, or -1: the strictest of any reading of the request. No doubtful match makes it trusted. m.Rules gets
// the dry runs that match, and the limits and demotions of the other readings. Find fails for more readings than the budget allows.
func (r *Rules) Find(m *Match, subject *Subject, unixSeconds int64, budget int) (acting int, ok bool) {
	m.Rules, m.host, m.path = m.Rules[:0], m.host[:0], m.path[:0]
	if r.readsHost {
		m.host = AppendHost(m.host, subject.Request.Host)
	}
	var forks reading
	if r.readsPath {
		forks = m.readPath(subject.Request)
	}
	acting = -1
	try := func(path []byte, byPathOnly bool) {
		m.candidates = r.index.appendCandidates(m.candidates[:0], subject, m.host, path)
		for _, i := range m.candidates {
			rule := &r.rules[i]
			if rule.until != 0 && unixSeconds >= rule.until || byPathOnly && rule.anyPath && rule.readsPath {
				continue
			}
			fit := rule.fit(m, subject, path)
			if fit == no || rule.action == policy.ActionTrust && (fit == maybe || forks != 0 && rule.readsPath) {
				continue
			}
			// A far-fetched reading meets only rules for its path, and of those only the ones before a rule for every path.
			if byPathOnly && rule.anyPath {
				if !rule.dryRun && fit == yes {
					return
				}
				continue
			}
			if !rule.dryRun && (acting < 0 || rule.action > r.rules[acting].action) {
				acting = int(i)
			}
			if (rule.dryRun || rule.action == policy.ActionLimit || rule.action == policy.ActionDemote) && !slices.Contains(m.Rules, int(i)) {
				m.Rules = append(m.Rules, int(i))
			}
			if !rule.dryRun && fit == yes {
				return
			}
		}
	}
	try(m.path, false)
	ok = forks&^odd == 0 || m.tryOtherReadings(subject.Request, forks, budget, try)
	m.Rules = slices.DeleteFunc(m.Rules, func(i int) bool { return i == acting })
	return acting, ok
}

// Filter is one match by itself, as a rule that denies would apply it.
type Filter struct{ rules *Rules }

// NewFilter takes a match that package vet has checked.
func NewFilter(match policy.Match) Filter {
	return Filter{NewRules([]policy.Rule{{Match: match, Action: policy.ActionDeny}})}
}

// Selects uses m for its buffers.
func (f Filter) Selects(m *Match, subject *Subject) bool {
	acting, _ := f.rules.Find(m, subject, 0, Quick)
	return acting == 0
}
