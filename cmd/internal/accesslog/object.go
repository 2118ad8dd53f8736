package accesslog

import (
	"encoding/binary"
	"math/bits"
)

// object walks the members of a JSON object. It checks the structure that it needs, and no more.
type object struct {
	text   []byte
	at     int
	broken bool
}

func (o *object) peek() byte {
	for ; o.at < len(o.text); o.at++ {
		if c := o.text[o.at]; c > ' ' {
			return c
		}
	}
	return 0
}

// enter steps into an object, or over any other value.
func (o *object) enter() bool {
	if o.peek() != '{' {
		o.value()
		return false
	}
	o.at++
	return true
}

// key returns the next member's name; ok is false at the object's end.
func (o *object) key() (name []byte, ok bool) {
	// As servers write it: ,"name": with nothing between.
	if text, at := o.text, o.at; at+1 < len(text) && text[at] == ',' && text[at+1] == '"' {
		if end := nextQuote(text, at+2); end >= 0 && end+1 < len(text) && text[end+1] == ':' && text[end-1] != '\\' {
			o.at = end + 2
			return text[at+2 : end], true
		}
	}
	c := o.peek()
	if c == ',' {
		o.at++
		c = o.peek()
	}
	if c == '}' {
		o.at++
		return nil, false
	}
	if c == '"' && !o.broken {
		if name = o.quoted(); o.peek() == ':' {
			o.at++
			return name, true
		}
	}
	o.broken = true
	return nil, false
}

func (o *object) quoted() []byte {
	start := o.at + 1
	end := nextQuote(o.text, start)
	if end < 0 || o.text[end-1] == '\\' {
		end = closingQuote(o.text, start)
	}
	if end < 0 {
		o.at, o.broken = len(o.text), true
		return nil
	}
	o.at = end + 1
	return o.text[start:end]
}

// nextQuote looks at eight bytes at a time, as most strings end before a call of bytes.IndexByte would pay.
// It leaves the last seven to the caller.
func nextQuote(text []byte, at int) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(text); at += 8 {
		word := binary.LittleEndian.Uint64(text[at:]) ^ ones*'"'
		if zeros := (word - ones) &^ word & highBits; zeros != 0 {
			return at + bits.TrailingZeros64(zeros)/8
		}
	}
	return -1
}

// value returns a string without its quotes, a number or a word; of a list or an object, its first string.
func (o *object) value() []byte {
	switch o.peek() {
	case '"':
		return o.quoted()
	case '{', '[':
		return o.nested()
	}
	text, start, end := o.text, o.at, o.at
	for end < len(text) && text[end] > ' ' && text[end] != ',' && text[end] != '}' {
		end++
	}
	if o.at = end; string(text[start:end]) == "null" {
		return nil
	}
	return text[start:end]
}

func (o *object) nested() (first []byte) {
	text := o.text
	for at, depth := o.at, 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			end := nextQuote(text, at+1)
			if end < 0 || text[end-1] == '\\' {
				end = closingQuote(text, at+1)
			}
			if end < 0 {
				end = len(text)
			}
			if first == nil {
				first = text[at+1 : end]
			}
			at = end
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				o.at = at + 1
				return first
			}
		}
	}
	o.at, o.broken = len(text), true
	return nil
}
