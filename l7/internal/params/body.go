package params

import (
	"bytes"
	"io"

	"seawall/l7/internal/wire"
)

// Only the start of a body is searched, and of a multipart body also the end, where the fields after
// a file are. A search that leaves bytes out is partial.
const (
	startSize = 256 << 10
	endSize   = 64 << 10
	// BufferSize is the room that ReadBody needs.
	BufferSize = startSize + endSize

	// maxBoundary is generous: RFC 2046 allows 70 bytes.
	maxBoundary = 200
)

// Body is the part of a request's body that is searched.
type Body struct {
	start, end  []byte
	contentType []byte
	// partial is set if bytes are left out, or are compressed.
	partial bool
}

// ReadBody reads what is to be searched into buffer.
func ReadBody(fields *wire.Fields, source io.ReaderAt, size int64, buffer *[BufferSize]byte) (Body, error) {
	b := Body{start: buffer[:min(size, BufferSize)], contentType: fields.First(wire.ContentType), partial: size > BufferSize}
	if size == 0 {
		return b, nil
	}
	for i := range fields.Len() {
		if wire.EqualFold(fields.Name(i), "content-encoding") && !wire.EqualFold(fields.Value(i), "identity") {
			b.partial = true
		}
	}
	if size > BufferSize {
		b.start, b.end = buffer[:startSize], buffer[startSize:]
		if n, err := source.ReadAt(b.end, size-endSize); n < endSize {
			return Body{}, err
		}
	}
	if n, err := source.ReadAt(b.start, 0); n < len(b.start) {
		return Body{}, err
	}
	return b, nil
}

// Body searches a JSON, form or multipart body. JSON is known by its first byte, because many
// upstreams decode it whatever the Content-Type says.
func (s *Search) Body(b *Body, name Name) {
	s.Partial = s.Partial || b.partial
	text := skipSpace(bytes.TrimPrefix(b.start, []byte("\xef\xbb\xbf")))
	if len(text) == 0 {
		return
	}
	isJSON := text[0] == '{' || text[0] == '['
	if isJSON {
		if _, ok := s.jsonValue(text, string(name), 0); !ok {
			s.Partial = true
		}
	}
	switch mediaType := wire.MediaType(b.contentType); {
	case wire.EqualFold(mediaType, "multipart/form-data"):
		s.multipart(b, name)
	case len(mediaType) == 0, wire.EqualFold(mediaType, "application/x-www-form-urlencoded"):
		form := b.start
		if b.end != nil {
			form = form[:bytes.LastIndexByte(form, '&')+1] // the last pair is cut short
		}
		s.Form(form, name)
	case !isJSON:
		s.Partial = true
	}
}

func (s *Search) multipart(b *Body, name Name) {
	boundary := parameter(b.contentType, "boundary")
	if len(boundary) == 0 || len(boundary) > maxBoundary {
		s.Partial = true
		return
	}
	var room [len("\n--") + maxBoundary]byte
	delimiter := append(append(room[:0], "\n--"...), boundary...)
	closed := s.parts(b.start, delimiter, name)
	if !s.parts(b.end, delimiter, name) && !closed {
		s.Partial = true
	}
}

// parts searches the parts that lie whole in text, and reports whether it saw the last delimiter.
func (s *Search) parts(text, delimiter []byte, name Name) (closed bool) {
	text, found := bytes.CutPrefix(text, delimiter[1:])
	if !found {
		_, text, found = bytes.Cut(text, delimiter)
	}
	for part := []byte(nil); found; {
		closed = closed || bytes.HasPrefix(text, []byte("--"))
		part, text, found = bytes.Cut(text, delimiter)
		if found {
			s.part(part, name)
		}
	}
	return closed
}

func (s *Search) part(part []byte, name Name) {
	named, encoded := false, false
	_, part, _ = bytes.Cut(part, []byte{'\n'})
	for line := []byte(nil); len(part) > 0; {
		line, part, _ = bytes.Cut(part, []byte{'\n'})
		line = bytes.TrimSuffix(line, []byte{'\r'})
		if len(line) == 0 {
			break
		}
		switch key, value, _ := bytes.Cut(line, []byte{':'}); {
		case wire.EqualFold(key, "content-disposition"):
			field := parameter(value, "name")
			file := parameter(value, "filename")
			named = named || len(file) == 0 && string(s.name(append(s.buffer, field...))) == string(name)
		case wire.EqualFold(key, "content-transfer-encoding"):
			value = wire.TrimSpace(value)
			encoded = encoded || wire.EqualFold(value, "base64") || wire.EqualFold(value, "quoted-printable")
		}
	}
	if named {
		s.offer(append(s.buffer, part...))
		// Some upstreams decode it and some do not.
		s.Conflict = s.Conflict || encoded
	}
}

// parameter finds a lower-case parameter in a value such as form-data; name="phone".
func parameter(value []byte, name string) []byte {
	quoted, start := false, 0
	for i := 0; i <= len(value); i++ {
		switch {
		case i == len(value) || value[i] == ';' && !quoted:
			if key, text, _ := bytes.Cut(value[start:i], []byte{'='}); wire.EqualFold(wire.TrimSpace(key), name) {
				return wire.Unquote(wire.TrimSpace(text))
			}
			start = i + 1
		case value[i] == '"':
			quoted = !quoted
		case value[i] == '\\' && quoted && i+1 < len(value):
			i++
		}
	}
	return nil
}
