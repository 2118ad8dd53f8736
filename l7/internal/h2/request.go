package h2

import (
	"cmp"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/net/http2/hpack"

	"seawall/l7/internal/wire"
)

// requestBuilder makes an HTTP/1.1 head, or trailer lines, from decoded fields.
type requestBuilder struct {
	method, scheme, authority, path, host string
	// lines are the ordinary fields; cookies are joined into one (RFC 9113 §8.2.3).
	lines, cookies, head []byte
	length               int64
	room                 int
	trailers, pastPseudo bool
	malformed, oversize  bool
}

func (b *requestBuilder) begin(maxHead int, trailers bool) {
	*b = requestBuilder{lines: b.lines[:0], cookies: b.cookies[:0], head: b.head[:0], length: wire.Chunked, room: maxHead, trailers: trailers}
}

// view is for checks that only read.
func view(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

func (b *requestBuilder) add(field hpack.HeaderField) {
	name, value := field.Name, field.Value
	// Counted before anything is copied, as one byte of a block can stand for a large field.
	if b.room -= len(name) + len(value) + 2; b.room < 0 {
		b.oversize = true
		return
	}
	switch {
	case !wire.IsFieldValue(view(value)):
		b.malformed = true
	case strings.HasPrefix(name, ":"):
		b.addPseudo(name, value)
	case !wire.IsToken(view(name)) || strings.ToLower(name) != name:
		b.malformed = true
	default:
		b.pastPseudo = true
		b.addOrdinary(name, value)
	}
}

func (b *requestBuilder) addPseudo(name, value string) {
	var place *string
	switch name {
	case ":method":
		place = &b.method
	case ":scheme":
		place = &b.scheme
	case ":authority":
		place = &b.authority
	case ":path":
		place = &b.path
	}
	if place == nil || *place != "" || b.pastPseudo || b.trailers {
		b.malformed = true
		return
	}
	*place = value
}

func (b *requestBuilder) addOrdinary(name, value string) {
	switch name {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade":
		b.malformed = true
	case "host":
		b.malformed, b.host = b.malformed || b.host != "", value
	case "content-length":
		length, err := strconv.ParseUint(value, 10, 59)
		b.malformed, b.length = b.malformed || err != nil || b.length != wire.Chunked, int64(length)
	case "cookie":
		if len(b.cookies) > 0 {
			b.cookies = append(b.cookies, "; "...)
		}
		b.cookies = append(b.cookies, value...)
	default:
		b.malformed = b.malformed || name == "te" && !strings.EqualFold(value, "trailers")
		b.lines = append(append(append(append(b.lines, name...), ": "...), value...), "\r\n"...)
	}
}

// finish returns the head and the size of its body, or wire.Chunked. A head that is too large is left
// without its end, for which the parser refuses it as such.
func (b *requestBuilder) finish(endsStream bool) (head []byte, size int64, ok bool) {
	if b.oversize && !b.malformed {
		return append(b.head, "GET / HTTP/1.1\r\n"...), wire.Chunked, true
	}
	if b.malformed || !wire.IsToken(view(b.method)) || b.scheme == "" || b.path != "*" && !strings.HasPrefix(b.path, "/") ||
		strings.ContainsAny(b.path, " \t") || endsStream && b.length > 0 {
		return nil, 0, false
	}
	head = append(append(append(append(b.head, b.method...), ' '), b.path...), " HTTP/1.1\r\nHost: "...)
	head = append(append(append(head, cmp.Or(b.authority, b.host)...), "\r\n"...), b.lines...)
	if len(b.cookies) > 0 {
		head = append(append(append(head, "cookie: "...), b.cookies...), "\r\n"...)
	}
	switch {
	case b.length >= 0:
		head = append(strconv.AppendInt(append(head, "Content-Length: "...), b.length, 10), "\r\n"...)
	case !endsStream:
		head = append(head, "Transfer-Encoding: chunked\r\n"...)
	}
	b.head = append(head, "\r\n"...)
	return b.head, b.length, true
}
