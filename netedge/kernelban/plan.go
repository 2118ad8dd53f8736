package kernelban

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"go4.org/netipx"

	"seawall/netedge"
)

// layout is what the table's rules depend on. When it changes, the table is made anew.
type layout struct {
	name       string
	addrs      []netip.AddrPort
	ipv6Prefix int
}

func (l *layout) equal(other *layout) bool {
	return l.name == other.name && l.ipv6Prefix == other.ipv6Prefix && slices.Equal(l.addrs, other.addrs)
}

// lists are the operator's. The sets are immutable, so the same pointers mean the same addresses.
type lists struct {
	banned *netedge.AddrSet
	// spared are allowed, or trusted by any of the ports.
	spared []*netedge.AddrSet
}

func (l *lists) equal(other *lists) bool {
	return l.banned == other.banned && slices.Equal(l.spared, other.spared)
}

func (l *lists) sparesPartOf(prefix netip.Prefix) bool {
	return slices.ContainsFunc(l.spared, func(s *netedge.AddrSet) bool { return s.Overlaps(prefix) })
}

// plan is what the listeners ask of the kernel.
type plan struct {
	layout
	lists
	dryRun bool
}

// newPlan takes at least one port.
func newPlan(ports []netedge.Port) *plan {
	p := new(plan)
	lowest := ports[0].Addrs[0]
	for _, port := range ports {
		lowest = slices.MinFunc(append(slices.Clone(port.Addrs), lowest), netip.AddrPort.Compare)
		rules := &port.Rules
		if rules.Bans != netedge.BansAtAccept {
			continue
		}
		if p.addrs == nil {
			p.banned, p.ipv6Prefix, p.dryRun = rules.Banned, rules.IPv6Prefix, rules.DryRun
		}
		// All ports share the sets, so one that has other ideas of a ban enforces them itself.
		if rules.Banned == p.banned && rules.IPv6Prefix == p.ipv6Prefix && rules.DryRun == p.dryRun {
			p.addrs, p.spared = append(p.addrs, port.Addrs...), append(p.spared, rules.Allow, rules.Trusted)
		}
	}
	if p.ipv6Prefix < 1 || p.ipv6Prefix > 128 {
		p.ipv6Prefix = 64 // as counters.AddrKey reads it
	}
	p.name = tableName(lowest)
	return p
}

// tableName differs between instances because no two can listen on one address.
func tableName(addr netip.AddrPort) string {
	name := "seawall_" + strconv.Itoa(int(addr.Port()))
	if addr.Addr() == netip.IPv4Unspecified() {
		return name
	}
	return name + "_" + strings.NewReplacer(".", "_", ":", "_", "%", "_").Replace(addr.Addr().String())
}

// client is the range that an automatic ban of the address stands for.
func (p *plan) client(addr netip.Addr) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	return netip.PrefixFrom(addr, p.ipv6Prefix)
}

// spans are the banned ranges less the spared ones, in order and apart, as the kernel wants them.
// whole is false if they were cut short at most.
func (l *lists) spans(most int) (spans []netipx.IPRange, whole bool) {
	var builder netipx.IPSetBuilder
	for prefix := range l.banned.Ranges() {
		builder.AddPrefix(prefix)
	}
	for _, spared := range l.spared {
		for prefix := range spared.Ranges() {
			if l.banned.Overlaps(prefix) {
				builder.RemovePrefix(prefix)
			}
		}
	}
	set, _ := builder.IPSet() // only an invalid prefix fails
	spans = set.Ranges()
	return slices.Clone(spans[:min(len(spans), most)]), len(spans) <= most
}
