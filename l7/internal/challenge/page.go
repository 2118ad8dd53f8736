package challenge

import (
	"crypto/sha256"
	_ "embed" // the page and its script
	"encoding/base64"
	"strings"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed solve.js
	script string
)

// page is the text on either side of the puzzle, and the fields that go with it.
type page struct{ before, after, fields string }

func newPage() (p page) {
	p.before, p.after, _ = strings.Cut(strings.Replace(pageTemplate, "{{script}}", script, 1), "{{puzzle}}")
	digest := sha256.Sum256([]byte(script))
	p.fields = "Content-Type: text/html; charset=utf-8\r\n" +
		"Content-Security-Policy: default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'; " +
		"script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'\r\n"
	return p
}

// AppendPage writes the page that solves the puzzle.
func (g *Gate) AppendPage(dst, puzzle []byte) []byte {
	return append(append(append(dst, g.page.before...), puzzle...), g.page.after...)
}

// AppendPageFields writes the lines that the page's head needs.
func (g *Gate) AppendPageFields(dst, puzzle []byte) []byte {
	return append(append(append(append(dst, g.page.fields...), "Seawall-Challenge: "...), puzzle...), "\r\n"...)
}
