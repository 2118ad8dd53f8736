package policy

import (
	"strconv"
	"strings"

	"seawall/netedge"
)

// Match selects requests, for a route or a rule. Each part that is not empty must match, by any one of its values.
type Match struct {
	Hosts, Paths, Methods []string
	// Query and Headers hold patterns by name. Every name must be present and match.
	Query, Headers map[string][]string
	// Agents and JA4s are patterns, in any letter case. A request that lacks one has the empty text.
	Agents, JA4s []string
	From         *netedge.AddrSet
	// These are in the forms that ParseASN, ParseCountry, ParseCohort and ParseRank take. The first two need Policy.Geo.
	ASNs, Countries, Cohorts, Ranks []string
	// Not leaves out the requests that any of these selects.
	Not []Match
}

// IsEmpty reports whether the match selects every request, for lack of any condition.
func (m *Match) IsEmpty() bool {
	return len(m.Hosts)+len(m.Paths)+len(m.Methods) == 0 && m.GoesByURL()
}

// GoesByURL reports whether the match asks for nothing but a host, a path and a method.
func (m *Match) GoesByURL() bool {
	return m.From == nil && len(m.Query)+len(m.Headers)+len(m.Agents)+len(m.JA4s)+len(m.ASNs)+len(m.Countries)+len(m.Cohorts)+len(m.Ranks)+len(m.Not) == 0
}

// Any reports whether something holds of the match, or of one under Not.
func (m *Match) Any(holds func(*Match) bool) bool {
	for i := range m.Not {
		if m.Not[i].Any(holds) {
			return true
		}
	}
	return holds(m)
}

// ParseASN reads the number of a network operator, as in 64500 or AS64500.
func ParseASN(text string) (asn uint32, ok bool) {
	number, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(text), "as"), 10, 32)
	return uint32(number), err == nil && number > 0
}

// ParseCountry reads a code of two letters (ISO 3166-1), and returns it in upper case.
func ParseCountry(text string) (code [2]byte, ok bool) {
	if len(text) != len(code) {
		return code, false
	}
	code = [2]byte{text[0] &^ ' ', text[1] &^ ' '}
	return code, code[0]-'A' < 26 && code[1]-'A' < 26
}

// ParseCohort reads the eight hex digits by which a cohort is shown.
func ParseCohort(text string) (cohort uint32, ok bool) {
	number, err := strconv.ParseUint(text, 16, 32)
	return uint32(number), err == nil && len(text) == 8
}

// Ranks returns the names of the ranks, from the lowest.
func Ranks() [4]string { return [...]string{"stranger", "crawler", "returning", "member"} }

// ParseRank returns a name's place in Ranks.
func ParseRank(text string) (rank int, ok bool) {
	for rank, name := range Ranks() {
		if strings.EqualFold(text, name) {
			return rank, true
		}
	}
	return 0, false
}
