package configs

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"seawall/counters"
	"seawall/l7/policy"
)

// inForce is the outcome of one setting.
type inForce struct {
	*setting
	// typed is what was given or is the default, password and all. shown has derived defaults filled in.
	typed, shown, source string
}

func (b *builder) settingsInForce() []inForce {
	c, route := &b.result, &b.policy.Default
	var addresses []string
	for _, l := range c.Listeners {
		addresses = append(addresses, l.Addr)
	}
	derived := map[string]any{
		"listen": strings.Join(addresses, ", "), "upstream": strings.Join(b.policy.Upstreams[defaultUpstream].Servers, ", "),
		"max-conns": c.MaxConns, "spool-dir": b.policy.SpoolDir, "burst": route.Burst,
		"risk-size": formatSize(route.RiskSize), "risk-rate": route.RiskRate, "client-ip-header": b.policy.ClientIPHeader,
		"shm": cmp.Or(c.Table.Path, "off"), "state-dir": c.StateDir, "upstream-streams": (c.MaxConns + 1) / 2,
		"upstream-health": b.policy.Pools[defaultUpstream].Health,
		"conns-per-ip":    b.perAddress(leastConnsPerIP), "streams-per-ip": b.perAddress(leastStreamsPerIP),
	}
	derived["upstream-concurrency"], derived["challenge"] = "off", "off"
	if b.policy.Shield {
		derived["upstream-concurrency"], derived["challenge"], derived["shield"] = "auto", "auto", "on"
	}
	if b.policy.CacheSize > 0 {
		derived["cache-size"] = formatSize(b.policy.CacheSize)
	}
	if route.Rate.Off() {
		derived["burst"] = "off"
	}
	standIns := map[string]string{"listen": "listeners", "upstream": "upstreams", "upstream-health": "upstreams"}
	var all []inForce
	for _, s := range new(values).table().all() {
		var typed, shown []string
		row := inForce{setting: s, shown: s.defaultText(), source: "default"}
		for _, t := range b.texts[s.name] {
			typed, shown, row.source = append(typed, t.value), append(shown, t.shown()), t.where
		}
		row.typed = cmp.Or(strings.Join(typed, ", "), s.initial)
		if typed != nil {
			row.shown = strings.Join(shown, ", ")
		} else if value, isDerived := derived[s.name]; isDerived {
			row.shown = cmp.Or(fmt.Sprint(value), "none")
		}
		if section, found := b.file.sections[standIns[s.name]]; found && typed == nil && row.shown != "none" {
			row.source = section.where()
		}
		if s.is(secret) {
			row.shown = Redact(row.shown)
		}
		row.source, _, _ = strings.Cut(row.source, ": ")
		all = append(all, row)
	}
	return all
}

// NeedsRestart names the settings that differ from those that a process started with, and that it reads only then.
func (c *Config) NeedsRestart(started *Config) (keys []string) {
	for i, s := range c.settings {
		if s.is(needsRestart) && s.typed != started.settings[i].typed {
			keys = append(keys, s.key())
		}
	}
	return keys
}

// String lists the settings in force and where each comes from, then the listeners, upstreams, sites, limits, rules, routes,
// members and crawlers. It holds no secret.
func (c *Config) String() string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { fmt.Fprintln(columns, strings.Join(cells, "\t")) }
	asTyped := strings.NewReplacer(c.variables...).Replace
	row("SETTING", "VALUE", "FROM")
	for _, s := range c.settings {
		row(s.key(), s.shown, s.source)
	}
	row("\nLISTENER", "MODE", "CONNS PER IP", "CONN RATE", "UPSTREAM")
	for _, l := range c.Listeners {
		upstream, slots := "by route", "off"
		if l.Relay != nil {
			upstream = strings.Join(l.Relay.Upstream.Servers, ", ")
		}
		if l.Rules.ConnsPerIP > 0 {
			slots = fmt.Sprint(l.Rules.ConnsPerIP)
		}
		mode := l.Mode()
		if l.isSecure() {
			mode = "https"
		} else if port := l.Answers.RedirectPort; port != 0 {
			upstream = fmt.Sprint("redirects to port ", port)
		}
		row(l.Addr, mode, slots, l.Rules.ConnRate.String(), upstream)
	}
	row("\nUPSTREAM", "SEATS", "HEALTH", "SERVERS")
	for _, name := range slices.Sorted(maps.Keys(c.Policy.Upstreams)) {
		pool := c.Policy.Pools[name]
		row(name, formatSeats(pool.Seats, c.Policy.Shield), cmp.Or(pool.Health, "none"), strings.Join(c.Policy.Upstreams[name].Servers, ", "))
	}
	if len(c.Policy.Sites) > 0 {
		row("\nSITE", "CERTIFICATE", "MEMBERS' COOKIES", "HOSTS")
	}
	for _, site := range c.Policy.Sites {
		row(site.Name, c.describeCertificate(&site), describeCookies(cmp.Or(site.Members, c.Policy.Members)), strings.Join(site.Hosts, ", "))
	}
	if len(c.Policy.Limits) > 0 {
		row("\nLIMIT", "ADMITS", "BY")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Policy.Limits)) {
		limit := c.Policy.Limits[name]
		row(name, describeLimit(&limit), cmp.Or(strings.Join(limit.By, " + "), "ip"))
	}
	if len(c.Policy.Rules) > 0 {
		row("\nRULE", "ACTION", "MATCHES")
	}
	for _, rule := range c.Policy.Rules {
		row(rule.Name, describeAction(&rule), asTyped(describeMatch(&rule.Match)))
	}
	if len(c.Policy.Routes) > 0 {
		row("\nROUTE", "MAX BODY", "LIMITS", "UPSTREAM", "MATCHES")
	}
	for _, route := range c.Policy.Routes {
		row(route.Name, describeBodyCaps(&route), describeLimits(&route), asTyped(describeAnswer(&route)), asTyped(describeMatch(&route.Match)))
	}
	if m := c.Policy.Members; m != nil {
		row("\nMEMBERS' COOKIES", "CHECK", "HEADER")
		row(strings.Join(m.Cookies, ", "), cmp.Or(m.Check, "none"), cmp.Or(m.Header, "none"))
	}
	if len(c.Policy.Crawlers) > 0 {
		row("\nCRAWLER", "AGENT", "VERIFIED BY")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Policy.Crawlers)) {
		crawler := c.Policy.Crawlers[name]
		row(name, cmp.Or(strings.Join(crawler.Agents, ", "), "off"), describeProof(&crawler))
	}
	_ = columns.Flush() // into memory
	return out.String()
}

