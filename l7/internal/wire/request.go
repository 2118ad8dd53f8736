package wire

import (
	"bytes"
	"slices"
)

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
	// Upgrades is set for a request to change to a protocol that may be tunnelled, such as WebSocket.
	Upgrades bool
	// ExpectsContinue is set when the client waits for a 100 before it sends the body.
	ExpectsContinue bool
}

// Request parses the head at the start of data, which must hold all of it, and returns its size.
// A head that runs past the end of data is ErrTooLarge.
func (p *Parser) Request(r *Request, data []byte) (size int, err error) {
	*r = Request{Fields: Fields{lines: r.lines[:0]}}
	start := SkipBlankLines(data)
	at, err := r.checkLine(data, start)
	if err != nil {
		return 0, err
	}
	size, err = r.scanHead(data, at, maxRequestFields)
	if err != nil {
		return 0, err
	}
	read := &p.request
	if !p.agrees(read.Read(p.feed(data[start:size]))) {
		return 0, ErrMalformed
	}
	// fasthttp's copies last only until the loop's next head, so the request points at the same bytes in its own.
	method, target := len(read.Method()), len(read.RequestURI())
	r.Method, r.Target = data[start:][:method], data[start+method+1:][:target]
	r.HTTP11, r.Persistent, r.BodySize = read.IsHTTP11(), !read.ConnectionClose(), int64(read.ContentLength())
	if r.BodySize == UntilClose {
		r.BodySize = 0
	}
	r.Upgrades = r.Has(Upgrade) && r.HTTP11 && r.Lists(Connection, "upgrade") && r.offers(nil)
	r.ExpectsContinue = r.HTTP11 && r.Lists(Expect, "100-continue")
	return size, r.findHost()
}

// checkLine returns where the request line ends. fasthttp takes any version and a fragment, and its errors
// here quote the whole head, which would make junk dear to refuse.
func (r *Request) checkLine(data []byte, at int) (int, error) {
	methodEnd := span(data, at, tokenChar)
	targetEnd := span(data, min(methodEnd+1, len(data)), targetChar)
	switch {
	case methodEnd < len(data) && (methodEnd == at || data[methodEnd] != ' '):
		return 0, ErrMalformed
	case targetEnd == len(data) && targetEnd > methodEnd:
		return 0, ErrLongTarget
	case targetEnd == len(data):
		return 0, errShort
	case targetEnd == methodEnd+1 || data[targetEnd] != ' ' || data[methodEnd+1] == '?':
		return 0, ErrMalformed
	}
	r.Method = data[at:methodEnd] // even the refusal of a HEAD has no body
	end, err := skipVersion(data, targetEnd+1)
	if err != nil {
		return 0, err
	}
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

// Clone returns a copy that outlasts the bytes that were parsed.
func (r *Request) Clone() *Request {
	c := *r
	c.raw, c.lines = bytes.Clone(r.raw), slices.Clone(r.lines)
	c.Method, c.Target, c.Host = bytes.Clone(r.Method), bytes.Clone(r.Target), bytes.Clone(r.Host)
	return &c
}

// AppendLine writes the request line that an upstream gets, with another target if that is not nil.
func (r *Request) AppendLine(dst, target []byte) []byte {
	if target == nil {
		target = r.Target
	}
	dst = append(append(dst, r.Method...), ' ')
	if r.Absolute && (len(target) == 0 || target[0] != '/') {
		dst = append(dst, '/')
	}
	return append(append(dst, target...), " HTTP/1.1\r\n"...)
}

// Path returns the target without its query.
func (r *Request) Path() []byte {
	path, _, _ := bytes.Cut(r.Target, []byte{'?'})
	return path
}

// IsPreflight reports whether a browser is asking if it may send the real request.
func (r *Request) IsPreflight() bool {
	return r.Has(Origin) && string(r.Method) == "OPTIONS" && r.BodySize == 0 && r.Named("access-control-request-method") != nil
}

// IsHead reports whether the reply will have no body.
func (r *Request) IsHead() bool { return string(r.Method) == "HEAD" }

// Replayable reports whether sending the request twice does no harm (RFC 9110 §9.2.1).
func (r *Request) Replayable() bool {
	return r.BodySize == 0 && (string(r.Method) == "GET" || r.IsHead() || string(r.Method) == "OPTIONS")
}
