package configs

import (
	"errors"
	"net/netip"
	"os"
	"strings"

	"seawall/netedge/addrlist"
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
			if ranges, ok := addrlist.ParseEntry(t.value); ok {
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

func parseAddressList(content []byte) ([]netip.Prefix, error) {
	decoded, err := decodeText(content)
	if err != nil {
		return nil, err
	}
	ranges, err := addrlist.Parse(decoded)
	if fault, ok := errors.AsType[*addrlist.Error](err); ok {
		return nil, lineError{fault.Line, errors.New(fault.Problem)}
	}
	return ranges, err
}

func withoutComment(line string) string {
	if start := strings.IndexAny(line, "#;"); start >= 0 {
		line = line[:start]
	}
	return strings.TrimSpace(line)
}
