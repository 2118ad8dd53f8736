package routing

import (
	"seawall/l7/internal/cohort"
	"seawall/l7/internal/glob"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

// sender is the conditions on who sent a request. One that is nil holds for all.
type sender struct {
	agents, ja4s  glob.List
	from          *netedge.AddrSet
	asns, cohorts map[uint32]bool
	countries     map[[2]byte]bool
	ranks         map[int]bool
}

func newSender(m *policy.Match) *sender {
	if m.From == nil && len(m.Agents)+len(m.JA4s)+len(m.ASNs)+len(m.Cohorts)+len(m.Countries)+len(m.Ranks) == 0 {
		return nil
	}
	lower := func(text string) string { return string(appendASCIILower(nil, []byte(text))) }
	return &sender{
		agents: glob.CompileList(m.Agents, lower), ja4s: glob.CompileList(m.JA4s, lower), from: m.From,
		asns: setOf(m.ASNs, policy.ParseASN), cohorts: setOf(m.Cohorts, policy.ParseCohort),
		countries: setOf(m.Countries, policy.ParseCountry), ranks: setOf(m.Ranks, policy.ParseRank),
	}
}

// setOf takes texts that package vet has checked.
func setOf[T comparable](texts []string, parse func(string) (T, bool)) map[T]bool {
	if len(texts) == 0 {
		return nil
	}
	set := map[T]bool{}
	for _, text := range texts {
		value, _ := parse(text)
		set[value] = true
	}
	return set
}

func appendASCIILower(dst, text []byte) []byte {
	for _, c := range text {
		dst = append(dst, wire.Lower(c))
	}
	return dst
}

// fit asks for the rank last, as that is dearest.
func (c *sender) fit(m *Match, s *Subject) fit {
	switch {
	case c.from != nil && !c.from.Contains(s.Client),
		c.cohorts != nil && !c.cohorts[cohort.Short(s.Cohort())],
		c.asns != nil && !c.asns[s.ASN()],
		c.countries != nil && !c.countries[s.Country()],
		c.ja4s != nil && !c.fitsTLS(s):
		return no
	}
	result := c.fitAgent(m, s.Request)
	if result == no || c.ranks == nil {
		return result
	}
	s.WantsRank = !s.HasRank
	if !s.HasRank || !c.ranks[int(s.Rank)] {
		return no
	}
	return result
}

func (c *sender) fitsTLS(s *Subject) bool {
	exact, steady := s.JA4()
	return c.ja4s.Match(exact) || c.ja4s.Match(steady)
}

func (c *sender) fitAgent(m *Match, request *wire.Request) fit {
	if c.agents == nil {
		return yes
	}
	var v votes
	for i := range request.Len() {
		if isAgent(request, i) {
			m.decoded = appendASCIILower(m.decoded[:0], request.Value(i))
			v.add(c.agents.Match(m.decoded), true)
		}
	}
	if v == (votes{}) {
		v.add(c.agents.Match(nil), true)
	}
	return v.fit()
}

func isAgent(request *wire.Request, line int) bool {
	return wire.EqualFold(request.Name(line), "user-agent")
}
