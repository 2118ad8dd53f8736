package addrlist

import (
	"net/netip"
	"strings"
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
	last, ok := parseAddress(to)
	if !ok || first.BitLen() != last.BitLen() || last.Less(first) {
		return ranges, false
	}
	for {
		widest := netip.PrefixFrom(first, 0)
		for widest.Masked().Addr() != first || last.Less(lastAddress(widest)) {
			widest = netip.PrefixFrom(first, widest.Bits()+1)
		}
		ranges = append(ranges, widest)
		if lastAddress(widest) == last {
			return ranges, true
		}
		first = lastAddress(widest).Next()
	}
}

func parseAddress(s string) (netip.Addr, bool) {
	if s = strings.TrimSpace(s); strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		s = s[1 : len(s)-1]
	}
	addr, err := netip.ParseAddr(s)
	return addr.WithZone("").Unmap(), err == nil
}

func lastAddress(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < len(bytes)*8; bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	addr, _ := netip.AddrFromSlice(bytes)
	return addr
}
