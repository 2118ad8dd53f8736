package configs

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"seawall/l7"
	"seawall/l7/policy"
	"seawall/netedge"
)

// matchers returns the keys that routes and rules share.
func (b *builder) matchers(m *policy.Match) fields {
	return fields{
		"host":    words(&m.Hosts),
		"path":    words(&m.Paths),
		"methods": words(&m.Methods),
		"query":   byName(&m.Query, patterns),
		"headers": byName(&m.Headers, patterns),
		"agent":   patterns(&m.Agents),
		"ja4":     patterns(&m.JA4s),
		"asn":     words(&m.ASNs),
		"country": words(&m.Countries),
		"cohort":  words(&m.Cohorts),
		"rank":    words(&m.Ranks),
		"from":    func(e entry) error { return b.decodeFrom(e, m) },
		"not": func(e entry) error {
			if len(e.children) == 0 {
				return e.errorf("want matchers, as in {rank: [member, returning]}")
			}
			return e.eachItem(func(item entry) error {
				m.Not = append(m.Not, policy.Match{})
				return b.matchers(&m.Not[len(m.Not)-1]).decode(item)
			})
		},
	}
}

func (b *builder) decodeFrom(e entry, m *policy.Match) (err error) {
	var entries []addressEntry
	if err = several(addresses(&entries))(e); err != nil {
		return err
	}
	if len(entries) == 0 {
		return e.errorf("the value is missing")
	}
	if m.From, err = b.addressSet(entries); m.From == nil {
		m.From = new(netedge.AddrSet) // a list that has become empty matches nobody, not everybody
	}
	return err
}

func (b *builder) decodeRule(e entry) error {
	rule := policy.Rule{Name: fmt.Sprint("rule-", len(b.policy.Rules)+1)}
	keys := b.matchers(&rule.Match)
	maps.Copy(keys, fields{
		"name":    scalar(&rule.Name, parseText),
		"action":  scalar(&rule.Action, parseAction),
		"rate":    scalar(&rule.Rate, parseRate),
		"dry_run": scalar(&rule.DryRun, parseSwitch),
		"until":   scalar(&rule.Until, parseMoment),
	})
	if err := keys.require(e, "action"); err != nil {
		return err
	}
	b.note("rules", strconv.Itoa(len(b.policy.Rules)), e)
	b.policy.Rules = append(b.policy.Rules, rule)
	return nil
}

func parseAction(s string) (policy.Action, error) {
	name, err := oneOf(policy.Actions()...)(s)
	action, _ := policy.ParseAction(name)
	return action, err
}

// parseMoment takes a time without a zone for UTC, so that all nodes agree.
func parseMoment(s string) (time.Time, error) {
	s = strings.Replace(strings.ToUpper(strings.TrimSpace(s)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.Parse(layout, s); err == nil && moment.Unix() > 0 {
			return moment.UTC(), nil
		}
	}
	return time.Time{}, errors.New("want a date such as 2027-01-31, or a time such as 2027-01-31T18:00:00Z")
}

func (b *builder) readGeo() error {
	for _, file := range b.geo {
		content, err := watchFile(b.files, "geo", file, func(content []byte) ([]byte, error) { return content, l7.ValidateGeo(content) })
		if err != nil {
			return err
		}
		b.policy.Geo = append(b.policy.Geo, content)
	}
	return nil
}
