package challenge

import (
	"crypto/sha256"
	_ "embed" // the scripts
	"encoding/base64"
	"strconv"
	"strings"

	"seawall/l7/internal/notice"
)

// PauseSeconds is how long a browser that cannot climb a rung waits before it asks again.
const PauseSeconds = 5

var (
	//go:embed repeat.js
	repeatScript string
	//go:embed solve.js
	solveScript string
)

// Page is one of the challenge's pages. Only its puzzle varies.
type Page struct{ before, after, fields string }

const (
	// The Referer of the repeated request is how it is recognised, whatever policy a proxy in front adds.
	pageTop = notice.Top + `<meta name="referrer" content="same-origin"><title>One moment</title><h1 id="title">One moment</h1>`
	// A download leaves the page on screen, so it must still read well then.
	onItsWay = `The page follows by itself. If you asked for a file, look in your downloads; you can then leave this page.`
	puzzle   = `<p id="status" role="status"></p><progress id="work" max="32" value="0" aria-label="Progress" data-puzzle="{{puzzle}}" hidden></progress>`
)

var (
	pause      = strconv.Itoa(PauseSeconds)
	retrySoon  = "Retry-After: " + pause + "\r\n"
	refreshTag = `<meta http-equiv="refresh" content="` + pause + `">`
	solver     = repeatScript + solveScript
)

// The pages. Those that are Manual leave the reload to the reader, which keeps the request's origin.
var (
	// NetworkPage is the challenge without the shield.
	NetworkPage = newPage("", `<noscript><p>This site needs JavaScript for a short check. Turn it on, or try again later.</p></noscript>`+puzzle,
		solver+"solve({});")

	CookiePage       = newPage("Retry-After: 1\r\nRefresh: 0\r\n", `<p>This site is busy. `+onItsWay+`</p>`, repeatScript+"if (hasFragment()) repeat();")
	CookiePageManual = newPage("Retry-After: 1\r\n", `<p>This site is busy. Reload the page to go on.</p>`, "")
	// NoCookiePage is for a browser that has come back without the cookie.
	NoCookiePage = newPage(retrySoon+"Refresh: "+pause+"\r\n", `<p>This site is busy. This page tries again every `+pause+
		` seconds, until it is your turn.</p><p>Your browser does not seem to keep this site's cookies. Allow them to get in sooner.</p>`, "")

	// WorkPage has its refresh where a browser that runs scripts does not see it.
	WorkPage = newPage(retrySoon, `<noscript>`+refreshTag+`<p>This site is busy. This page tries again every `+pause+
		` seconds, until it is your turn. With JavaScript you would get in sooner.</p></noscript>`+puzzle, solver+"solve({shield: true, queues: true});")
	// RequiredWorkPage is for a request that waiting will not help.
	RequiredWorkPage = newPage(retrySoon, `<noscript><p>This site needs JavaScript for a short check. Turn it on, or try again later.</p></noscript>`+puzzle,
		solver+"solve({shield: true});")
	WorkPageManual = newPage(retrySoon, `<noscript><p>This site is busy. Reload the page in a few seconds.</p></noscript>`+puzzle,
		solver+"solve({shield: true, manual: true});")
)

func newPage(fields, body, script string) *Page {
	p := &Page{fields: fields + "Content-Type: text/html; charset=utf-8\r\n" +
		"Content-Security-Policy: default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'"}
	if script != "" {
		script = `"use strict";` + strings.NewReplacer("{{onItsWay}}", onItsWay, "{{pause}}", pause).Replace(compact(script))
		digest := sha256.Sum256([]byte(script))
		p.fields += "; script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
		body += "<script>" + script + "</script>"
	}
	p.fields += "\r\n"
	p.before, p.after, _ = strings.Cut(pageTop+body+"</html>\n", "{{puzzle}}")
	return p
}

// compact drops indentation and lines of comment, since a flood is sent the page many times.
func compact(script string) string {
	var kept strings.Builder
	for line := range strings.Lines(script) {
		if line = strings.TrimLeft(line, " "); line != "\n" && !strings.HasPrefix(line, "//") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// Append writes the page. The puzzle is empty for a page that has none.
func (p *Page) Append(dst, puzzle []byte) []byte {
	return append(append(append(dst, p.before...), puzzle...), p.after...)
}

// AppendFields writes the lines that the page's head needs.
func (p *Page) AppendFields(dst, puzzle []byte) []byte {
	dst = append(dst, p.fields...)
	if len(puzzle) == 0 {
		return dst
	}
	return append(append(append(dst, "Seawall-Challenge: "...), puzzle...), "\r\n"...)
}
