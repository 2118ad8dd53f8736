package wire

import "bytes"

// maxBlankLines is how many may precede a request; some clients end a body with one (RFC 9112 §2.2).
const maxBlankLines = 2

// SkipBlankLines returns the index at which a request line may begin.
func SkipBlankLines(data []byte) (at int) {
	for at < 2*maxBlankLines && at+1 < len(data) && data[at] == '\r' && data[at+1] == '\n' {
		at += 2
	}
	return at
}

// HeadEnds reports whether waiting for more of a head is pointless: it has ended, well or badly, or
// it is no HTTP at all. The first seen bytes were looked at before.
func HeadEnds(data []byte, seen int) bool {
	if len(data) == 0 || len(data) == 1 && data[0] == '\r' {
		return false
	}
	if charClass[data[0]]&tokenChar == 0 {
		return true
	}
	if n := len(data); n >= 4 && string(data[n-4:]) == "\r\n\r\n" {
		return true
	}
	for at := max(seen, 1); at < len(data); at++ {
		found := bytes.IndexByte(data[at:], '\n')
		if found < 0 {
			break
		}
		at += found
		if data[at-1] != '\r' || at >= 2 && data[at-2] == '\n' {
			return true
		}
	}
	return false
}
