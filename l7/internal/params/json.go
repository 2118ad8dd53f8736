package params

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"seawall/l7/internal/wire"
)

// maxDepth bounds the objects and arrays on the way to a field; a deeper way makes the search partial.
// Other members are skipped at any depth.
const maxDepth = 32

// The functions here take the text from a value's first byte, and return what follows the value.

func skipSpace(text []byte) []byte {
	for len(text) > 0 && text[0] <= ' ' {
		text = text[1:]
	}
	return text
}

// jsonValue searches one value for what remains of the name. Each item of an array stands for the array.
func (s *Search) jsonValue(text []byte, name string, depth int) (rest []byte, ok bool) {
	switch {
	case len(text) == 0 || depth > maxDepth:
		return nil, false
	case text[0] == '[':
		return s.jsonItems(text, ']', name, depth)
	case text[0] == '{' && name != "":
		return s.jsonItems(text, '}', name, depth)
	}
	rest, ok = skipValue(text)
	switch value := text[:len(text)-len(rest)]; {
	case !ok || name != "" || value[0] == '{' || string(value) == "null":
	case value[0] == '"':
		s.offer(appendUnquoted(s.buffer, value))
	default:
		s.offer(append(s.buffer, value...))
	}
	return rest, ok
}

func (s *Search) jsonItems(text []byte, end byte, name string, depth int) (rest []byte, ok bool) {
	for {
		text = skipSpace(text[1:])
		if len(text) > 0 && text[0] == end {
			return text[1:], true
		}
		if end == '}' {
			text, ok = s.jsonMember(text, name, depth)
		} else {
			text, ok = s.jsonValue(text, name, depth+1)
		}
		text = skipSpace(text)
		if !ok || len(text) == 0 {
			return nil, false
		}
		if text[0] != ',' {
			return text[1:], text[0] == end
		}
	}
}

func (s *Search) jsonMember(text []byte, name string, depth int) (rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '"' {
		return nil, false
	}
	end := wire.ClosingQuote(text)
	if end == 0 {
		return nil, false
	}
	key := s.name(appendUnquoted(s.buffer, text[:end+1]))
	rest = skipSpace(text[end+1:])
	if len(rest) == 0 || rest[0] != ':' {
		return nil, false
	}
	rest = skipSpace(rest[1:])
	if len(key) <= len(name) && string(key) == name[:len(key)] {
		if inner, dotted := strings.CutPrefix(name[len(key):], "."); dotted || inner == "" {
			return s.jsonValue(rest, inner, depth+1)
		}
	}
	return skipValue(rest)
}

func skipValue(text []byte) (rest []byte, ok bool) {
	if len(text) == 0 {
		return nil, false
	}
	if text[0] != '"' && text[0] != '{' && text[0] != '[' {
		end := bytes.IndexAny(text, ",]} \t\r\n")
		return text[max(end, 0):], end > 0
	}
	for depth := 0; len(text) > 0; {
		end := 0
		switch text[0] {
		case '"':
			end = wire.ClosingQuote(text)
			if end == 0 {
				return nil, false
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		text = text[end+1:]
		if depth == 0 {
			return text, true
		}
	}
	return nil, false
}

// appendUnquoted decodes a whole string, quotes included.
func appendUnquoted(dst, quoted []byte) []byte {
	const letters, controls = "bfnrt", "\b\f\n\r\t"
	for text := quoted[1 : len(quoted)-1]; ; {
		plain, _, escaped := bytes.Cut(text, []byte{'\\'})
		dst, text = append(dst, plain...), text[len(plain):]
		if !escaped {
			return dst
		}
		if r, ok := unicodeEscape(text); ok {
			text = text[6:]
			if low, _ := unicodeEscape(text); utf16.DecodeRune(r, low) != utf8.RuneError {
				r, text = utf16.DecodeRune(r, low), text[6:]
			}
			dst = utf8.AppendRune(dst, r)
		} else if i := strings.IndexByte(letters, text[1]); i >= 0 {
			dst, text = append(dst, controls[i]), text[2:]
		} else {
			dst, text = append(dst, text[1]), text[2:]
		}
	}
}

func unicodeEscape(text []byte) (r rune, ok bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	var unit [2]byte
	_, err := hex.Decode(unit[:], text[2:6])
	if err != nil {
		return 0, false
	}
	return rune(binary.BigEndian.Uint16(unit[:])), true
}
