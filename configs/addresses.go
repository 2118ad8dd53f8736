package configs

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"seawall/netedge"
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

// addressSet joins the entries into one set.
func (b *builder) addressSet(entries []addressEntry) (*netedge.AddrSet, error) {
	var inline []netip.Prefix
	var files []text
	for _, entry := range entries {
		inline = append(inline, entry.ranges...)
		if entry.file.value != "" {
			files = append(files, entry.file)
			b.warnIfEmpty(entry.file)
		}
	}
	return watch(b.files, fmt.Sprint("addresses ", inline), files, func(contents []content) (*netedge.AddrSet, error) {
		ranges := slices.Clone(inline)
		for _, file := range contents {
			listed, err := parseFile(file, parseAddressList)
			if err != nil {
				return nil, err
			}
			ranges = append(ranges, listed...)
		}
		return netedge.NewAddrSet(ranges), nil
	})
}

// warnIfEmpty points out a list that may be what a failed download left.
func (b *builder) warnIfEmpty(file text) {
	if found := stampOf(file.path()); found != (stamp{}) && found.size == 0 {
		b.warn("%s: %s is empty; if that is meant, put a comment in it", file.where, file.path())
	}
}

// ReadAddresses reads a file of addresses and ranges in the forms that --deny takes.
func ReadAddresses(path string) (*netedge.AddrSet, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	ranges, err := parseAddressList(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return netedge.NewAddrSet(ranges), nil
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
