package wire

import "bytes"

// maxRequestFields caps the lines of a request head; more is ErrTooLarge.
const maxRequestFields = 128

// Request is a parsed request head. It points into the bytes that were parsed.
type Request struct {
	Fields
	Method []byte
	// Target is in origin form or "*", except that of an absolute target it may lack the first slash.
	Target []byte
	// Host is the absolute target's if there is one; empty only in HTTP/1.0.
	Host []byte
	// BodySize is the declared length, or Chunked.
	BodySize int64

	HTTP11     bool
	Absolute   bool
	Persistent bool
	// WebSocket is set for a request to upgrade to that protocol.
	WebSocket bool
	// ExpectsContinue is set when the client waits for a 100 before it sends the body.
	ExpectsContinue bool
}

// Request parses the head at the start of data, which must hold all of it, and returns its size.
// A head that runs past the end of data is ErrTooLarge.
func (p *Parser) Request(r *Request, data []byte) (size int, err error) {
	*r = Request{Fields: Fields{lines: r.lines[:0]}}
	start := SkipBlankLines(data)
	at, err := r.scanLine(data, start)
	if err != nil {
		return 0, err
	}
	if size, err = r.scan(data, at, maxRequestFields); err != nil {
		return 0, err
	}
	if err = r.checkFraming(r.HTTP11); err != nil {
		return 0, err
	}
	if err = r.findHost(); err != nil {
		return 0, err
	}
	options, err := r.readConnection()
	if err != nil || !p.agrees(p.request.Read(p.feed(data[start:size]))) {
		return 0, ErrMalformed
	}
	if r.BodySize = int64(p.request.ContentLength()); r.BodySize == UntilClose {
		r.BodySize = 0
	}
	r.Persistent = options.persistent(r.HTTP11)
	r.WebSocket = options.upgrade && r.HTTP11 && r.BodySize == 0 && p.request.IsGet() && r.Lists(Upgrade, "websocket")
	r.ExpectsContinue = r.HTTP11 && r.Lists(Expect, "100-continue")
	return size, nil
}

func (r *Request) scanLine(data []byte, at int) (int, error) {
	methodEnd := span(data, at, tokenChar)
	targetEnd := span(data, min(methodEnd+1, len(data)), targetChar)
	switch {
	case methodEnd < len(data) && (methodEnd == at || data[methodEnd] != ' '):
		return 0, ErrMalformed
	case targetEnd == len(data):
		return 0, errShort
	case targetEnd == methodEnd+1 || data[targetEnd] != ' ':
		return 0, ErrMalformed
	}
	r.Method, r.Target = data[at:methodEnd], data[methodEnd+1:targetEnd]
	http11, end, err := readVersion(data, targetEnd+1)
	if err != nil {
		return 0, err
	}
	r.HTTP11 = http11
	return skipLineEnd(data, end)
}

// findHost settles on one host for rules and upstream alike (RFC 9112 §3.2).
func (r *Request) findHost() error {
	r.Host = r.First(Host)
	switch {
	case r.HTTP11 && len(r.Host) == 0, EqualFold(r.Method, "connect"):
		return ErrMalformed
	case r.Target[0] == '/', string(r.Target) == "*" && string(r.Method) == "OPTIONS":
	default:
		scheme, rest, found := bytes.Cut(r.Target, []byte("://"))
		end := span(rest, 0, hostChar)
		if !found || !EqualFold(scheme, "http") && !EqualFold(scheme, "https") ||
			end == 0 || end < len(rest) && rest[end] != '/' && rest[end] != '?' {
			return ErrMalformed
		}
		r.Absolute, r.Host, r.Target = true, rest[:end], rest[end:]
	}
	if span(r.Host, 0, hostChar) != len(r.Host) {
		return ErrMalformed
	}
	return nil
}

// AppendLine writes the request line that an upstream gets.
func (r *Request) AppendLine(dst []byte) []byte {
	dst = append(append(dst, r.Method...), ' ')
	if r.Absolute && (len(r.Target) == 0 || r.Target[0] != '/') {
		dst = append(dst, '/')
	}
	return append(append(dst, r.Target...), " HTTP/1.1\r\n"...)
}

// IsHead reports whether the reply will have no body.
func (r *Request) IsHead() bool { return string(r.Method) == "HEAD" }

// Replayable reports whether sending the request twice does no harm (RFC 9110 §9.2.1).
func (r *Request) Replayable() bool {
	return r.BodySize == 0 && (string(r.Method) == "GET" || r.IsHead() || string(r.Method) == "OPTIONS")
}
