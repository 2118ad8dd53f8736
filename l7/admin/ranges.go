package admin

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"seawall/counters/cluster"
	"seawall/netedge"
)

// mostListedBans caps the automatic bans in a reply. Those beyond are only counted.
const mostListedBans = 10_000

func manualRanges(ranges []cluster.Range) []Range {
	listed := make([]Range, len(ranges))
	for i, r := range ranges {
		listed[i] = Range{IP: formatClients(r.Prefix), Until: wholeSeconds(r.Until)}
	}
	return listed
}

func (s *Server) manualBansOver(clients netip.Prefix) []Range {
	return rangesOver(s.options.Changes.InForce().Bans, clients)
}

func rangesOver(ranges []cluster.Range, clients netip.Prefix) []Range {
	return manualRanges(slices.DeleteFunc(slices.Clone(ranges), func(r cluster.Range) bool { return !r.Prefix.Overlaps(clients) }))
}

// covering returns a range that holds all of the clients, or "".
func covering(ranges []cluster.Range, clients netip.Prefix) string {
	for _, r := range ranges {
		if r.Prefix.Bits() <= clients.Bits() && r.Prefix.Contains(clients.Addr()) {
			return formatClients(r.Prefix)
		}
	}
	return ""
}

// shortens returns a note if a change is to end sooner than the one that it replaces.
func shortens(ranges []cluster.Range, clients netip.Prefix, d time.Duration) []string {
	i := slices.IndexFunc(ranges, func(r cluster.Range) bool { return r.Prefix == clients })
	switch {
	case i < 0 || d == 0:
		return nil
	case ranges[i].Until.IsZero():
		return []string{"it replaces one that had no end"}
	case time.Until(ranges[i].Until) > d+time.Minute:
		return []string{"it replaces one that lasted until " + wholeSeconds(ranges[i].Until).Format(time.RFC3339)}
	}
	return nil
}

func (s *Server) listBans(c call) (any, error) {
	manual, now := manualRanges(s.options.Changes.InForce().Bans), s.options.Table.Now()
	var automatic []Range
	total := len(manual)
	for ban := range s.score(c.State).Bans(now) {
		total++
		if addr, ok := ban.Key.Addr(); ok && len(automatic) < mostListedBans {
			automatic = append(automatic, Range{
				IP: formatClients(rangeOf(addr, c.InForce.IPv6Prefix)), Until: after(ban.Until.Sub(now)), Automatic: true, Strikes: ban.Strikes,
			})
		}
	}
	slices.SortFunc(automatic, func(a, b Range) int { return strings.Compare(a.IP, b.IP) })
	return Ranges{Bans: append(manual, automatic...), Total: total}, nil
}

func (s *Server) listAllows(call) (any, error) {
	allows := manualRanges(s.options.Changes.InForce().Allows)
	return Ranges{Allows: allows, Total: len(allows)}, nil
}

// decodeRange refuses a range so wide that it is more likely a slip, such as /2 for /24, than meant.
func decodeRange(body []byte, ipv6Prefix int, flag string) (clients netip.Prefix, d time.Duration, err error) {
	const widestIPv4, widestIPv6 = 8, 16
	var change RangeChange
	if err = decode(body, &change, `{"ip":"203.0.113.0/24","duration":"1h"}`); err != nil {
		return clients, 0, err
	}
	if clients, err = ParseClients(change.IP, ipv6Prefix); err != nil {
		return clients, 0, badRequest(fmt.Errorf("ip: %w", err))
	}
	if clients.Bits() < widestIPv4 || clients.Addr().Is6() && clients.Bits() < widestIPv6 {
		return clients, 0, problemf(http.StatusBadRequest, "%s is a large part of the Internet; if that is meant, put it in %s", clients, flag)
	}
	d, err = decodeDuration(change.Duration)
	return clients, d, err
}

func decodeDuration(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err != nil {
		return 0, badRequest(fmt.Errorf("duration: %w", err))
	}
	return d, nil
}

// done words the outcome of a change that has been made.
func (s *Server) done(result string, d time.Duration, notes ...string) Outcome {
	if s.options.Sync != nil && !s.options.Sync.Status().Healthy {
		notes = append(notes, "Redis is down; the other nodes get this change once it is back")
	}
	if why := s.options.Changes.Unsaved(); why != "" {
		notes = append(notes, why)
	}
	return Outcome{Result: result, Until: after(d), Notes: notes}
}

