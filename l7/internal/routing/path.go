package routing

import (
	"bytes"
	"slices"
	"unicode"
	"unicode/utf8"

	"seawall/l7/internal/params"
	"seawall/l7/internal/wire"
)

// reading is a set of ways in which an upstream departs from the usual reading of a path, which
// decodes every escape, merges slashes and then resolves dot segments.
type reading uint16

const (
	keepsEscapedSlashes reading = 1 << iota
	keepsEscapedDots
	decodesTwice
	// endsEarly stops at a decoded NUL, ? or #.
	endsEarly
	backslashIsSlash
	// dropsParameters ignores the ;x=y of a segment, as Java servers do.
	dropsParameters
	keepsDotSegments
	// climbsEmptySegments reads /a//../b as /a/b.
	climbsEmptySegments
	// trimsNames ignores dots and spaces at the end of a segment, as Windows does.
	trimsNames
	// dropsAuthority reads //a/b as a URL with the host a.
	dropsAuthority

	// odd is no reading. It marks a path that is suspect although all of ours agree on it.
	odd
)

// meet adds a fork that has come into question, and reports whether the reading r takes it.
func (forks *reading) meet(fork, r reading) bool {
	*forks |= fork
	return r&fork != 0
}

// plainByte maps the bytes that mean the same to everyone to their lower case, and the others to 0.
var plainByte = func() (table [256]byte) {
	for c := byte('!'); c <= '~'; c++ {
		if c != '%' && c != '\\' && c != ';' {
			table[c] = byte(unicode.ToLower(rune(c)))
		}
	}
	return table
}()

// normalizePlain is normalize for the paths that have only one reading.
func normalizePlain(dst, path []byte) (_ []byte, ok bool) {
	if len(path) == 0 || path[0] != '/' {
		return dst, false
	}
	dst = append(dst[:0], path...)
	if path[len(path)-1] != '/' {
		dst = append(dst, '/')
	}
	var previous byte
	for i, c := range dst {
		c = plainByte[c]
		if c == 0 || c == '/' && (previous == '/' || previous == '.') {
			return dst, false
		}
		dst[i], previous = c, c
	}
	return dst, true
}

// normalize overwrites dst with the path in lower case, with one slash before and after each segment.
// forks are the departures that came into question on the way.
func (m *Match) normalize(dst, path []byte, r reading) (_ []byte, forks reading) {
	m.decoded = append(m.decoded[:0], path...)
	text, forks := decode(m.decoded, r)
	if forks&decodesTwice&r != 0 {
		var more reading
		text, more = decode(text, r)
		forks |= more
	}
	if end := bytes.IndexAny(text, "\x00?#"); end >= 0 && forks.meet(endsEarly, r) {
		text = text[:end]
	}
	for i, c := range text {
		if c == '\\' && forks.meet(backslashIsSlash, r) {
			text[i] = '/'
		}
	}
	if bytes.HasPrefix(text, []byte("//")) {
		if _, rest, found := bytes.Cut(bytes.TrimLeft(text, "/"), []byte{'/'}); found && len(rest) > 0 && forks.meet(dropsAuthority, r) {
			text = rest
		}
	}
	dst, more := joinSegments(dst, bytes.TrimPrefix(text, []byte{'/'}), r)
	return dst, forks | more
}

// decode works in place.
func decode(text []byte, r reading) (decoded []byte, forks reading) {
	decoded = text[:0]
	for i := 0; i < len(text); i++ {
		c, escaped := params.Escape(text[i:])
		var fork reading
		switch {
		case !escaped && text[i] == '%', escaped && c < ' ':
			fork = odd
		case !escaped:
		case c == '/' || c == '\\':
			fork = keepsEscapedSlashes
		case c == '.':
			fork = keepsEscapedDots
		case c == '%':
			forks |= decodesTwice
		}
		forks |= fork
		if escaped && r&fork == 0 {
			decoded, i = append(decoded, c), i+2
		} else {
			decoded = append(decoded, text[i])
		}
	}
	return decoded, forks
}

func joinSegments(dst, text []byte, r reading) (_ []byte, forks reading) {
	dst = append(dst[:0], '/')
	sawEmpty := false
	for segment := []byte(nil); len(text) > 0; {
		segment, text, _ = bytes.Cut(text, []byte{'/'})
		if name, _, found := bytes.Cut(segment, []byte{';'}); found && forks.meet(dropsParameters, r) {
			segment = name
		}
		if trimmed := trimName(segment); len(trimmed) < len(segment) && forks.meet(trimsNames, r) {
			segment = trimmed
		}
		if isDots(segment) {
			forks |= keepsDotSegments
		}
		switch {
		case len(segment) == 0:
			sawEmpty, forks = true, forks|odd
			if r&climbsEmptySegments != 0 {
				dst = append(dst, '/')
			}
		case !isDots(segment) || r&keepsDotSegments != 0:
			if !utf8.Valid(segment) {
				forks |= odd
			}
			dst = append(appendLower(dst, segment), '/')
		case len(segment) == 2:
			if sawEmpty {
				forks |= climbsEmptySegments
			}
			dst = dst[:max(1, bytes.LastIndexByte(dst[:len(dst)-1], '/')+1)]
		}
	}
	if r&climbsEmptySegments != 0 {
		dst = slices.CompactFunc(dst, func(a, b byte) bool { return a == '/' && b == '/' })
	}
	return dst, forks
}

func isDots(segment []byte) bool { return string(segment) == "." || string(segment) == ".." }

func trimName(segment []byte) []byte {
	if spaceless := bytes.TrimRight(segment, " "); isDots(spaceless) {
		return spaceless
	}
	return bytes.TrimRight(segment, ". ")
}

// appendLower goes by way of upper case, so that letters such as ſ meet the ones they are compared equal to.
func appendLower(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if size > 1 {
			dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
		} else {
			dst = append(dst, wire.Lower(text[0]))
		}
		text = text[size:]
	}
	return dst
}

// cleanPathPattern spells a pattern as normalize spells the paths that it stands for.
func cleanPathPattern(pattern string) string {
	clean, _ := new(Match).normalize(nil, []byte(pattern), 0)
	if bytes.HasSuffix(clean, []byte("*/")) {
		clean = clean[:len(clean)-1]
	}
	if len(pattern) > 0 && pattern[0] == '*' && len(clean) > 1 {
		clean = clean[1:]
	}
	return string(clean)
}

// AppendHost appends a host in lower case, without its port and its final dot.
func AppendHost(dst, host []byte) []byte {
	if end := bytes.IndexByte(host, ']'); end >= 0 {
		host = host[:end+1]
	} else if end := bytes.IndexByte(host, ':'); end >= 0 {
		host = host[:end]
	}
	return appendLower(dst, bytes.TrimRight(host, "."))
}

// Segment returns segment n, from 1, of a normalised path; nil if it has fewer.
func Segment(path []byte, n int) (segment []byte) {
	for path = path[1:]; n > 0; n-- {
		if len(path) == 0 {
			return nil
		}
		segment, path, _ = bytes.Cut(path, []byte{'/'})
	}
	return segment
}
