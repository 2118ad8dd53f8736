// Package addrlist reads lists of addresses and ranges, as people write them and as the owners of
// networks publish them. Files and downloads go through the same code.
package addrlist

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const wantEntry = "want an address such as 203.0.113.7 or a range such as 203.0.113.0/24"

// Error is a fault in one line of a list.
type Error struct {
	Line    int
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Problem) }

// Parse reads lines of entries, with comments after # or ;, or a JSON document that holds entries.
// Its error is an [*Error].
func Parse(text string) ([]netip.Prefix, error) {
	text, _, _ = transform.String(unicode.BOMOverride(transform.Nop), text) // it replaces what it cannot decode
	if isJSON(text) {
		return parseJSON(text)
	}
	return parseLines(text)
}

// quote shortens a piece of a list for an error.
func quote(s string) string {
	const longest = 60
	if len(s) > longest {
		s = strings.ToValidUTF8(s[:longest], "") + "..."
	}
	return strconv.Quote(s)
}
