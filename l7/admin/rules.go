package admin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"seawall/counters/cluster"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/recent"
	"seawall/l7/internal/rulewords"
	"seawall/l7/policy"
)

// mostLiveRules bounds what every node compiles at each change.
const mostLiveRules = 2000

// Rules answers /api/rules, in the order in which they are tried.
type Rules struct {
	Rules []RuleInForce `json:"rules"`
}

// RuleInForce is a rule, and how it fares on this node.
type RuleInForce struct {
	Rule
	// Flags are its matchers as the commands take them.
	Flags string `json:"flags"`
	// Live is false for a rule of the policy file.
	Live    bool      `json:"live"`
	Until   time.Time `json:"until,omitzero"`
	Matches uint64    `json:"matches"`
}

// Preview answers /api/rules/preview. Its counts are of this node's requests in the last Seconds.
type Preview struct {
	Matched int64   `json:"matched"`
	Total   int64   `json:"total"`
	Seconds float64 `json:"seconds"`
	// Ranks and Addresses are of those that match.
	Ranks     map[string]int64 `json:"ranks"`
	Addresses int64            `json:"addresses"`
	Flags     string           `json:"flags"`
	// Warnings say whom the rule would harm, and why it may do less than was meant.
	Warnings []string `json:"warnings"`
}

// RuleOutcome answers the making of a rule.
type RuleOutcome struct {
	Outcome
	Name    string  `json:"name"`
	Preview Preview `json:"preview"`
}

func (s *Server) liveRules() map[string]cluster.Rule {
	live := map[string]cluster.Rule{}
	for _, r := range s.options.Changes.InForce().Rules {
		live[r.Name] = r
	}
	return live
}

func (s *Server) listRules(c call) (any, error) {
	list, live, matches := Rules{Rules: []RuleInForce{}}, s.liveRules(), s.options.Proxy.Insight().Screen.Matches()
	for i := range c.InForce.Rules {
		terms := new(c.InForce.Rules[i])
		if !c.hasToken {
			terms.Match = withoutSecrets(terms.Match)
		}
		stored, isLive := live[terms.Name]
		if until := cmp.Or(stored.Until, terms.Until); until.IsZero() || isLive || time.Now().Before(until) {
			list.Rules = append(list.Rules, RuleInForce{ruleOf(terms), rulewords.Flags(&terms.Match), isLive, wholeSeconds(until), matches[terms.Name]})
		}
	}
	return list, nil
}

// decodeRule returns a rule that the policy in force can take.
func (s *Server) decodeRule(body []byte, usualAction string) (change RuleChange, terms policy.Rule, d time.Duration, err error) {
	if err = decode(body, &change, `{"action":"deny","agent":"*bytespider*","duration":"1h"}`); err != nil {
		return change, terms, 0, err
	}
	change.Action = cmp.Or(strings.ToLower(change.Action), usualAction)
	change.Name = cmp.Or(change.Name, change.usualName())
	if terms, err = change.terms(); err == nil {
		err = s.options.Proxy.Insight().Screen.CheckRule(&terms)
	}
	if err != nil {
		return change, terms, 0, wrongMatcher(err)
	}
	d, err = decodeDuration(change.Duration)
	return change, terms, d, err
}

// wrongMatcher names the key without the places in its lists.
func wrongMatcher(err error) error {
	fault, isPlaced := errors.AsType[*policy.Error](err)
	if !isPlaced {
		return badRequest(err)
	}
	plain := policy.Error{Problem: fault.Problem}
	plain.Path = slices.DeleteFunc(slices.Clone(fault.Path), func(step string) bool { return strings.Trim(step, "0123456789") == "" })
	if fault.Known != nil {
		plain.Problem += "; want " + strings.Join(fault.Known, ", ")
	}
	return badRequest(&plain)
}

func (s *Server) previewRule(c call) (any, error) {
	_, terms, _, err := s.decodeRule(c.body, policy.ActionDeny.String())
	if err != nil {
		return nil, err
	}
	return s.preview(c.State, &terms), nil
}

