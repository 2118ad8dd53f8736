// Package glob matches patterns in which * stands for any text. Nothing else is special, and matching
// never backtracks.
package glob

import (
	"bytes"
	"strings"
)

// Pattern is a compiled pattern.
type Pattern struct {
	prefix, suffix []byte
	middle         [][]byte
	wild           bool
}

// Compile accepts any text.
func Compile(text string) Pattern {
	parts := strings.Split(text, "*")
	p := Pattern{prefix: []byte(parts[0]), wild: len(parts) > 1}
	if p.wild {
		p.suffix = []byte(parts[len(parts)-1])
		for _, part := range parts[1 : len(parts)-1] {
			p.middle = append(p.middle, []byte(part))
		}
	}
	return p
}

// Prefix returns what every matching text begins with.
func (p *Pattern) Prefix() []byte { return p.prefix }

// Suffix returns what every matching text ends with.
func (p *Pattern) Suffix() []byte {
	if p.wild {
		return p.suffix
	}
	return p.prefix
}

// Literals returns the pieces between the stars, all of which a matching text holds.
func (p *Pattern) Literals() [][]byte { return append([][]byte{p.prefix, p.suffix}, p.middle...) }

// Match reports whether the whole of text matches.
func (p *Pattern) Match(text []byte) bool {
	if !p.wild {
		return bytes.Equal(text, p.prefix)
	}
	text, ok := bytes.CutPrefix(text, p.prefix)
	if ok {
		text, ok = bytes.CutSuffix(text, p.suffix)
	}
	for i := 0; ok && i < len(p.middle); i++ {
		_, text, ok = bytes.Cut(text, p.middle[i])
	}
	return ok
}

// List is patterns of which any one may match.
type List []Pattern

// CompileList compiles each text after clean, which may be nil.
func CompileList(texts []string, clean func(string) string) (list List) {
	for _, text := range texts {
		if clean != nil {
			text = clean(text)
		}
		list = append(list, Compile(text))
	}
	return list
}

// Match reports whether any pattern matches.
func (l List) Match(text []byte) bool {
	for i := range l {
		if l[i].Match(text) {
			return true
		}
	}
	return false
}
