package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"seawall/l7/internal/rulewords"
	"seawall/l7/policy"
	"seawall/netedge"
	"seawall/netedge/addrlist"
)

// Match holds the matchers of a rule, under the keys that the policy file has for them.
type Match struct {
	Cohort  Words            `json:"cohort,omitzero"`
	Agent   Words            `json:"agent,omitzero"`
	JA4     Words            `json:"ja4,omitzero"`
	From    Words            `json:"from,omitzero"`
	ASN     Words            `json:"asn,omitzero"`
	Country Words            `json:"country,omitzero"`
	Host    Words            `json:"host,omitzero"`
	Methods Words            `json:"methods,omitzero"`
	Path    Words            `json:"path,omitzero"`
	Query   map[string]Words `json:"query,omitzero"`
	Headers map[string]Words `json:"headers,omitzero"`
	Rank    Words            `json:"rank,omitzero"`
	Not     Matches          `json:"not,omitzero"`
}

// Words is a list of texts. In JSON it may also be a single text, and a text may be a number.
type Words []string

// Matches is a list, which in JSON may also be a single object.
type Matches []Match

// itemsOf refuses an empty list and null, which would read as "any".
func itemsOf(data []byte) (items []json.RawMessage, err error) {
	if !bytes.HasPrefix(data, []byte("[")) {
		items = append(items, data)
	} else if err = json.Unmarshal(data, &items); err != nil {
		return nil, err
	}
	if len(items) == 0 || slices.ContainsFunc(items, func(item json.RawMessage) bool { return string(item) == "null" }) {
		return nil, errors.New("a matcher has no value; leave it out to match every request")
	}
	return items, nil
}

// UnmarshalJSON is for package json.
func (w *Words) UnmarshalJSON(data []byte) error {
	items, err := itemsOf(data)
	*w = make(Words, len(items))
	for i, item := range items {
		if item[0]-'0' < 10 {
			(*w)[i] = string(item)
		} else if json.Unmarshal(item, &(*w)[i]) != nil {
			return errors.New("a matcher takes a text, or a list of texts")
		}
	}
	return err
}

// UnmarshalJSON is for package json.
func (m *Matches) UnmarshalJSON(data []byte) error {
	items, err := itemsOf(data)
	*m = make(Matches, len(items))
	for i := 0; err == nil && i < len(items); i++ {
		err = decodeStrictly(items[i], &(*m)[i])
	}
	return err
}

func decodeStrictly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// MatcherNames returns the names that [Match.Add] takes, which are the flags of the commands.
func MatcherNames() []string {
	return []string{"agent", "path", "host", "methods", "query", "header", "from", "asn", "country", "ja4", "cohort", "rank", "not"}
}

// Add takes one value as a flag or a URL's query has it. Commas part values, except in patterns that may hold one.
func (m *Match) Add(name, value string) error {
	lists := map[string]*Words{
		"cohort": &m.Cohort, "ja4": &m.JA4, "from": &m.From, "asn": &m.ASN, "country": &m.Country, "host": &m.Host,
		"methods": &m.Methods, "method": &m.Methods, "rank": &m.Rank,
	}
	switch {
	case lists[name] != nil:
		for word := range strings.SplitSeq(value, ",") {
			*lists[name] = append(*lists[name], strings.TrimSpace(word))
		}
	case name == "agent":
		m.Agent = append(m.Agent, value)
	case name == "path":
		m.Path = append(m.Path, value)
	case name == "query":
		return addByName(&m.Query, value, "=", "query: want a name and a pattern, as in page=*")
	case name == "header":
		return addByName(&m.Headers, value, ":", "header: want a name and a pattern, as in 'Referer: *'")
	case name == "not":
		m.Not = append(m.Not, Match{})
		return m.Not[len(m.Not)-1].addAll(value)
	default:
		return fmt.Errorf("there is no matcher %q; want %s", name, strings.Join(MatcherNames(), ", "))
	}
	return nil
}

func (m *Match) addAll(conditions string) error {
	for condition := range strings.SplitSeq(conditions, " and ") {
		name, value, found := strings.Cut(condition, "=")
		if !found || name == "not" {
			return errors.New("not: want a matcher and its value, as in rank=member,returning")
		}
		if err := m.Add(name, value); err != nil {
			return fmt.Errorf("not: %w", err)
		}
	}
	return nil
}

func addByName(field *map[string]Words, text, separator, want string) error {
	name, pattern, found := strings.Cut(text, separator)
	if !found {
		return errors.New(want)
	}
	if *field == nil {
		*field = map[string]Words{}
	}
	(*field)[name] = append((*field)[name], strings.TrimSpace(pattern))
	return nil
}

// terms leaves all checks to package vet, but for the addresses.
func (m *Match) terms() (terms policy.Match, err error) {
	terms = policy.Match{
		Hosts: m.Host, Paths: m.Path, Methods: m.Methods, Query: convertLists[[]string](m.Query), Headers: convertLists[[]string](m.Headers),
		Agents: m.Agent, JA4s: m.JA4, ASNs: m.ASN, Countries: m.Country, Cohorts: m.Cohort, Ranks: m.Rank,
	}
	var ranges []netip.Prefix
	for _, text := range m.From {
		more, ok := addrlist.ParseEntry(text)
		if !ok || len(more) == 0 {
			return terms, fmt.Errorf("from: %q: want an address such as 203.0.113.7 or a range such as 203.0.113.0/24", text)
		}
		ranges = append(ranges, more...)
	}
	terms.From = netedge.NewAddrSet(ranges)
	terms.Not = make([]policy.Match, len(m.Not))
	for i := 0; err == nil && i < len(m.Not); i++ {
		terms.Not[i], err = m.Not[i].terms()
	}
	return terms, err
}

func matchOf(terms *policy.Match) Match {
	m := Match{
		Host: terms.Hosts, Path: terms.Paths, Methods: terms.Methods, Query: convertLists[Words](terms.Query), Headers: convertLists[Words](terms.Headers),
		Agent: terms.Agents, JA4: terms.JA4s, ASN: terms.ASNs, Country: terms.Countries, Cohort: terms.Cohorts, Rank: terms.Ranks, From: rulewords.Ranges(terms),
	}
	for i := range terms.Not {
		m.Not = append(m.Not, matchOf(&terms.Not[i]))
	}
	return m
}

func convertLists[To, From ~[]string](lists map[string]From) map[string]To {
	if len(lists) == 0 {
		return nil
	}
	converted := map[string]To{}
	for name, list := range lists {
		converted[name] = To(list)
	}
	return converted
}
