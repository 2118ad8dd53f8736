package addrlist

import (
	"net/netip"
	"strings"

	"go4.org/netipx"
)

// ParseEntry reads an address, a CIDR range, or FIRST-LAST, and reports whether the text is one of them.
func ParseEntry(text string) ([]netip.Prefix, bool) { return appendRange(nil, strings.TrimSpace(text)) }

func appendRange(ranges []netip.Prefix, s string) ([]netip.Prefix, bool) {
	if strings.Contains(s, "/") {
		prefix, err := netip.ParsePrefix(s)
		return append(ranges, prefix.Masked()), err == nil
	}
	from, to, isSpan := strings.Cut(s, "-")
	first, ok := parseAddress(from)
	if !isSpan || !ok {
		return append(ranges, netip.PrefixFrom(first, first.BitLen())), ok
	}
	last, _ := parseAddress(to)
	span := netipx.IPRangeFrom(first, last)
	return span.AppendPrefixes(ranges), span.IsValid()
}

func parseAddress(s string) (netip.Addr, bool) {
	s = strings.TrimSpace(s)
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		s = s[1 : len(s)-1]
	}
	addr, err := netip.ParseAddr(s)
	return addr.WithZone("").Unmap(), err == nil
}
