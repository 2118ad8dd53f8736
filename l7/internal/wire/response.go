package wire

import "github.com/valyala/fasthttp"

// maxResponseFields caps the lines of a response head; more is ErrTooLarge.
const maxResponseFields = 512

// Response is a parsed response head. It points into the bytes that were parsed.
type Response struct {
	Fields
	Status int
	// StatusLine is the code and its phrase, without the version or the line's end.
	StatusLine []byte
	// BodySize is the declared length, Chunked or UntilClose, whatever the status.
	BodySize   int64
	Persistent bool
}

// Response parses the head at the start of data, which must hold all of it, and returns its size.
func (p *Parser) Response(r *Response, data []byte) (size int, err error) {
	http11, at, err := readVersion(data, 0)
	if err != nil {
		return 0, err
	}
	lineEnd := spanText(data, at)
	line := data[at:lineEnd]
	if at, err = skipLineEnd(data, lineEnd); err != nil {
		return 0, err
	}
	if len(line) < 4 || line[0] != ' ' || line[1]-'1' > 4 || line[2]-'0' > 9 || line[3]-'0' > 9 || len(line) > 4 && line[4] != ' ' {
		return 0, ErrMalformed
	}
	if size, err = r.scan(data, at, maxResponseFields); err != nil {
		return 0, err
	}
	if err = r.checkFraming(http11); err != nil {
		return 0, err
	}
	options, err := r.readConnection()
	if err != nil || !p.agrees(p.response.Read(p.feed(data[:size]))) {
		return 0, ErrMalformed
	}
	r.StatusLine, r.Status, r.BodySize = line[1:], p.response.StatusCode(), int64(p.response.ContentLength())
	r.Persistent = options.persistent(http11)
	return size, nil
}

// Interim reports whether another response follows this one.
func (r *Response) Interim() bool {
	return r.Status < fasthttp.StatusOK && r.Status != fasthttp.StatusSwitchingProtocols
}

// Bodyless reports whether the status alone rules a body out.
func (r *Response) Bodyless() bool {
	return r.Status < fasthttp.StatusOK || r.Status == fasthttp.StatusNoContent || r.Status == fasthttp.StatusNotModified
}