func (c *Config) describeCertificate(site *policy.Site) string {
	switch host := plainHost(site.Hosts[0]); {
	case c.Certificates.Given[host] != nil:
		return "its own"
	case slices.Contains(c.Certificates.Ordered, host):
		return "acme"
	}
	return "the listener's"
}

func describeCookies(m *policy.Members) string {
	if m == nil {
		return "none"
	}
	return strings.Join(m.Cookies, ", ")
}

func describeAnswer(r *policy.Route) string {
	switch {
	case r.Redirect != nil:
		return "redirects to " + r.Redirect.To
	case r.Reply != nil:
		return fmt.Sprint("replies ", r.Reply.Status)
	}
	return r.Upstream
}

func describeProof(c *policy.Crawler) string {
	var ways []string
	if count := c.Addresses.Len(); count == 1 {
		ways = append(ways, "1 range")
	} else if count > 1 {
		ways = append(ways, fmt.Sprint(count, " ranges"))
	}
	if published, err := url.Parse(c.AddressesURL); err == nil && published.Host != "" {
		ways = append(ways, "the ranges at https://"+published.Host+published.EscapedPath()) // the rest may hold a secret
	}
	if len(c.Domains) > 0 {
		ways = append(ways, "DNS under "+strings.Join(c.Domains, ", "))
	}
	return cmp.Or(strings.Join(ways, ", or "), "nothing")
}

func describeLimit(l *policy.Limit) string {
	text := fmt.Sprintf("%v, %v", l.Rate, l.Algorithm)
	if l.Concurrent > 0 {
		text = fmt.Sprint(l.Concurrent, " at once")
	} else if l.Credits > 0 {
		text = fmt.Sprintf("credits: %d a request, %d at first", l.Credits, l.Initial)
	}
	if l.Sync == counters.Strict {
		text += ", strict"
	}
	if !l.AnonymousRate.Off() {
		text += fmt.Sprintf(", %v without the key", l.AnonymousRate)
	}
	if l.DryRun {
		text += ", dry run"
	}
	return text
}

func describeBodyCaps(r *policy.Route) string {
	text := formatSize(r.MaxBody)
	for _, mediaType := range slices.Sorted(maps.Keys(r.MaxBodyByType)) {
		text += fmt.Sprintf(", %s %s", mediaType, formatSize(r.MaxBodyByType[mediaType]))
	}
	return text
}

func describeLimits(r *policy.Route) string {
	text := strings.Join(append([]string{"ip " + r.Rate.String()}, r.Limits...), ", ")
	if r.Exempt {
		text = "exempt"
	}
	if r.BasicAuth != nil {
		text += ", basic_auth"
	}
	switch {
	case r.AllowFrom != nil:
		return text + ", allow_from"
	case r.Deny:
		return "denied"
	}
	return text
}

func describeMatch(m *policy.Match) string {
	var parts []string
	for _, patterns := range [][]string{m.Methods, m.Hosts, m.Paths} {
		if len(patterns) > 0 {
			parts = append(parts, strings.Join(patterns, ","))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Query)) {
		parts = append(parts, "?"+name+"="+strings.Join(m.Query[name], ","))
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		parts = append(parts, name+": "+strings.Join(m.Headers[name], ","))
	}
	names := []string{"agent", "ja4", "asn", "country", "cohort", "rank"}
	for i, values := range [][]string{m.Agents, m.JA4s, m.ASNs, m.Countries, m.Cohorts, m.Ranks} {
		if len(values) > 0 {
			parts = append(parts, names[i]+"="+strings.Join(values, ","))
		}
	}
	if m.From != nil {
		parts = append(parts, fmt.Sprint("from=", m.From.Len(), " range(s)"))
	}
	for i := range m.Not {
		parts = append(parts, "not("+describeMatch(&m.Not[i])+")")
	}
	return cmp.Or(strings.Join(parts, " "), "everything")
}

func describeAction(r *policy.Rule) string {
	text := r.Action.String()
	if !r.Rate.Off() {
		text += " " + r.Rate.String()
	}
	if r.DryRun {
		text += ", dry run"
	}
	if !r.Until.IsZero() {
		text += ", until " + r.Until.Format(time.RFC3339)
	}
	return text
}