func (s *Server) preview(state *State, rule *policy.Rule) Preview {
	insight := s.options.Proxy.Insight()
	p := Preview{Seconds: s.secondsOf(recent.Span), Flags: rulewords.Flags(&rule.Match), Warnings: []string{}}
	var isCut bool
	insight.Recent.Read(recent.Span, s.options.Edge.Now(), func(sample, _ []*recent.Request) {
		matched := slices.DeleteFunc(recent.Select(sample, rule.Match, insight.Screen.Atlas), func(r *recent.Request) bool {
			return state.InForce.Allow.Contains(r.Client) // it meets no rule
		})
		p.Total, p.Matched, p.Addresses, p.Ranks = whole(recent.Count(sample)), whole(recent.Count(matched)), recent.Addresses(matched), countByRank(matched)
		isCut = slices.ContainsFunc(sample, func(r *recent.Request) bool { return r.IsCut })
	})
	members, returning := p.Ranks[classifier.Member.String()], p.Ranks[classifier.Returning.String()]
	if rule.Action != policy.ActionTrust && members+returning > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("real people are among them: %d requests of members and %d of returning visitors; "+
			"the matcher rank: stranger would spare them", members, returning))
	}
	if crawled := p.Ranks[classifier.Crawler.String()]; rule.Action != policy.ActionTrust && crawled > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%d of them are from verified search engines", crawled))
	}
	if isCut && rule.Match.Any(func(m *policy.Match) bool { return len(m.Headers)+len(m.Query) > 0 }) {
		p.Warnings = append(p.Warnings, "long heads are not kept whole, nor cookies and credentials at all, so more requests may match")
	}
	p.Warnings = append(p.Warnings, state.InForce.Doubts(rule)...)
	return p
}

func whole(count float64) int64 { return int64(math.Round(count)) }

func countByRank(sample []*recent.Request) map[string]int64 {
	var sums [4]float64
	for _, r := range sample {
		sums[r.Rank] += r.Weight
	}
	counts := map[string]int64{}
	for rank, name := range policy.Ranks() {
		counts[name] = whole(sums[rank])
	}
	return counts
}

// secondsOf is shorter than the window while the process is young.
func (s *Server) secondsOf(window time.Duration) float64 {
	return hundredths(max(min(window, time.Since(s.started)), time.Second).Seconds())
}

func isInFile(state *State, name string) bool {
	return slices.ContainsFunc(state.Configured.Rules, func(r policy.Rule) bool { return r.Name == name })
}

func (s *Server) makeRule(c call) (any, error) {
	change, terms, d, err := s.decodeRule(c.body, "")
	if err != nil {
		return nil, err
	}
	live := s.liveRules()
	_, replaces := live[change.Name]
	switch {
	case isInFile(c.State, change.Name):
		return nil, problemf(http.StatusBadRequest, "the policy file has a rule named %s; choose another name", change.Name)
	case !replaces && len(live) >= mostLiveRules:
		return nil, problemf(http.StatusBadRequest, "there are %d live rules already; remove some, or move them to the policy file", mostLiveRules)
	}
	preview := s.preview(c.State, &terms)
	if err := s.options.Changes.SetRule(change.Name, change.text(), d); err != nil {
		return nil, err
	}
	notes := slices.Clone(preview.Warnings)
	if replaces {
		notes = append(notes, "it replaces the rule that had this name")
	}
	if c.InForce.DryRun && !terms.DryRun && terms.Action != policy.ActionTrust {
		notes = append(notes, "dry-run is on, so the rule only counts; seawall dry-run off ends that")
	}
	result := "the rule " + change.Name + " is in force"
	if terms.DryRun {
		result = "the rule " + change.Name + " only counts its matches"
	}
	return RuleOutcome{s.done(result, d, notes...), change.Name, preview}, nil
}

func (s *Server) removeRule(c call) (any, error) {
	const mostNamed = 20
	name, live := c.subject, s.liveRules()
	switch _, isLive := live[name]; {
	case !isLive && isInFile(c.State, name):
		return nil, problemf(http.StatusBadRequest, "the rule %s is in the policy file; take it out there, and reload", name)
	case !isLive:
		names := slices.Sorted(maps.Keys(live))
		return nil, problemf(http.StatusNotFound, "no live rule is named %q; there are: %s", name, cmp.Or(strings.Join(names[:min(len(names), mostNamed)], ", "), "none"))
	}
	if _, err := s.options.Changes.RemoveRule(name); err != nil {
		return nil, err
	}
	return s.done("the rule "+name+" is removed", 0), nil
}
