package params

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/wire"
)

// keptBuffer is the largest buffer that a Search keeps for its next use.
const keptBuffer = 4 << 10

// Name is a parameter's name in the form that searches compare.
type Name string

// NewName makes one name of contact.phone, Contact[Phone] and contact[phone][].
func NewName(name string) Name { return Name(foldName([]byte(name))) }

// foldName works in place.
func foldName(name []byte) []byte {
	folded := name[:0]
	for _, c := range name {
		switch {
		case c == '[':
			folded = append(folded, '.')
		case c != ']':
			folded = append(folded, wire.Lower(c))
		}
	}
	return bytes.TrimRight(folded, ".")
}

// Search gathers the values of one name. Blank values are passed over.
type Search struct {
	// buffer holds the first value, and after it whatever is being decoded.
	buffer []byte
	// Conflict is set if a later value differs from the first.
	Conflict bool
	// Filled is set if some value is neither false nor 0, which an untouched checkbox may send.
	Filled bool
	// Partial is set if some of the input could not be searched.
	Partial bool
}

// Reset begins a new search.
func (s *Search) Reset() {
	if cap(s.buffer) > keptBuffer {
		s.buffer = nil
	}
	*s = Search{buffer: s.buffer[:0]}
}

// Value returns the first value, decoded and trimmed. The caller may change it in place.
func (s *Search) Value() []byte { return s.buffer }

// offer takes a value that has been appended to the buffer.
func (s *Search) offer(grown []byte) {
	first, value := grown[:len(s.buffer)], bytes.TrimSpace(grown[len(s.buffer):])
	s.Filled = s.Filled || len(value) > 0 && string(value) != "false" && string(value) != "0"
	if len(first) == 0 {
		first = append(first, value...)
	} else if len(value) > 0 && !bytes.Equal(first, value) {
		s.Conflict = true
	}
	s.buffer = first
}

// name takes a name that has been appended to the buffer, and returns it folded until the next append.
func (s *Search) name(grown []byte) []byte {
	s.buffer = grown[:len(s.buffer)]
	return foldName(grown[len(s.buffer):])
}

// Header searches the forwarded lines that have a lower-case name.
func (s *Search) Header(fields *wire.Fields, name string) {
	for i := range fields.Len() {
		if wire.SameName(fields.Name(i), name) && fields.Kind(i)&wire.HopByHop == 0 {
			s.offer(append(s.buffer, fields.Value(i)...))
		}
	}
}

// Cookie returns the first cookie of that name that is not empty, without its quotes. Browsers send
// the most specific one first.
func Cookie(fields *wire.Fields, name string) []byte {
	for i := 0; fields.Has(wire.Cookie) && i < fields.Len(); i++ {
		if fields.Kind(i) != wire.Cookie {
			continue
		}
		for pair := range bytes.SplitSeq(fields.Value(i), []byte{';'}) {
			if key, value := wire.SplitCookie(pair); string(key) == name && len(wire.Unquote(value)) > 0 {
				return wire.Unquote(value)
			}
		}
	}
	return nil
}

// Cookie searches for the cookie that the function Cookie returns, and decodes its escapes.
func (s *Search) Cookie(fields *wire.Fields, name string) {
	decoded := s.buffer
	// A plus is no space in a cookie.
	for part := range bytes.SplitAfterSeq(Cookie(fields, name), []byte{'+'}) {
		text, hasPlus := bytes.CutSuffix(part, []byte{'+'})
		decoded = fasthttp.AppendUnquotedArg(decoded, text)
		if hasPlus {
			decoded = append(decoded, '+')
		}
	}
	s.offer(decoded)
}
