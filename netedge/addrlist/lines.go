package addrlist

import (
	"net/netip"
	"regexp"
	"strings"
)

func parseLines(text string) (ranges []netip.Prefix, err error) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		entry := line
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			entry = line[:comment]
		}
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		if !strings.HasSuffix(line, "\n") && looksCutOff(entry) {
			return nil, &Error{number, quote(entry) + " looks cut off; if it is whole, end the line"}
		}
		more, ok := appendLine(ranges, entry)
		if !ok {
			return nil, &Error{number, quote(entry) + ": " + wantEntry + "; a comment starts with # or ;"}
		}
		ranges = more
	}
	return ranges, nil
}

// looksCutOff spots 203.0.113.0/2, a write that stopped short of /24 and would take in a quarter
// of the Internet.
func looksCutOff(entry string) bool {
	prefix, err := netip.ParsePrefix(entry[strings.LastIndexAny(entry, " \t,")+1:])
	return err == nil && prefix.Bits() <= 12 && prefix != prefix.Masked()
}

// geofeed is a line of RFC 8805: a range, its country, and more about its place.
var geofeed = regexp.MustCompile(`^([^,]+),\s*([A-Za-z]{2}|None)\s*(,|$)`)

// appendLine reads one or more ranges. A score after a tab, or a place, which some lists add, is passed over.
func appendLine(ranges []netip.Prefix, line string) ([]netip.Prefix, bool) {
	if more, ok := appendRange(ranges, line); ok {
		return more, true
	}
	if found := geofeed.FindStringSubmatch(line); found != nil {
		return appendRange(ranges, strings.TrimSpace(found[1]))
	}
	if entry, score, _ := strings.Cut(line, "\t"); strings.Trim(score, "0123456789\t ") == "" {
		line = entry
	}
	for i, field := range strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\u00a0,\"'", r) }) {
		more, ok := appendRange(ranges, field)
		isNetmask := i > 0 && strings.HasPrefix(field, "255.")
		if !ok || isNetmask {
			return nil, false
		}
		ranges = more
	}
	return ranges, true
}
