package admin

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7/internal/rulewords"
	"seawall/l7/policy"
)

// ruleVersion begins a stored rule, and JSON follows it.
const ruleVersion = "1 "

// Rule has the keys of a rule in the policy file.
type Rule struct {
	Name   string `json:"name,omitempty"`
	Action string `json:"action,omitempty"`
	Match
	Rate   string `json:"rate,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
}

// RuleChange makes or previews a rule. Without a name, it gets one that is the same for the same rule.
type RuleChange struct {
	Rule
	Duration string `json:"duration,omitempty"`
}

func (r *Rule) terms() (rule policy.Rule, err error) {
	rule.Name, rule.DryRun = r.Name, r.DryRun
	rule.Action, _ = policy.ParseAction(r.Action) // package vet lists the actions
	if r.Rate != "" {
		if rule.Rate, err = counters.ParseRate(r.Rate); err != nil {
			return rule, fmt.Errorf("rate: %w", err)
		}
	}
	rule.Match, err = r.Match.terms()
	return rule, err
}

func ruleOf(terms *policy.Rule) Rule {
	r := Rule{Name: terms.Name, Action: terms.Action.String(), Match: matchOf(&terms.Match), DryRun: terms.DryRun}
	if !terms.Rate.Off() {
		r.Rate = terms.Rate.String()
	}
	return r
}

// text is what is stored under the rule's name.
func (r Rule) text() string {
	r.Name = ""
	encoded, _ := json.Marshal(r) // texts always can be
	return ruleVersion + string(encoded)
}

// usualName leaves out the rate and the dry run, so that a change of those replaces the rule.
func (r Rule) usualName() string {
	r.Action, r.Rate, r.DryRun = strings.ToLower(r.Action), "", false
	return fmt.Sprintf("%s-%.3x", r.Action, sha256.Sum256([]byte(r.text())))
}

// ReadRule reads a live rule as it is stored. Whether a policy can take it is still to be checked.
func ReadRule(stored cluster.Rule) (policy.Rule, error) {
	text, isKnown := strings.CutPrefix(stored.Text, ruleVersion)
	var r Rule
	if !isKnown || decodeStrictly([]byte(text), &r) != nil {
		return policy.Rule{}, errors.New("it is damaged, or from a newer version of Seawall")
	}
	r.Name = stored.Name
	return r.terms()
}

// withoutSecrets hides the patterns for headers and queries, since a rule may trust whoever knows one.
func withoutSecrets(m policy.Match) policy.Match {
	m.Query, m.Headers, m.Not = maps.Clone(m.Query), maps.Clone(m.Headers), slices.Clone(m.Not)
	for _, byName := range []map[string][]string{m.Query, m.Headers} {
		for name := range byName {
			byName[name] = []string{"(hidden)"}
		}
	}
	for i := range m.Not {
		m.Not[i] = withoutSecrets(m.Not[i])
	}
	return m
}

// RuleForLog returns the terms of a live rule, without anything that may be a secret.
func RuleForLog(stored cluster.Rule) string {
	terms, err := ReadRule(stored)
	if err != nil {
		return "that cannot be read"
	}
	terms.Match = withoutSecrets(terms.Match)
	return strings.TrimPrefix(ruleOf(&terms).text(), ruleVersion)
}

// QuoteForShell makes one word of a text, for those who add to a [Suggestion]'s command.
func QuoteForShell(text string) string { return rulewords.Quote(text) }
