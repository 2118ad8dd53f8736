package configs

import (
	"slices"
	"strings"
)

const noBreakSpace = '\u00a0'

// mendPastedSpaces makes plain the no-break spaces that text copied from a web page has for indents and between
// values. Those within a value stay. The YAML library's scanner cannot tell them apart, as it takes them for letters.
func mendPastedSpaces(content string) string {
	if !strings.ContainsRune(content, noBreakSpace) {
		return content
	}
	m := mender{text: []rune(content + "\n")}
	for m.at < len(m.text) {
		m.step()
	}
	return string(m.text[:len(m.text)-1])
}

// mender walks over YAML that ends in a line end.
type mender struct {
	text []rune
	at   int
	// depth counts the open brackets.
	depth int
	// lineStart is where the line began, and owner the column of its last dash or key.
	lineStart, owner int
	hasKey           bool
}

func isSpace(c rune) bool { return c == ' ' || c == '\t' || c == noBreakSpace }

func (m *mender) isBlank(at int) bool { return isSpace(m.text[at]) || m.text[at] == '\n' }

func (m *mender) lineEnd() int { return m.at + slices.Index(m.text[m.at:], '\n') }

func (m *mender) mend(from, to int) {
	for i := from; i < to; i++ {
		if m.text[i] == noBreakSpace {
			m.text[i] = ' '
		}
	}
}

// step passes one space, mark, comment or value.
func (m *mender) step() {
	start, c := m.at, m.text[m.at]
	m.at++
	if !m.hasKey && !m.isBlank(start) && c != ':' && c != '|' && c != '>' {
		m.owner = start - m.lineStart
	}
	switch {
	case c == '\n':
		m.lineStart, m.hasKey = m.at, false
	case isSpace(c):
		m.mend(start, m.at)
	case c == '#':
		m.at = m.lineEnd()
	case c == '[' || c == '{':
		m.depth++
	case c == ']' || c == '}':
		m.depth = max(0, m.depth-1)
	case c == ',', c == '-' && m.isBlank(m.at):
	case c == ':' && (m.depth > 0 || m.isBlank(m.at)):
		m.hasKey = true
	case c == '&':
		for !m.isBlank(m.at) {
			m.at++
		}
	case c == '"' || c == '\'':
		m.passQuoted(c)
	case c == '|' || c == '>':
		m.passBlock()
	default:
		m.passPlain()
	}
}

// passQuoted takes a doubled single quote for an end and a new start.
func (m *mender) passQuoted(quote rune) {
	for ; m.at < len(m.text) && m.text[m.at] != quote; m.at++ {
		if quote == '"' && m.text[m.at] == '\\' {
			m.at++
		}
	}
	m.at++
}

func (m *mender) passPlain() {
	end := m.at
	for ; m.text[m.at] != '\n'; m.at++ {
		c := m.text[m.at]
		endsKey := c == ':' && m.isBlank(m.at+1) && (m.depth > 0 || !m.hasKey)
		if endsKey || c == '#' && isSpace(m.text[m.at-1]) || m.depth > 0 && strings.ContainsRune(",]}", c) {
			break
		}
		if !isSpace(c) {
			end = m.at + 1
		}
	}
	m.mend(end, m.at)
}

// passBlock mends only the indent of the lines under | or >, which the first of them sets.
func (m *mender) passBlock() {
	end, indent := m.lineEnd(), 0
	m.mend(m.at, end)
	for m.at = end + 1; m.at < len(m.text); m.at = m.lineEnd() + 1 {
		spaces := slices.IndexFunc(m.text[m.at:], func(c rune) bool { return !isSpace(c) })
		if m.text[m.at+spaces] == '\n' {
			m.mend(m.at, m.at+spaces)
			continue
		}
		if spaces <= m.owner {
			break
		}
		if indent == 0 {
			indent = spaces
			if plain := slices.IndexFunc(m.text[m.at:], func(c rune) bool { return c != ' ' }); plain > m.owner {
				indent = plain
			}
		}
		m.mend(m.at, m.at+min(indent, spaces))
	}
	m.lineStart, m.hasKey = m.at, false
}
