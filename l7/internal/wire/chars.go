package wire

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	tokenChar = 1 << iota
	hostChar
	targetChar
)

var charClass = func() (class [256]uint8) {
	const alphanumeric = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for _, c := range []byte(alphanumeric + "!#$%&'*+-.^_`|~") {
		class[c] |= tokenChar
	}
	for _, c := range []byte(alphanumeric + "-._~:[]%") {
		class[c] |= hostChar
	}
	// Real clients send unescaped UTF-8 and brackets, which frame nothing.
	for c := '!'; c <= 0xff; c++ {
		if c != '#' && c != 0x7f {
			class[c] |= targetChar
		}
	}
	return class
}()

// span returns the index of the first byte at or after from that is not of the class.
func span(data []byte, from int, class uint8) int {
	for from < len(data) && charClass[data[from]]&class != 0 {
		from++
	}
	return from
}

// IsToken reports whether text may be a field name or a method.
func IsToken(text []byte) bool { return len(text) > 0 && span(text, 0, tokenChar) == len(text) }

// IsFieldValue reports whether text may stand in a field.
func IsFieldValue(text []byte) bool { return spanText(text, 0) == len(text) }

// spanText returns the index of the first control character other than a tab, eight bytes at a time.
func spanText(data []byte, from int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for from+8 <= len(data) {
		word := binary.LittleEndian.Uint64(data[from:])
		del := word ^ 0x7f*ones
		controls := ((word-' '*ones)&^word | (del-ones)&^del) & highs
		if controls == 0 {
			from += 8
			continue
		}
		from += bits.TrailingZeros64(controls) / 8
		if data[from] != '\t' {
			return from
		}
		from++
	}
	for from < len(data) && (data[from] >= ' ' && data[from] != 0x7f || data[from] == '\t') {
		from++
	}
	return from
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' }

// TrimSpace removes the optional whitespace around a value.
func TrimSpace(text []byte) []byte {
	for len(text) > 0 && isSpace(text[0]) {
		text = text[1:]
	}
	for len(text) > 0 && isSpace(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}

// Lower folds an ASCII letter.
func Lower(c byte) byte {
	if c-'A' <= 'Z'-'A' {
		return c + 'a' - 'A'
	}
	return c
}

// EqualFold compares text with a lower-case word, in ASCII only.
func EqualFold(text []byte, word string) bool {
	if len(text) != len(word) {
		return false
	}
	for i, c := range text {
		if Lower(c) != word[i] {
			return false
		}
	}
	return true
}

// IsOneOf is EqualFold for any of several words.
func IsOneOf(text []byte, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return EqualFold(text, word) })
}

// SameName compares a field name with a lower-case one as CGI-style servers do, to which an
// underscore is a hyphen.
func SameName(name []byte, word string) bool {
	if len(name) != len(word) {
		return false
	}
	for i, c := range name {
		c = Lower(c)
		if c != word[i] && (c != '_' || word[i] != '-') {
			return false
		}
	}
	return true
}

// NextItem cuts the first item off a comma-separated list.
func NextItem(list []byte) (item, rest []byte) {
	item, rest, _ = bytes.Cut(list, []byte{','})
	return TrimSpace(item), rest
}

// MediaType returns a Content-Type without its parameters.
func MediaType(value []byte) []byte {
	value, _, _ = bytes.Cut(value, []byte{';'})
	return TrimSpace(value)
}

// IsEventStream reads a Content-Type or an Accept field.
func IsEventStream(value []byte) bool {
	const name = "text/event-stream"
	return len(value) >= len(name) && EqualFold(MediaType(value), name)
}

// WithoutPort returns the name or address in a Host field.
func WithoutPort(host []byte) []byte {
	if colon := bytes.LastIndexByte(host, ':'); colon > bytes.LastIndexByte(host, ']') {
		return host[:colon]
	}
	return host
}

// Unquote takes off a pair of quotes, and decodes nothing.
func Unquote(text []byte) []byte {
	if len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' {
		return text[1 : len(text)-1]
	}
	return text
}

// ClosingQuote returns the index of the quote that closes the one at the start of text, or 0.
func ClosingQuote(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return 0
}

// ParseNumber reads digits only, and stops counting at limit.
func ParseNumber(digits []byte, limit int64) (n int64, ok bool) {
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		n = min(n*10+int64(c-'0'), limit)
	}
	return n, len(digits) > 0
}
