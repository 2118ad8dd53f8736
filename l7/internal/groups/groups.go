// Package groups sorts a sample of requests by what they have in common, and puts a group into words.
// All the text that it returns is printable ASCII.
package groups

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"seawall/l7/internal/cohort"
	"seawall/l7/internal/geo"
	"seawall/l7/internal/recent"
	"seawall/l7/policy"
	"seawall/netedge"
)

// Kinds returns the ways to sort that an operator may ask for.
func Kinds() []string {
	return []string{"cohort", "agent", "path", "network", "asn", "country", "rank"}
}

// Group is the requests that have one value.
type Group struct {
	// Value is as a matcher takes it. It is empty for the requests that have none.
	Value    string
	Requests []*recent.Request
	Count    float64
}

// By sorts a sample by one of Kinds, or by ja4, with the largest group first.
func By(kind string, sample []*recent.Request, atlas *geo.Atlas) []Group {
	return ByValue(sample, ValueOf(kind, sample, atlas))
}

// ByValue is By for any function of a request.
func ByValue(sample []*recent.Request, value func(*recent.Request) string) (all []Group) {
	places := map[string]int{}
	for _, r := range sample {
		v := value(r)
		i, found := places[v]
		if !found {
			i, places[v], all = len(all), len(all), append(all, Group{Value: v})
		}
		all[i].Requests, all[i].Count = append(all[i].Requests, r), all[i].Count+r.Weight
	}
	slices.SortFunc(all, func(a, b Group) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Value, b.Value)) })
	return all
}

// ValueOf returns the function that gives a request of the sample its value.
func ValueOf(kind string, sample []*recent.Request, atlas *geo.Atlas) func(*recent.Request) string {
	if kind == "path" {
		return patternsOf(sample)
	}
	return func(r *recent.Request) string {
		switch {
		case kind == "cohort" && r.Cohort != 0:
			return cohort.Name(r.Cohort)
		case kind == "agent":
			return agentPattern(r.Agent())
		case kind == "ja4":
			return string(r.SteadyJA4())
		case kind == "network" && r.Client.IsValid():
			return r.Network().String()
		case kind == "asn" && atlas.ASN(r.Client) != 0:
			return fmt.Sprint(atlas.ASN(r.Client))
		case kind == "country" && atlas.Country(r.Client) != [2]byte{}:
			return fmt.Sprintf("%s", atlas.Country(r.Client))
		case kind == "rank":
			return r.Rank.String()
		}
		return ""
	}
}

// agentPattern has a star for what cannot be shown, and for what was cut off.
func agentPattern(agent []byte) string {
	pattern := make([]byte, 0, len(agent)+1)
	for _, c := range agent {
		if c >= ' ' && c <= '~' {
			pattern = append(pattern, c)
		} else if len(pattern) == 0 || pattern[len(pattern)-1] != '*' {
			pattern = append(pattern, '*')
		}
	}
	if len(agent) == recent.LongestAgent {
		pattern = append(pattern, '*')
	}
	return string(pattern)
}

// Narrow adds to a match the condition that selects groups of one kind. It fails for a value that no matcher can select.
func Narrow(m *policy.Match, kind string, values ...string) (ok bool) {
	if kind != "agent" && slices.Contains(values, "") {
		return false
	}
	switch kind {
	case "network":
		var ranges []netip.Prefix
		for _, value := range values {
			ranges = append(ranges, netip.MustParsePrefix(value))
		}
		m.From = netedge.NewAddrSet(ranges)
	default:
		fields := map[string]*[]string{
			"cohort": &m.Cohorts, "agent": &m.Agents, "ja4": &m.JA4s, "path": &m.Paths, "asn": &m.ASNs, "country": &m.Countries, "rank": &m.Ranks,
		}
		*fields[kind] = values
	}
	return true
}

// Printable writes each byte that could steer a terminal, or mislead a reader, as an escape.
func Printable[Text string | []byte](text Text) string {
	var shown strings.Builder
	for i := range len(text) {
		if c := text[i]; c >= ' ' && c <= '~' {
			shown.WriteByte(c)
		} else {
			fmt.Fprintf(&shown, "%%%02X", c)
		}
	}
	return shown.String()
}
