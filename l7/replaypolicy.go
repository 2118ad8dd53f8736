package l7

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"seawall/l7/policy"
)

// adapt ends dry runs, and takes out what would refuse every request for lack of something that no log holds.
func (r *Replay) adapt(p policy.Policy) *policy.Policy {
	var dry, anonymous, skipped, byQuery, paid []string
	if p.DryRun {
		dry = append(dry, "the whole policy")
	}
	p.DryRun, p.Limits = false, maps.Clone(p.Limits)
	for _, name := range slices.Sorted(maps.Keys(p.Limits)) {
		limit := p.Limits[name]
		if limit.Credits > 0 {
			p.Limits[name], paid = policy.Limit{}, append(paid, name)
			continue
		}
		if limit.DryRun {
			limit.DryRun, dry = false, append(dry, name)
		}
		hidden, inQuery := keysInLog(&p, limit.By)
		if inQuery {
			byQuery = append(byQuery, name)
		}
		if hidden && limit.IfMissing == policy.CountByAddress {
			anonymous = append(anonymous, name)
		} else if hidden {
			limit.IfMissing, skipped = policy.Skip, append(skipped, name)
		} else if inQuery && limit.IfMissing == policy.Refuse {
			limit.IfMissing = policy.Skip
		}
		p.Limits[name] = limit
	}
	dry = append(dry, r.adaptRules(&p)...)
	r.note(dry, "Dry runs were replayed as if they refused: %s.")
	r.note(anonymous, "A log has no tokens, cookies, headers or bodies, so these limits count everyone as anonymous, by address, "+
		"and may refuse users who would pass: %s.")
	r.note(skipped, "A log has no tokens, cookies, headers or bodies, so these limits were skipped: %s.")
	r.note(paid, "A log has no balances, so these limits on credits were skipped: %s.")
	r.note(byQuery, "These limits need the query, which Seawall's own log leaves out: %s.")
	if len(p.Sites) > 0 && !slices.ContainsFunc(p.Sites, func(site policy.Site) bool { return slices.Contains(site.Hosts, "*") }) {
		p.Sites = slices.Clone(p.Sites)
		p.Sites[0].Hosts = append(slices.Clip(p.Sites[0].Hosts), "*")
		r.note([]string{p.Sites[0].Name}, "Many logs name no host, so requests for no known one were given to the site %s.")
	}
	p.Routes = slices.Clone(p.Routes)
	r.adaptRoutes(p.Routes)
	return &p
}

// keysInLog reports whether any of the keys is in no log, and whether any is in the query.
func keysInLog(p *policy.Policy, names []string) (hidden, inQuery bool) {
	for _, name := range names {
		key, isOwn := p.Keys[name]
		partHidden, partInQuery := keysInLog(p, key.FirstOf)
		hidden = hidden || partHidden || name == "visitor" || name == "cohort" && !isOwn || cmp.Or(key.Claim, key.Cookie, key.Field) != "" || key.Header != "" && !isLogged(key.Header)
		inQuery = inQuery || partInQuery || key.Query != ""
	}
	return hidden, inQuery
}

func isLogged(header string) bool {
	return strings.EqualFold(header, "user-agent") || strings.EqualFold(header, "host")
}

// needsMoreThanALog reports whether a match asks for a shape or a header, of which a log would give a false picture.
func needsMoreThanALog(m *policy.Match) bool {
	return len(m.Cohorts)+len(m.JA4s) > 0 || slices.ContainsFunc(slices.Collect(maps.Keys(m.Headers)), func(name string) bool { return !isLogged(name) })
}

// adaptRules returns the names of those that were dry runs.
func (r *Replay) adaptRules(p *policy.Policy) (dry []string) {
	var rules []policy.Rule
	var skipped, byRank, byQuery, counted []string
	for _, rule := range p.Rules {
		if rule.Match.Any(needsMoreThanALog) {
			skipped = append(skipped, rule.Name)
			continue
		}
		if rule.DryRun {
			rule.DryRun, dry = false, append(dry, rule.Name)
		}
		if rule.Match.Any(func(m *policy.Match) bool { return len(m.Ranks) > 0 }) {
			byRank = append(byRank, rule.Name)
		}
		if rule.Match.Any(func(m *policy.Match) bool { return len(m.Query) > 0 }) {
			byQuery = append(byQuery, rule.Name)
		}
		if rule.Action == policy.ActionChallenge || rule.Action == policy.ActionDemote {
			counted = append(counted, rule.Name)
		}
		rules = append(rules, rule)
	}
	p.Rules = rules
	r.note(skipped, "A log has no cohorts, fingerprints or headers but Host and User-Agent, so these rules were skipped: %s.")
	r.note(byRank, "A log has no ranks, so these rules took everyone for a stranger: %s.")
	r.note(byQuery, "These rules need the query, which Seawall's own log leaves out: %s.")
	r.note(counted, "The challenge and the queue are not replayed, so these rules only counted their matches: %s.")
	return dry
}

func (r *Replay) adaptRoutes(routes []policy.Route) {
	var unchecked, byType, byHeader, byQuery, cached []string
	for i := range routes {
		route := &routes[i]
		if route.Signature != nil || route.Honeypot != nil {
			route.Signature, route.Honeypot, unchecked = nil, nil, append(unchecked, route.Name)
		}
		if len(route.MaxBodyByType) > 0 {
			caps := append(slices.Collect(maps.Values(route.MaxBodyByType)), route.MaxBody)
			route.MaxBody = slices.Max(caps)
			if slices.Contains(caps, 0) {
				route.MaxBody = 0
			}
			route.MaxBodyByType, byType = nil, append(byType, route.Name)
		}
		if needsMoreThanALog(&route.Match) {
			byHeader = append(byHeader, route.Name)
		}
		if len(route.Match.Query) > 0 {
			byQuery = append(byQuery, route.Name)
		}
		if route.Cache.MissLimit != "" {
			cached = append(cached, route.Name)
		}
	}
	r.note(unchecked, "A log has no bodies, so signatures and honeypots were taken as passed on: %s.")
	r.note(byType, "A log has no media types, so the largest body cap applied on: %s.")
	r.note(byHeader, "A log has no headers but Host and User-Agent, so nothing matched: %s.")
	r.note(byQuery, "These routes need the query, which Seawall's own log leaves out: %s.")
	r.note(cached, "The cache is not replayed, so miss_limit was skipped on: %s.")
}

func (r *Replay) note(names []string, format string) {
	if len(names) > 0 {
		r.notes = append(r.notes, fmt.Sprintf(format, strings.Join(names, ", ")))
	}
}
