package cache

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/wire"
)

// conditions are the fields with which a client asks for less than the whole reply; nil if absent.
type conditions struct {
	ifNoneMatch, ifModifiedSince, ifRange, byteRange []byte
}

func isCondition(name []byte) bool {
	var c conditions
	return c.field(name) != nil
}

func (c *conditions) field(name []byte) *[]byte {
	switch {
	case wire.EqualFold(name, "if-none-match"):
		return &c.ifNoneMatch
	case wire.EqualFold(name, "if-modified-since"):
		return &c.ifModifiedSince
	case wire.EqualFold(name, "if-range"):
		return &c.ifRange
	case wire.EqualFold(name, "range"):
		return &c.byteRange
	}
	return nil
}

// readCondition reports false for a condition that only the upstream may judge (RFC 9111 §4.3.2). Of repeated
// lines the last counts, which at worst sends a whole reply where less would have done.
func (c *conditions) readCondition(name, value []byte) bool {
	if field := c.field(name); field != nil {
		*field = value
		return true
	}
	return !wire.EqualFold(name, "if-match") && !wire.EqualFold(name, "if-unmodified-since")
}

func (c *conditions) conditional() bool { return c.ifNoneMatch != nil || c.ifModifiedSince != nil }

func (c *conditions) notModified(e *Entry) bool {
	switch {
	case c.ifNoneMatch != nil:
		return string(c.ifNoneMatch) == "*" || e.etag != nil && listsTag(c.ifNoneMatch, e.etag)
	case c.ifModifiedSince == nil || !e.hasModified:
		return false
	case bytes.Equal(c.ifModifiedSince, e.lastModified):
		return true
	}
	since, ok := parseDate(c.ifModifiedSince)
	return ok && e.modified <= since
}

// listsTag reads a list of entity tags, in which a comma may stand between quotes and nothing is escaped.
func listsTag(list, tag []byte) bool {
	start, quoted := 0, false
	for i, c := range list {
		if c == '"' {
			quoted = !quoted
		} else if c == ',' && !quoted {
			if sameTag(wire.TrimSpace(list[start:i]), tag) {
				return true
			}
			start = i + 1
		}
	}
	return sameTag(wire.TrimSpace(list[start:]), tag)
}

// sameTag is the weak comparison (RFC 9110 §8.8.3.2).
func sameTag(a, b []byte) bool {
	return bytes.Equal(bytes.TrimPrefix(a, []byte("W/")), bytes.TrimPrefix(b, []byte("W/")))
}

// rangeApplies reports whether the part that the client holds is of this very reply (RFC 9110 §13.1.5).
func (c *conditions) rangeApplies(e *Entry) bool {
	switch {
	case c.ifRange == nil:
		return true
	case bytes.HasPrefix(c.ifRange, []byte{'"'}):
		return bytes.Equal(c.ifRange, e.etag)
	case !e.hasModified || e.lastModified == nil || !bytes.Equal(c.ifRange, e.lastModified):
		return false
	}
	// A date is a strong validator only if the reply was made in a later second.
	date, ok := parseDate(e.reply.First(wire.Date))
	return ok && date > e.modified
}

// selectRange serves one range of bytes. Any other Range gets the whole body, as RFC 9110 §14.2 allows.
func selectRange(value []byte, size int) (status, from, to int) {
	const beyondAnyBody = 1 << 40
	unit, value, _ := bytes.Cut(value, []byte{'='})
	firstText, lastText, dashed := bytes.Cut(wire.TrimSpace(value), []byte{'-'})
	first, hasFirst := wire.ParseNumber(firstText, beyondAnyBody)
	last, hasLast := wire.ParseNumber(lastText, beyondAnyBody)
	switch {
	case !wire.EqualFold(unit, "bytes") || !dashed || size == 0:
		return fasthttp.StatusOK, 0, size
	case len(firstText) == 0 && hasLast:
		first, last = max(int64(size)-last, 0), beyondAnyBody
	case hasFirst && len(lastText) == 0:
		last = beyondAnyBody
	case !hasFirst || !hasLast || last < first:
		return fasthttp.StatusOK, 0, size
	}
	if first >= int64(size) {
		return fasthttp.StatusRequestedRangeNotSatisfiable, 0, 0
	}
	return fasthttp.StatusPartialContent, int(first), int(min(last+1, int64(size)))
}
