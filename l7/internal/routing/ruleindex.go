package routing

import (
	"net/netip"
	"slices"

	"github.com/gaissmai/bart"

	"seawall/l7/internal/cohort"
)

const (
	// fewRules are tried one by one, which is quicker than an index.
	fewRules = 4
	// mostIndexedRanges keeps a long list of addresses from being copied. Its rule is filed under something else.
	mostIndexedRanges = 256
)

// ruleIndex files each rule under one of its conditions, so that a request is tried only against those that it may meet.
type ruleIndex struct {
	// rest are tried for every request.
	rest                       []int32
	cohorts, asns              map[uint32][]int32
	countries                  map[[2]byte][]int32
	ranges                     *bart.Table[[]int32]
	agents, ja4s, paths, hosts literals
}

func newRuleIndex(rules []rule) ruleIndex {
	var x ruleIndex
	ranges := map[netip.Prefix][]int32{}
	for i := range rules {
		if len(rules) <= fewRules || !x.file(&rules[i].matcher, int32(i), ranges) {
			x.rest = append(x.rest, int32(i))
		}
	}
	if len(ranges) > 0 {
		x.ranges = new(bart.Table[[]int32])
	}
	for prefix, filed := range ranges {
		x.ranges.Insert(prefix, filed)
	}
	for _, l := range []*literals{&x.agents, &x.ja4s, &x.paths, &x.hosts} {
		l.seal()
	}
	return x
}

// file takes the condition that is likely to hold for the fewest requests.
func (x *ruleIndex) file(m *matcher, i int32, ranges map[netip.Prefix][]int32) (filed bool) {
	s := m.sender
	if s == nil {
		s = &sender{}
	}
	if s.from != nil && s.from.Len() <= mostIndexedRanges {
		for prefix := range s.from.Ranges() {
			ranges[prefix] = append(ranges[prefix], i)
		}
		return true
	}
	return fileUnder(&x.cohorts, s.cohorts, i) || fileUnder(&x.asns, s.asns, i) || x.agents.add(s.agents, i) || x.ja4s.add(s.ja4s, i) ||
		x.paths.add(m.paths, i) || fileUnder(&x.countries, s.countries, i) || x.hosts.add(m.hosts, i)
}

func fileUnder[T comparable](index *map[T][]int32, values map[T]bool, i int32) (filed bool) {
	if *index == nil && values != nil {
		*index = map[T][]int32{}
	}
	for value := range values {
		(*index)[value] = append((*index)[value], i)
	}
	return values != nil
}

// appendCandidates gives, in order, all the rules that may match.
func (x *ruleIndex) appendCandidates(found []int32, s *Subject, host, path []byte) []int32 {
	if x.cohorts != nil {
		found = append(found, x.cohorts[cohort.Short(s.Cohort())]...)
	}
	if x.asns != nil {
		found = append(found, x.asns[s.ASN()]...)
	}
	if x.countries != nil {
		found = append(found, x.countries[s.Country()]...)
	}
	if x.ranges != nil && x.ranges.Contains(s.Client) {
		for _, filed := range x.ranges.Supernets(netip.PrefixFrom(s.Client, s.Client.BitLen())) {
			found = append(found, filed...)
		}
	}
	for i := 0; x.agents.isUsed() && i < s.Request.Len(); i++ {
		if isAgent(s.Request, i) {
			found = x.agents.appendFound(found, s.Request.Value(i))
		}
	}
	if x.ja4s.isUsed() {
		exact, steady := s.JA4()
		found = x.ja4s.appendFound(x.ja4s.appendFound(found, exact), steady)
	}
	found = x.hosts.appendFound(x.paths.appendFound(found, path), host)
	if len(found) == 0 {
		return append(found, x.rest...)
	}
	return inOrder(append(found, x.rest...))
}

func inOrder(rules []int32) []int32 {
	slices.Sort(rules)
	return slices.Compact(rules)
}
