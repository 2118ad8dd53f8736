package configs

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
)

// addressEntry is one item of a list of addresses: ranges, or a file of them.
type addressEntry struct {
	ranges []netip.Prefix
	file   text
}

func addresses(field *[]addressEntry) store {
	return func(texts []text) error {
		*field = nil
		for _, t := range texts {
			if isOff(t.value) || strings.EqualFold(t.value, "none") {
				continue
			}
			if ranges, ok := appendRange(nil, strings.TrimSpace(t.value)); ok {
				*field = append(*field, addressEntry{ranges: ranges})
				continue
			}
			if _, err := os.Stat(t.path()); t.value == "" || err != nil && looksLikeAddress(t.value) {
				return t.wrong(errors.New("want an address such as 203.0.113.7, a range such as 203.0.113.0/24, or a file of them"))
			}
			*field = append(*field, addressEntry{file: t})
		}
		return nil
	}
}

func looksLikeAddress(s string) bool {
	return strings.Contains(s, ":") || strings.Trim(s, "0123456789./*- ") == ""
}

// appendRange reads an address, a CIDR range, or FIRST-LAST.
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

func parseAddressList(content []byte) (ranges []netip.Prefix, err error) {
	decoded, err := decodeText(content)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range strings.Lines(decoded) {
		number++
		entry := withoutComment(line)
		if entry == "" {
			continue
		}
		if !strings.HasSuffix(line, "\n") && looksCutOff(entry) {
			return nil, lineError{number, fmt.Errorf("%q looks cut off; if it is whole, end the line", excerpt(entry))}
		}
		var ok bool
		if ranges, ok = appendLine(ranges, entry); !ok {
			return nil, lineError{number, fmt.Errorf("%q: want an address such as 203.0.113.7 or a range such as 203.0.113.0/24; a comment starts with # or ;",
				excerpt(entry))}
		}
	}
	return ranges, nil
}

func withoutComment(line string) string {
	if start := strings.IndexAny(line, "#;"); start >= 0 {
		line = line[:start]
	}
	return strings.TrimSpace(line)
}

// looksCutOff spots 203.0.113.0/2, a write that stopped short of /24 and would take in a quarter
// of the Internet.
func looksCutOff(entry string) bool {
	prefix, err := netip.ParsePrefix(entry[strings.LastIndexAny(entry, " \t,")+1:])
	return err == nil && prefix.Bits() <= 12 && prefix != prefix.Masked()
}

// appendLine reads one or more ranges. A score after a tab, which some lists add, is passed over.
func appendLine(ranges []netip.Prefix, line string) ([]netip.Prefix, bool) {
	if more, ok := appendRange(ranges, line); ok {
		return more, true
	}
	if entry, score, _ := strings.Cut(line, "\t"); strings.Trim(score, "0123456789\t ") == "" {
		line = entry
	}
	for i, field := range strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\u00a0,\"'", r) }) {
		var ok bool
		isNetmask := i > 0 && strings.HasPrefix(field, "255.")
		if ranges, ok = appendRange(ranges, field); !ok || isNetmask {
			return nil, false
		}
	}
	return ranges, true
}
