// Package live lays an operator's live changes over the settings. It modifies neither, and its work follows
// the number of changes and routes, never the size of a list of addresses.
package live

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7"
	"seawall/l7/admin"
	"seawall/l7/policy"
	"seawall/netedge"
)

// Policy returns the configured policy with the changes, and a warning for each override or rule that does not fit it.
func Policy(configured *policy.Policy, changes cluster.InForce) (_ *policy.Policy, warnings []string) {
	p := *configured
	p.Routes, p.Limits = slices.Clone(p.Routes), maps.Clone(p.Limits)
	p.Allow = p.Allow.With(prefixes(changes.Allows))
	if changes.DryRun != nil {
		p.DryRun = changes.DryRun.On
	}
	if changes.Shield != nil {
		p.Shield = changes.Shield.On
	}
	for _, o := range changes.Overrides {
		if !overrideAddressLimit(&p, o) && !overrideNamedLimit(&p, o) {
			warnings = append(warnings, fmt.Sprintf("the override of %q does nothing here: the policy has no rate of that name", o.Name))
		}
	}
	return &p, append(warnings, addRules(&p, changes.Rules)...)
}

// addRules puts the live rules before the file's. One that another node could take, but this one cannot, must not hold up the rest.
func addRules(p *policy.Policy, stored []cluster.Rule) (warnings []string) {
	if len(stored) == 0 {
		return nil
	}
	read, unread := make([]policy.Rule, len(stored)), make([]error, len(stored))
	for i := range stored {
		read[i], unread[i] = admin.ReadRule(stored[i])
	}
	var rules []policy.Rule
	isLive := map[string]bool{}
	for i, fault := range l7.ValidateRules(p, read) {
		if fault = cmp.Or(unread[i], fault); fault != nil {
			warnings = append(warnings, fmt.Sprintf("the live rule %q does nothing here: %v", stored[i].Name, fault))
			continue
		}
		rules, isLive[read[i].Name] = append(rules, read[i]), true
	}
	p.Rules = append(rules, slices.DeleteFunc(slices.Clone(p.Rules), func(r policy.Rule) bool { return isLive[r.Name] })...)
	return warnings
}

// overrideAddressLimit drops the burst, which was chosen for another rate.
func overrideAddressLimit(p *policy.Policy, o cluster.Override) (found bool) {
	isShared := o.Name == "ip"
	if isShared {
		p.Default.Rate, p.Default.Burst = o.Rate, 0
	}
	routeName, isOwn := strings.CutPrefix(o.Name, "ip:")
	for i := range p.Routes {
		if route := &p.Routes[i]; isShared && !route.OwnRate || isOwn && route.OwnRate && route.RateName() == routeName {
			route.Rate, route.Burst, found = o.Rate, 0, true
		}
	}
	return found || isShared
}

func overrideNamedLimit(p *policy.Policy, o cluster.Override) bool {
	l, found := p.Limits[o.Name]
	if !found || l.Concurrent > 0 || l.Credits > 0 {
		return false
	}
	// Leaving out the key must not be a way round a tightened limit.
	if o.Rate.Off() || perSecond(l.AnonymousRate) > perSecond(o.Rate) {
		l.AnonymousRate = counters.Rate{}
	}
	l.Rate, l.Burst = o.Rate, 0
	p.Limits[o.Name] = l
	return true
}

func perSecond(r counters.Rate) float64 {
	if r.Off() {
		return 0
	}
	return float64(r.Count) / r.Per.Seconds()
}

// SamePolicy reports whether two sets of changes make the same policy. Bans belong to the listeners.
func SamePolicy(a, b cluster.InForce) bool {
	sameAllows := slices.Equal(a.Allows, b.Allows)
	a.Bans, b.Bans, a.Allows, b.Allows = nil, nil, nil, nil
	return sameAllows && reflect.DeepEqual(a, b)
}

// SameButForLists reports whether two policies differ at most in their allow and deny lists and their rules, which a proxy can swap in place.
func SameButForLists(a, b policy.Policy) bool {
	challengesAlike := a.Challenges() == b.Challenges()
	a.Allow, a.Deny, a.Rules = b.Allow, b.Deny, b.Rules
	return challengesAlike && reflect.DeepEqual(a, b)
}

// Banned returns the addresses that an operator has banned.
func Banned(changes cluster.InForce) *netedge.AddrSet {
	return netedge.NewAddrSet(prefixes(changes.Bans))
}

func prefixes(ranges []cluster.Range) []netip.Prefix {
	all := make([]netip.Prefix, len(ranges))
	for i, r := range ranges {
		all[i] = r.Prefix
	}
	return all
}

// Report logs the changes that have begun and those that have ended.
func Report(log *slog.Logger, before, after cluster.InForce) {
	before.Bans, after.Bans = differing(before.Bans, after.Bans)
	before.Allows, after.Allows = differing(before.Allows, after.Allows)
	old, current := describe(before), describe(after)
	for _, subject := range slices.Sorted(maps.Keys(old)) {
		if _, stays := current[subject]; !stays {
			log.Info("live change ended", "change", subject)
		}
	}
	for _, subject := range slices.Sorted(maps.Keys(current)) {
		now := current[subject]
		if was, found := old[subject]; found && was == now {
			continue
		}
		details := []any{"change", strings.TrimSpace(subject + " " + now.value)}
		if !now.until.IsZero() {
			details = append(details, "until", now.until.Round(time.Second))
		}
		log.Info("live change in force", details...)
	}
}

// differing cuts off what two lists begin and end with alike, which after one change is nearly all.
func differing(a, b []cluster.Range) (restOfA, restOfB []cluster.Range) {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return a, b
}

type terms struct {
	value string
	until time.Time
}

// describe names each change as the command that makes it.
func describe(changes cluster.InForce) map[string]terms {
	all := map[string]terms{}
	for _, ban := range changes.Bans {
		all["ban "+ban.Prefix.String()] = terms{until: ban.Until}
	}
	for _, allow := range changes.Allows {
		all["allow "+allow.Prefix.String()] = terms{until: allow.Until}
	}
	for _, o := range changes.Overrides {
		all["limit "+o.Name] = terms{o.Rate.String(), o.Until}
	}
	for _, r := range changes.Rules {
		all["rule "+r.Name] = terms{admin.RuleForLog(r), r.Until}
	}
	for name, s := range map[string]*cluster.Switch{"dry-run": changes.DryRun, "shield": changes.Shield} {
		if s != nil && s.On {
			all[name] = terms{"on", s.Until}
		} else if s != nil {
			all[name] = terms{"off", s.Until}
		}
	}
	return all
}
