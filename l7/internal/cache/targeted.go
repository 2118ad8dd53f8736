package cache

import (
	"slices"
	"strconv"

	"github.com/dunglas/httpsfv"
)

// readTargeted reads the lines of CDN-Cache-Control, and reports false if they are to be ignored (RFC 9213 §2.2).
func readTargeted(lines []string) (c control, valid bool) {
	directives, err := httpsfv.UnmarshalDictionary(lines)
	if err != nil {
		return c, false
	}
	for _, name := range directives.Names() {
		member, _ := directives.Get(name)
		item, isItem := member.(httpsfv.Item)
		if !isItem {
			item = httpsfv.NewItem(true)
		}
		// A time that is no integer reads as zero.
		var seconds []byte
		if n, isInteger := item.Value.(int64); isInteger {
			seconds = strconv.AppendInt(nil, n, 10)
		}
		if on, isBool := item.Value.(bool); on || !isBool {
			c.set([]byte(name), seconds)
		}
		// As in Cache-Control, a mistyped "max-age=60; private" stays private.
		c.private = c.private || slices.ContainsFunc(item.Params.Names(), forbidsSharing)
	}
	return c, len(directives.Names()) > 0
}

func forbidsSharing(directive string) bool {
	return directive == "private" || directive == "no-store" || directive == "no-cache"
}
