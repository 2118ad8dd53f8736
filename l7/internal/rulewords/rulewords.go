// Package rulewords writes a match as the flags of seawall rule.
package rulewords

import (
	"maps"
	"slices"
	"strings"

	"seawall/l7/policy"
)

// SuggestedTerm is how long a suggested rule lasts.
const SuggestedTerm = "1h"

// Command returns the command that makes a suggested rule. A shell takes a client's text in it for text.
func Command(action policy.Action, m *policy.Match) string {
	return "seawall rule " + action.String() + " " + Flags(m) + " --for " + SuggestedTerm
}

// Flags returns the matchers. Of a long list of addresses it has only the first.
func Flags(m *policy.Match) string {
	var flags []string
	for _, c := range conditions(m) {
		flags = append(flags, "--"+c[0]+" "+Quote(c[1]))
	}
	for i := range m.Not {
		var all []string
		for _, c := range conditions(&m.Not[i]) {
			all = append(all, c[0]+"="+c[1])
		}
		flags = append(flags, "--not "+Quote(strings.Join(all, " and ")))
	}
	return strings.Join(flags, " ")
}

// conditions returns pairs of a flag's name and its value.
func conditions(m *policy.Match) (pairs [][2]string) {
	joined := func(name string, values []string) {
		if len(values) > 0 {
			pairs = append(pairs, [2]string{name, strings.Join(values, ",")})
		}
	}
	each := func(name, prefix string, values []string) {
		for _, value := range values {
			pairs = append(pairs, [2]string{name, prefix + value})
		}
	}
	joined("cohort", m.Cohorts)
	each("agent", "", m.Agents)
	joined("ja4", m.JA4s)
	joined("from", Ranges(m))
	joined("asn", m.ASNs)
	joined("country", m.Countries)
	joined("host", m.Hosts)
	joined("methods", m.Methods)
	each("path", "", m.Paths)
	for _, name := range slices.Sorted(maps.Keys(m.Query)) {
		each("query", name+"=", m.Query[name])
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		each("header", name+": ", m.Headers[name])
	}
	joined("rank", m.Ranks)
	return pairs
}

// Ranges returns the first hundred of From, and then three dots if there are more.
func Ranges(m *policy.Match) (ranges []string) {
	const most = 100
	for prefix := range m.From.Ranges() {
		switch {
		case len(ranges) == most:
			return append(ranges, "...")
		case prefix.IsSingleIP():
			ranges = append(ranges, prefix.Addr().String())
		default:
			ranges = append(ranges, prefix.String())
		}
	}
	return ranges
}

// Quote makes one word of a text, for a POSIX shell.
func Quote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,:/="
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
