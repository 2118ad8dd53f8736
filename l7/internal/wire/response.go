package wire

import (
	"strconv"

	"github.com/valyala/fasthttp"
)

// maxResponseFields caps the lines of a response head; more is ErrTooLarge.
const maxResponseFields = 512

// Response is a parsed response head. It points into the bytes that were parsed.
type Response struct {
	Fields
	Status int
	// StatusLine is the code and its phrase, without the version or the line's end. It may be nil.
	StatusLine []byte
	// BodySize is the declared length, Chunked or UntilClose, whatever the status.
	BodySize   int64
	Persistent bool
}

// Response parses the head at the start of data, which must hold all of it, and returns its size.
func (p *Parser) Response(r *Response, data []byte) (size int, err error) {
	at, err := skipVersion(data, 0)
	if err != nil {
		return 0, err
	}
	line := data[at:spanText(data, at)]
	at, err = skipLineEnd(data, at+len(line))
	if err != nil {
		return 0, err
	}
	// fasthttp takes any three digits, and reads 000 as 200.
	if len(line) < 2 || line[0] != ' ' || line[1]-'1' > 8 {
		return 0, ErrMalformed
	}
	size, err = r.scanHead(data, at, maxResponseFields)
	if err != nil {
		return 0, err
	}
	read := &p.response
	// It also ignores Transfer-Encoding in HTTP/1.0.
	if !p.agrees(read.Read(p.feed(p.framingOf(data[:at], &r.Fields)))) || !read.IsHTTP11() && r.Has(TransferEncoding) {
		return 0, ErrMalformed
	}
	r.StatusLine, r.Status, r.BodySize = line[1:], read.StatusCode(), int64(read.ContentLength())
	// It would close after any reply without a length, even one to a HEAD.
	r.Persistent = !read.ConnectionClose() || r.BodySize == UntilClose && read.IsHTTP11() && !r.Lists(Connection, "close")
	return size, nil
}

// framingOf leaves out the lines that say nothing of where a reply ends, which fasthttp would copy one by one for nothing.
func (p *Parser) framingOf(statusLine []byte, fields *Fields) []byte {
	p.framing = append(p.framing[:0], statusLine...)
	for i := range fields.lines {
		if fields.Kind(i)&(ContentLength|TransferEncoding|Connection) != 0 || EqualFold(fields.Name(i), "trailer") {
			p.framing = append(p.framing, fields.Line(i)...)
		}
	}
	p.framing = append(p.framing, "\r\n"...)
	return p.framing
}

// AppendStatusLine writes the line for HTTP/1.1.
func (r *Response) AppendStatusLine(dst []byte) []byte {
	dst = append(append(dst, "HTTP/1.1 "...), r.StatusLine...)
	switch len(r.StatusLine) {
	case 0:
		dst = append(append(strconv.AppendInt(dst, int64(r.Status), 10), ' '), fasthttp.StatusMessage(r.Status)...)
	case len("200"):
		dst = append(dst, ' ') // required even before an empty phrase (RFC 9112 §4)
	}
	return append(dst, "\r\n"...)
}

// Interim reports whether another response follows this one.
func (r *Response) Interim() bool {
	return r.Status < fasthttp.StatusOK && r.Status != fasthttp.StatusSwitchingProtocols
}

// Bodyless reports whether the status alone rules a body out.
func (r *Response) Bodyless() bool {
	return r.Status < fasthttp.StatusOK || r.Status == fasthttp.StatusNoContent || r.Status == fasthttp.StatusNotModified
}