func (s *Server) ban(c call) (any, error) {
	clients, d, err := decodeRange(c.body, c.InForce.IPv6Prefix, "--deny")
	if err != nil {
		return nil, err
	}
	before := s.options.Changes.InForce()
	if err := s.options.Changes.Ban(clients, d); err != nil {
		return nil, err
	}
	result, notes, allow := formatClients(clients)+" is banned", shortens(before.Bans, clients, d), covering(before.Allows, clients)
	switch {
	case allow != "":
		notes = append(notes, "it is also allowed, and an allow beats a ban; to end that: seawall allow "+allow+" --remove")
	case c.InForce.Allow.Covers(clients):
		notes = append(notes, "it is also allowed, and an allow beats a ban; take it out of --allow")
	case c.InForce.Allow.Overlaps(clients):
		notes = append(notes, "part of it is also allowed, and an allow beats a ban")
	}
	isTrusted := slices.ContainsFunc(c.Trusted, func(set *netedge.AddrSet) bool { return set.Covers(clients) })
	if c.trusts(clients.Addr()) {
		notes = append(notes, "it is a trusted proxy, which is never banned; ban the client that it names")
	}
	if isTrusted || c.InForce.Allow.Covers(clients) {
		result = formatClients(clients) + " is still served, although its ban is stored"
	}
	outcome := s.done(result, d, notes...)
	outcome.Disallow = allow
	return outcome, nil
}

func (s *Server) unban(c call) (any, error) {
	const mostNamed = 5
	clients, err := ParseClients(c.subject, c.InForce.IPv6Prefix)
	if err != nil {
		return nil, badRequest(err)
	}
	// A ban of one IPv6 address is listed without its /128, so that spelling must lift it too.
	exact, _ := ParseClients(c.subject, 0)
	if exact != clients && slices.ContainsFunc(s.options.Changes.InForce().Bans, func(r cluster.Range) bool { return r.Prefix == exact }) {
		if _, err := s.options.Changes.Unban(exact); err != nil {
			return nil, err
		}
	}
	if _, err := s.options.Changes.Unban(clients); err != nil {
		return nil, err
	}
	var notes []string
	others := s.manualBansOver(clients)
	for _, other := range others[:min(len(others), mostNamed)] {
		notes = append(notes, "the ban of "+other.IP+" still applies")
	}
	if c.InForce.Deny.Contains(clients.Addr()) {
		notes = append(notes, "it is still denied by --deny")
	}
	result, wider := formatClients(clients)+" is unbanned, and its score is cleared", covering(s.options.Changes.InForce().Bans, clients)
	if wider != "" && !c.InForce.Allow.Covers(clients) {
		result = formatClients(clients) + " is still blocked"
		notes = append(notes, "to let it in: seawall unban "+wider+", or seawall allow "+formatClients(clients))
	} else if c.InForce.Deny.Covers(clients) && !c.InForce.Allow.Covers(clients) {
		result = formatClients(clients) + " is still blocked"
	}
	outcome := s.done(result, 0, notes...)
	outcome.Unban = wider
	return outcome, nil
}

func (s *Server) allow(c call) (any, error) {
	// As with --allow, a bare address allows only itself.
	clients, d, err := decodeRange(c.body, 0, "--allow")
	if err != nil {
		return nil, err
	}
	notes := shortens(s.options.Changes.InForce().Allows, clients, d)
	if err := s.options.Changes.Allow(clients, d); err != nil {
		return nil, err
	}
	return s.done(formatClients(clients)+" is allowed", d, notes...), nil
}

func (s *Server) removeAllow(c call) (any, error) {
	clients, err := ParseClients(c.subject, 0)
	if err != nil {
		return nil, badRequest(err)
	}
	found, err := s.options.Changes.RemoveAllow(clients)
	if err != nil {
		return nil, err
	}
	result := formatClients(clients) + " is no longer allowed"
	if !found {
		result = formatClients(clients) + " had no allow of its own"
	}
	if s.options.State().InForce.Allow.Contains(clients.Addr()) {
		return s.done(result, 0, "it is still allowed, by --allow or by a wider allow"), nil
	}
	return s.done(result, 0), nil
}
