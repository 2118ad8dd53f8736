package framing

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http2/hpack"

	"seawall/l7/internal/wire"
)

// maxFields caps the fields of a section, however small they are.
const maxFields = 512

// The pseudo-fields, as indexes of Pseudo.
const (
	Method = iota
	Scheme
	Authority
	Path
	Status
)

// Pseudo holds the values of the pseudo-fields.
type Pseudo [Status + 1]string

var pseudoNames = Pseudo{":method", ":scheme", ":authority", ":path", ":status"}

// Section collects the decoded fields of a head or of trailers, and checks them (RFC 9113 §8.2).
type Section struct {
	// Fields have the authority as Host.
	wire.Fields
	Pseudo Pseudo
	// Length is the declared one, or wire.Chunked.
	Length              int64
	Malformed, Oversize bool

	text, cookies       []byte
	room                int
	pastPseudo, hasHost bool
}

// Begin empties the section, which is oversize beyond room bytes.
func (s *Section) Begin(room int) {
	s.Clear()
	*s = Section{Fields: s.Fields, Length: wire.Chunked, text: Kept(s.text), cookies: Kept(s.cookies), room: room}
}

// Add takes the next field.
func (s *Section) Add(field hpack.HeaderField) {
	name, value := field.Name, field.Value
	// Counted before anything is copied, as one byte of a block can stand for a large field.
	s.room -= len(name) + len(value) + len(": \r\n")
	switch {
	case s.room < 0 || s.Len() == maxFields:
		s.Oversize = true
	case !wire.IsFieldValue([]byte(value)):
		s.Malformed = true
	case strings.HasPrefix(name, ":"):
		s.addPseudo(name, value)
	case !wire.IsToken([]byte(name)) || strings.ToLower(name) != name:
		s.Malformed = true
	default:
		s.pastPseudo = true
		s.addOrdinary(name, value)
	}
}

func (s *Section) addPseudo(name, value string) {
	i := slices.Index(pseudoNames[:], name)
	if i < 0 || s.Pseudo[i] != "" || s.pastPseudo || value == "" {
		s.Malformed = true
		return
	}
	s.Pseudo[i] = value
	if i == Authority {
		s.text = s.Fields.Add(s.text, "Host", []byte(value))
	}
}

func (s *Section) addOrdinary(name, value string) {
	switch name {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade":
		s.Malformed = true
	case "te":
		s.Malformed = s.Malformed || !strings.EqualFold(value, "trailers")
	case "content-length":
		length, err := strconv.ParseUint(value, 10, 59)
		s.Malformed, s.Length = s.Malformed || err != nil || s.Length != wire.Chunked, int64(length)
		value = cmp.Or(strings.TrimLeft(value, "0"), "0") // some readers take a padded length for octal
	case "host":
		s.Malformed, s.hasHost = s.Malformed || s.hasHost, true
		if s.Has(wire.Host) {
			return
		}
	case "cookie":
		if len(s.cookies) > 0 {
			s.cookies = append(s.cookies, "; "...)
		}
		s.cookies = append(s.cookies, value...)
		return
	}
	s.text = s.Fields.Add(s.text, name, []byte(value))
}

// JoinCookies adds the cookies as one field (RFC 9113 §8.2.3).
func (s *Section) JoinCookies() {
	if len(s.cookies) > 0 {
		s.text = s.Fields.Add(s.text, "cookie", s.cookies)
	}
}

// AreTrailers reports whether the section is well-formed as the end of a message.
func (s *Section) AreTrailers() bool {
	return !s.Malformed && !s.Oversize && s.Pseudo == Pseudo{}
}

// AppendTrailers encodes those of the trailers, which may be nil, that are passed on.
func AppendTrailers(block []byte, trailers *wire.Fields) []byte {
	for i := 0; trailers != nil && i < trailers.Len(); i++ {
		if trailers.Kind(i)&wire.NotInTrailers == 0 {
			block = AppendField(block, trailers.Name(i), trailers.Value(i))
		}
	}
	return block
}
