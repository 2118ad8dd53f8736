package suggest

import (
	"slices"
	"strings"

	"seawall/l7/internal/geo"
	"seawall/l7/internal/groups"
	"seawall/l7/internal/recent"
	"seawall/l7/policy"
)

// A value has grown if it comes grownBy times as often as usual. A rule lists up to mostValues of one kind.
const grownBy, mostValues = 4, 24

// search looks for a match that selects the flood and not the usual requests.
type search struct {
	atlas        *geo.Atlas
	flood, usual []*recent.Request
	// expected is how many of the flood's requests would have come anyway.
	expected float64
	// leastValue is the part of the flood that a value needs to be listed.
	leastValue float64
}

// candidate is a match that covers the flood.
type candidate struct {
	match  policy.Match
	action policy.Action
	// matched and harmed are what it selects of the flood and of the usual requests.
	matched, harmed []*recent.Request
	harm            float64
	// bySender is set if who sends the requests is enough to tell them from the usual ones.
	bySender bool
}

// narrowest adds conditions to start, kind by kind, while the flood stays covered and the harm falls. One on where the
// requests come from is added in any case, as there are honest twins of every shape elsewhere.
func (s *search) narrowest(start policy.Match, kinds []string) *candidate {
	best := s.try(start, &candidate{matched: s.flood, harmed: s.usual})
	if best == nil {
		return nil
	}
	// On a site for members, any browser is rare among all requests, but not among the strangers'.
	conditions, peers := 0, recent.Count(best.harmed)
	for _, kind := range kinds {
		isPlace := kind == "network" || kind == "asn" && best.match.From == nil
		if conditions > 0 && best.harm == 0 && !isPlace {
			continue
		}
		match, values := best.match, s.grown(kind, best)
		if values == nil || !groups.Narrow(&match, kind, values...) {
			continue
		}
		if next := s.try(match, best); next != nil && (conditions == 0 || isPlace || next.harm < best.harm) {
			next.bySender = best.bySender || kind != "country" && kind != "path" && peers >= leastSample && recent.Count(next.harmed) < mostHarm*peers
			best, conditions = next, conditions+1
		}
	}
	if conditions == 0 || best.harm >= mostHarm {
		return nil
	}
	return best
}

// try returns nil unless a match, which narrows that of wider, covers the flood.
func (s *search) try(match policy.Match, wider *candidate) *candidate {
	c := &candidate{match: match, matched: recent.Select(wider.matched, match, s.atlas)}
	count, all := recent.Count(c.matched), recent.Count(s.flood)
	missed := max(all-count-slack*s.expected, 0)
	isLarge := count >= leastShare*all || recent.UpstreamSeconds(c.matched) > leastShare*recent.UpstreamSeconds(s.flood)
	if len(c.matched) < leastSample || count < leastCover*(count+missed) || !isLarge {
		return nil
	}
	c.harmed = recent.Select(wider.harmed, match, s.atlas)
	c.harm = recent.Count(c.harmed) / recent.Count(s.usual)
	return c
}

// grown returns the values that have grown among a candidate's requests, in order.
func (s *search) grown(kind string, c *candidate) (values []string) {
	value := groups.ValueOf(kind, slices.Concat(c.matched, c.harmed), s.atlas)
	if pattern := value; kind == "path" {
		value = func(r *recent.Request) string { return groups.Stem(pattern(r)) }
	}
	usual, scale := map[string]float64{}, s.expected/recent.Count(s.usual)
	for _, g := range groups.ByValue(c.harmed, value) {
		usual[g.Value] = g.Count * scale
	}
	least := s.leastValue * recent.Count(c.matched)
	for _, g := range groups.ByValue(c.matched, value) {
		// A star in a client's own text would widen the rule to others.
		isPlanted := kind == "agent" && strings.Contains(g.Value, "*")
		if g.Count >= max(least, grownBy*usual[g.Value]) && !isPlanted && (g.Value != "" || kind == "agent") && len(values) < mostValues {
			values = append(values, g.Value)
		}
	}
	slices.Sort(values)
	return values
}
