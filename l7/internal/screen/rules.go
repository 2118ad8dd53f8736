package screen

import (
	"slices"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/vet"
	"seawall/l7/policy"
)

// RulePrefix begins the name under which a rule's limit is counted.
const RulePrefix = "rule:"

// ruleSet is a list of rules with their counters.
type ruleSet struct {
	*routing.Rules
	bound []rule
}

type rule struct {
	name    string
	action  policy.Action
	demotes bool
	matches *ruleTally
	// limit is set for policy.ActionLimit.
	limit *limit
}

// CheckRule returns nil, or a *policy.Error that says why this policy cannot take the rule.
func (s *Screen) CheckRule(rule *policy.Rule) error { return vet.CheckRule(s.policy, s.Atlas, rule) }

// CheckMatch is CheckRule for a match.
func (s *Screen) CheckMatch(match *policy.Match) error {
	return vet.CheckMatch(s.policy, s.Atlas, match)
}

// SetRules replaces the rules with others that have been checked. Their counts go by their names.
func (s *Screen) SetRules(rules []policy.Rule) {
	if len(rules) == 0 {
		s.rules.Store(nil)
		return
	}
	rules = slices.Clone(rules)
	set := &ruleSet{bound: make([]rule, len(rules))}
	for i := range rules {
		terms := &rules[i]
		terms.DryRun = terms.DryRun || s.policy.DryRun && terms.Action != policy.ActionTrust
		set.bound[i] = rule{name: terms.Name, action: terms.Action, demotes: terms.Action == policy.ActionDemote && !terms.DryRun, matches: s.ruleTallies.of(terms.Name)}
		if terms.Action == policy.ActionLimit {
			set.bound[i].limit = s.ruleLimit(terms)
		}
	}
	set.Rules = routing.NewRules(rules)
	s.rules.Store(set)
}

func (s *Screen) ruleLimit(terms *policy.Rule) *limit {
	name := RulePrefix + terms.Name
	l := &limit{Limit: policy.Limit{Rate: terms.Rate, DryRun: terms.DryRun}, name: name, tally: s.tallies.of(name), item: `"` + name + `"`}
	spec := counters.LimitSpec{Name: name, Algorithm: counters.SlidingWindow, Rate: terms.Rate, DryRun: terms.DryRun, OnRedisError: s.policy.OnRedisError}
	l.own, l.detached = newRateCounter(s.table.Limit(spec), "the rule's rate"), l
	return l
}

// findRules has no effect beyond the state, as it runs again once a rank is known. It says why a path has too many readings to try.
func (s *Screen) findRules(p *State, set *ruleSet, now counters.Instant) Reason {
	seconds := s.unixSeconds(now)
	acting, ok := set.Find(&p.match, &p.Subject, seconds, routing.Quick)
	if !ok && !s.affords(p, now) {
		return Rate
	} else if !ok {
		acting, ok = set.Find(&p.match, &p.Subject, seconds, routing.Thorough)
	}
	if !ok {
		return Malformed
	}
	p.rules, p.Rule, p.Action = p.rules[:0], "", 0
	for _, i := range p.match.Rules {
		p.rules = append(p.rules, &set.bound[i])
	}
	if acting < 0 || p.WantsRank {
		return None
	}
	r := &set.bound[acting]
	p.rules, p.Rule, p.Action = append(p.rules, r), r.name, r.action
	if r.action == policy.ActionTrust {
		p.SetRank(classifier.Member)
	}
	return None
}

// applyRules counts the matches and denies. The later stages and the shield see to the other actions.
func (p *State) applyRules() Step {
	for _, r := range p.rules {
		r.matches.add(p.Loop)
		p.Demoted = p.Demoted || r.demotes
		refusal := Refusal{Reason: Denied, Setting: "the rule's action", Rule: r.name}
		switch acts := r.name == p.Rule; {
		case r.action == policy.ActionDeny && acts:
			return p.refuse(refusal)
		case r.action == policy.ActionDeny:
			p.Spared = append(p.Spared, refusal)
		case r.action == policy.ActionChallenge && !acts:
			refusal.Reason = Challenge
			p.Spared = append(p.Spared, refusal)
		}
	}
	return Pass
}

func (p *State) listRuleCharges() {
	for _, r := range p.rules {
		if r.limit != nil {
			p.addCharge(r.limit, r.limit.own, counters.Key{})
		}
	}
}

// Matches returns how many requests each rule that was ever in force has matched, by its name.
func (s *Screen) Matches() map[string]uint64 { return s.ruleTallies.sums() }
