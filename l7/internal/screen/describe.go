package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/l7/internal/params"
	"seawall/l7/policy"
)

// Describe says, in lines of a label and a text, what a request that has only begun would meet. It needs the rank.
func (s *Screen) Describe(p *State, now counters.Instant) string {
	var text strings.Builder
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-10s %s\n", label+":", fmt.Sprintf(format, args...))
	}
	step := s.checkHead(p, now)
	describeRules(p, line)
	if p.routes != nil && p.Route.Site != 0 {
		line("site", "%s", s.policy.Sites[p.Route.Site-1].Name)
	}
	if p.routes != nil {
		line("route", "%s", routeName(p.Route))
	}
	for _, route := range p.routes {
		if route != p.Route {
			line("also", "%s, since upstreams may read this request in more than one way", routeName(route))
		}
	}
	line("path", "%q", cmp.Or(strings.TrimSuffix(string(p.match.Path(p.Request)), "/"), "/"))
	if step != Pass {
		reason := p.Refusal.Reason
		line("refused", "%d %s, by %s", reason.Status(), reason, cmp.Or(p.Refusal.Setting, reason.Setting(), "the many ways to read its path"))
		if reason != Size && p.Route.AllowFrom == nil || p.Refusal.Rule != "" {
			return text.String()
		}
	}
	s.describeAnswer(p.Route, line)
	line("body cap", "%s", describeCap(p))
	for _, route := range p.routes {
		if route.BasicAuth != nil {
			line("password", "needed, by basic_auth")
		}
		if route.Signature != nil {
			line("signature", "%s", route.Signature.Scheme)
		}
		if route.Honeypot != nil {
			line("honeypot", "the field %s", route.Honeypot.Field)
		}
	}
	s.describeLimits(p, now, line)
	if s.policy.DryRun {
		line("dry run", "limits, risk and bans only report")
	}
	return text.String()
}

func describeRules(p *State, line func(label, format string, args ...any)) {
	if asn := p.ASN(); asn != 0 {
		line("asn", "%d %q", asn, p.Atlas.Owner(p.Client))
	}
	if country := p.Country(); country != [2]byte{} {
		line("country", "%s", country[:])
	}
	for _, r := range p.rules {
		text := r.name + ": " + r.action.String()
		if r.limit != nil {
			text += fmt.Sprintf(" to %v for all that match", r.limit.Rate)
		}
		if r.name != p.Rule {
			text += ", dry run"
		}
		line("rule", "%s", text)
	}
}

func (s *Screen) describeAnswer(route *Route, line func(label, format string, args ...any)) {
	switch {
	case route.Redirect != nil:
		line("redirect", "%d to %s", cmp.Or(route.Redirect.Status, fasthttp.StatusFound), route.Redirect.To)
	case route.Reply != nil:
		line("reply", "a canned %d of %d bytes", route.Reply.Status, len(route.Reply.Body))
	default:
		line("upstream", "%s (%s)", route.Upstream, strings.Join(s.policy.Upstreams[route.Upstream].Servers, ", "))
		if route.StripPrefix != "" {
			line("prefix", "%s is taken off the path", route.StripPrefix)
		}
	}
}

func routeName(route *Route) string { return cmp.Or(route.Name, "default (no route matches)") }

func describeCap(p *State) string {
	text := describeSize(p.bodyCap)
	var others []string
	for mediaType, size := range p.Route.MaxBodyByType {
		others = append(others, mediaType+": "+describeSize(size))
	}
	slices.Sort(others)
	if others != nil {
		text += fmt.Sprintf(" (%s, default: %s)", strings.Join(others, ", "), describeSize(p.Route.MaxBody))
	}
	return text
}

func describeSize(size int64) string {
	if size == 0 {
		return "off"
	}
	for _, unit := range []struct {
		name string
		size int64
	}{{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"GB", 1e9}, {"MB", 1e6}} {
		if size%unit.size == 0 {
			return fmt.Sprintf("%d%s", size/unit.size, unit.name)
		}
	}
	return fmt.Sprintf("%dB", size)
}

func (s *Screen) describeLimits(p *State, now counters.Instant, line func(label, format string, args ...any)) {
	routes := p.routes
	switch {
	case p.Route.Exempt:
		line("limits", "none: the route is exempt")
		return
	case p.unlimited:
		line("limits", "none: the client is on the allow list")
		return
	case p.preflight:
		routes = s.defaultRoute().alone
		line("preflight", "only the ip limit applies")
	}
	if s.tokens != nil {
		s.checkToken(p, now)
		if _, sent := s.findToken(p.Request); p.identity != nil {
			line("token", "verified")
		} else if sent && s.tokens.Keys.Remote() {
			line("token", "not checked, since the keys are at a URL")
		} else if sent {
			line("token", "not valid, so the request is anonymous")
		}
	}
	r := reader{Screen: s, p: p, body: new(params.Body), now: now, welcome: true}
	seen := map[*limit]bool{nil: true}
	var baselines []string
	for _, route := range routes {
		if l := route.address; !seen[l] {
			seen[l] = true
			line("limit", "ip: %v by ip, token_bucket, burst %d (%s)", l.own.rate.Spec().Rate, l.own.rate.Quota(), l.own.setting)
		}
		for _, l := range route.limits {
			if !seen[l] {
				seen[l] = true
				line("limit", "%s%s", l.describe(), l.describeKey(&r))
			}
		}
		baseline := fmt.Sprintf("%s and %v", describeSize(route.RiskSize), route.RiskRate)
		if route.risk != nil && !p.preflight && !slices.Contains(baselines, baseline) {
			baselines = append(baselines, baseline)
		}
	}
	for _, baseline := range baselines {
		line("risk", "baselines %s", baseline)
	}
	if len(seen) == 1 {
		line("limits", "none")
	}
}

func (l *limit) describe() string {
	by := strings.Join(l.By, "+")
	text := fmt.Sprintf("%s: %v by %s, %v", l.name, l.Rate, by, l.Algorithm)
	if l.Concurrent > 0 {
		text = fmt.Sprintf("%s: %d at once by %s", l.name, l.Concurrent, by)
	}
	if l.Credits > 0 {
		text = fmt.Sprintf("%s: %d credits by %s, from a balance that starts at %d", l.name, l.Credits, by, l.Initial)
	}
	if l.Sync == counters.Strict {
		text += ", strict"
	}
	if l.Burst > 0 {
		text += fmt.Sprintf(", burst %d", l.Burst)
	}
	if l.DryRun {
		text += ", dry run"
	}
	if l.Reply != nil {
		text += fmt.Sprintf(", answered with a canned %d", l.Reply.Status)
	}
	return text
}

// describeKey says what follows if the request lacks the limit's key.
func (l *limit) describeKey(r *reader) string {
	if _, result := r.readAll(l.by); result == found {
		return ""
	}
	switch lacking := "; without that key, "; {
	case l.IfMissing == policy.Skip:
		return lacking + "skipped"
	case l.IfMissing == policy.Refuse:
		return lacking + "refused"
	case l.anonymous != l.own:
		return fmt.Sprintf("%s%v by ip", lacking, l.AnonymousRate)
	default:
		return lacking + "by ip"
	}
}
