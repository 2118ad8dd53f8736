package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"seawall/counters"
)

// Rule acts on the requests that it matches, whatever their route.
type Rule struct {
	Name   string
	Match  Match
	Action Action
	// Rate belongs to ActionLimit, and is one count for all requests that match.
	Rate counters.Rate
	// DryRun counts the matches, and leaves the request to the next rule.
	DryRun bool
	// Until is when the rule ends, or zero.
	Until time.Time
}

// Action is what a rule does.
type Action uint8

// The actions, from the mildest. The zero Action is none.
const (
	// ActionTrust ranks a request as a member's.
	ActionTrust Action = iota + 1
	// ActionDemote gives it only the upstream's time that nobody else wants.
	ActionDemote
	ActionLimit
	ActionChallenge
	ActionDeny
)

// Actions returns the names of the actions, in their order.
func Actions() []string { return []string{"trust", "demote", "limit", "challenge", "deny"} }

// ParseAction reads a name in any letter case.
func ParseAction(text string) (action Action, ok bool) {
	action = Action(slices.Index(Actions(), strings.ToLower(text)) + 1)
	return action, action != 0
}

func (a Action) String() string {
	if a == 0 || a > ActionDeny {
		return ""
	}
	return Actions()[a-1]
}

// RulesChallenge reports whether any of the rules demands a proof of work.
func RulesChallenge(rules []Rule) bool {
	return slices.ContainsFunc(rules, func(r Rule) bool { return r.Action == ActionChallenge })
}

// Doubts says why a valid rule may not do under this policy what was meant.
func (p *Policy) Doubts(rule *Rule) (doubts []string) {
	hasSeats := p.Shield
	for _, pool := range p.Pools {
		hasSeats = hasSeats || pool.Seats != 0
	}
	if rule.Action == ActionDemote && !hasSeats {
		doubts = append(doubts, "demote does nothing without a queue; turn the shield on")
	}
	return append(doubts, p.MatchDoubts(&rule.Match)...)
}

// MatchDoubts is Doubts for the matchers alone.
func (p *Policy) MatchDoubts(match *Match) (doubts []string) {
	if !p.Shield && match.Any(func(m *Match) bool { return len(m.Ranks) > 0 }) {
		doubts = append(doubts, "without the shield, sessions, cookies and search engines earn no rank, so most people are strangers")
	}
	match.Any(func(m *Match) bool {
		for _, agent := range m.Agents {
			if agent != "" && !strings.ContainsAny(agent, "*/") {
				doubts = append(doubts, fmt.Sprintf("%q must be the whole User-Agent; for one that contains it, write %q", agent, "*"+agent+"*"))
			}
		}
		return false
	})
	return doubts
}
