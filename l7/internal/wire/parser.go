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
