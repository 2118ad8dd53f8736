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

// readVersion reads "HTTP/1.0" or "HTTP/1.1" at data[at:].
func readVersion(data []byte, at int) (http11 bool, end int, err error) {
	const prefix = "HTTP/1."
	end = at + len(prefix) + 1
	if end > len(data) {
		if rest := data[at:]; string(rest) == prefix[:len(rest)] {
			return false, 0, errShort
		}
		return false, 0, ErrMalformed
	}
	if string(data[at:end-1]) != prefix || data[end-1] != '0' && data[end-1] != '1' {
		return false, 0, ErrMalformed
	}
	return data[end-1] == '1', end, nil
}
