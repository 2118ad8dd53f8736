package wire

import (
	"bufio"
	"bytes"

	"github.com/valyala/fasthttp"
)

// Body sizes that are not known from the head.
const (
	Chunked    = -1
	UntilClose = -2
)

// Parser parses heads. It keeps nothing of them, so one serves a whole event loop.
type Parser struct {
	source   bytes.Reader
	buffer   *bufio.Reader
	request  fasthttp.RequestHeader
	response fasthttp.ResponseHeader
	framing  []byte
}

// feed presents exactly one head to fasthttp, whose buffer must cover it.
func (p *Parser) feed(head []byte) *bufio.Reader {
	const usualSize = 4 << 10
	p.source.Reset(head)
	if p.buffer == nil || p.buffer.Size() < len(head) {
		p.buffer = bufio.NewReaderSize(&p.source, max(2*len(head), usualSize))
	}
	p.buffer.Reset(&p.source)
	return p.buffer
}

// agrees reports whether fasthttp accepted the head and ended it where the scan did.
func (p *Parser) agrees(err error) bool { return err == nil && p.buffer.Buffered() == 0 }

// skipVersion passes "HTTP/1.0" or "HTTP/1.1" at data[at:].
func skipVersion(data []byte, at int) (end int, err error) {
	const prefix = "HTTP/1."
	rest := data[at:]
	switch {
	case len(rest) <= len(prefix) && string(rest) == prefix[:len(rest)]:
		return 0, errShort
	case len(rest) <= len(prefix) || string(rest[:len(prefix)]) != prefix || rest[len(prefix)]-'0' > 1:
		return 0, ErrMalformed
	}
	return at + len(prefix) + 1, nil
}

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
