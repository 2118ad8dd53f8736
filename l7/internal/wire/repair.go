package wire

import (
	"bytes"
	"errors"
	"slices"

	"github.com/valyala/fasthttp"
)

// What no repair can settle. The texts are for the operator.
var (
	errNoStatusLine = errors.New("no status line")
	errNoStatus     = errors.New("no status from 100 to 999")
	errNoField      = errors.New("a line that is no field")
	errInnerCR      = errors.New("a carriage return inside a line")
	errLength       = errors.New("Content-Length is not one number")
	errCoding       = errors.New("a transfer coding other than chunked")
	errOldChunks    = errors.New("chunks in HTTP/1.0")
	errTwoFramings  = errors.New("both a length and chunks")
)

const versionPrefix = "HTTP/"

// RepairResponse is for a head that Response has refused. If it can be framed in only one way, r gets a clean
// copy that ends its connection. size counts bytes of data, and is 0 with no error if the head has yet to end.
func (p *Parser) RepairResponse(r *Response, data []byte, answersHead bool) (size int, err error) {
	lines, size, err := splitHead(data)
	if size == 0 {
		return 0, err
	}
	head := oddHead{answersHead: answersHead}
	if err := head.read(lines); err != nil {
		return 0, err
	}
	clean, err := head.appendTo(nil)
	if err != nil {
		return 0, err
	}
	_, err = p.Response(r, clean)
	r.Persistent = false
	return size, err
}

// splitHead returns the lines of a head without their ends. It does not wait for the end of what is no HTTP.
func splitHead(data []byte) (lines [][]byte, size int, err error) {
	rest := bytes.TrimLeft(data, "\r\n")
	if n := min(len(rest), len(versionPrefix)); string(rest[:n]) != versionPrefix[:n] {
		return nil, 0, errNoStatusLine
	}
	for len(lines) <= maxResponseFields+1 {
		line, after, ended := bytes.Cut(rest, []byte{'\n'})
		line = bytes.TrimRight(line, "\r")
		switch {
		case !ended:
			return nil, 0, nil
		case len(line) == 0:
			return lines, len(data) - len(after), nil
		case bytes.IndexByte(line, '\r') >= 0:
			return nil, 0, errInnerCR
		}
		lines, rest = append(lines, line), after
	}
	return nil, 0, ErrTooLarge
}

// oddHead is a head taken apart.
type oddHead struct {
	answersHead, http10 bool
	status              int
	code, phrase        []byte
	fields              []oddField
}

type oddField struct{ name, value []byte }

func (h *oddHead) read(lines [][]byte) error {
	if err := h.readStatusLine(lines[0]); err != nil {
		return err
	}
	for _, line := range lines[1:] {
		name, value, hasColon := bytes.Cut(line, []byte{':'})
		switch {
		case isSpace(line[0]) && len(h.fields) == 0:
		case isSpace(line[0]):
			last := &h.fields[len(h.fields)-1]
			last.value = TrimSpace(slices.Concat(last.value, []byte{' '}, TrimSpace(line)))
		case hasColon:
			h.fields = append(h.fields, oddField{TrimSpace(name), TrimSpace(value)})
		case bytes.IndexByte(line, ' ') >= 0 && !bytes.HasPrefix(line, []byte(versionPrefix)):
			return errNoField // it may be the start of the body
		default:
			h.fields = append(h.fields, oddField{})
		}
	}
	return nil
}

func (h *oddHead) readStatusLine(line []byte) error {
	const digits = "0123456789"
	version, rest, _ := bytes.Cut(line[len(versionPrefix):], []byte{' '})
	if len(version) == 0 || len(bytes.Trim(version, digits+".")) > 0 {
		return errNoStatusLine
	}
	rest = TrimSpace(rest)
	phrase := bytes.TrimLeft(rest, digits)
	h.code, h.phrase, h.http10 = rest[:len(rest)-len(phrase)], TrimSpace(phrase), string(version) < "1.1"
	if len(h.code) != len("200") || h.code[0] == '0' {
		return errNoStatus
	}
	h.status, _ = fasthttp.ParseUint(h.code)
	return nil
}

func (h *oddHead) appendTo(clean []byte) ([]byte, error) {
	clean = append(append(append(clean, "HTTP/1.1 "...), h.code...), ' ')
	clean = appendPrintable(clean, h.phrase)
	hasHost := false
	for _, f := range h.fields {
		// Trailer is only a hint, and fasthttp refuses some of the names that it may list.
		if !IsToken(f.name) || EqualFold(f.name, "trailer") {
			continue
		}
		if kind := kindOf(f.name); kind&Framing == 0 || kind == Host && !hasHost {
			hasHost = hasHost || kind == Host
			clean = appendPrintable(append(append(clean, f.name...), ": "...), f.value)
		}
	}
	framing, err := h.framingLine()
	if reply := (Response{Status: h.status}); err != nil && !h.answersHead && !reply.Bodyless() {
		return nil, err
	}
	return append(append(clean, framing...), "\r\n"...), nil
}

// appendPrintable ends a line with text, whose control characters become spaces (RFC 9110 §5.5).
func appendPrintable(dst, text []byte) []byte {
	for end := spanText(text, 0); end < len(text); end = spanText(text, 0) {
		dst, text = append(append(dst, text[:end]...), ' '), text[end+1:]
	}
	return append(append(dst, text...), "\r\n"...)
}

// framingLine returns the one line that says all that the framing fields do; none for a body that runs to the close.
func (h *oddHead) framingLine() ([]byte, error) {
	length, chunked := UntilClose, false
	for _, f := range h.fields {
		isLength, isCoding := EqualFold(f.name, "content-length"), EqualFold(f.name, "transfer-encoding")
		for item := range bytes.SplitSeq(f.value, []byte{','}) {
			switch item = TrimSpace(item); {
			case isLength:
				n, err := fasthttp.ParseUint(item)
				if err != nil || length != UntilClose && n != length {
					return nil, errLength
				}
				length = n
			case !isCoding, len(item) == 0, EqualFold(item, "identity"):
			case EqualFold(item, "chunked"):
				chunked = true
			default:
				return nil, errCoding
			}
		}
	}
	switch {
	case chunked && h.http10:
		return nil, errOldChunks
	case chunked && length != UntilClose:
		return nil, errTwoFramings
	case chunked:
		return []byte(ChunkedLine), nil
	case length != UntilClose:
		return AppendLength(nil, int64(length)), nil
	}
	return nil, nil
}
