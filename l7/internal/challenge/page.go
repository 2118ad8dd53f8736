package challenge

import (
	"bytes"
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
	//go:embed foreign.js
	foreignScript string
)

// Page is one of the challenge's pages. Only its puzzle and the URL of its refresh vary.
type Page struct {
	before, after, fields string
	// refresh is the delay in seconds, if the page has one. noScript hides it from browsers that run scripts.
	refresh  string
	noScript bool
}

const (
	// The Referer of the repeated request is how it is recognised, whatever policy a proxy in front adds.
	pageTop = notice.Top + `<meta name="referrer" content="same-origin"><title>One moment</title><h1 id="title">One moment</h1>`
	// A download leaves the page on screen, so it must still read well then.
	onItsWay = `The page follows by itself. If you asked for a file, look in your downloads; you can then leave this page.`
	puzzle   = `<p id="status" role="status"></p><progress id="work" max="32" value="0" aria-label="Progress" data-puzzle="{{puzzle}}" hidden></progress>`

	needsScripts = `<noscript><p>This site needs JavaScript for a short check. Turn it on, or try again later.</p></noscript>`
	// frameScript runs in a frame whose name is the URL.
	frameScript = `try { top.location.replace(name) } catch (refused) { parent.postMessage(0, '*') }`
)

var (
	pause     = strconv.Itoa(PauseSeconds)
	retrySoon = "Retry-After: " + pause + "\r\n"
	solver    = repeatScript + solveScript
)

// The pages. Those that are Manual leave the reload to the reader, which keeps the request's origin.
var (
	// NetworkPage is the challenge without the shield.
	NetworkPage = newPage("", needsScripts+puzzle, solver+"solve({});")
	// ForeignNetworkPage is the same for a visit from another site, which must gain no rights by it.
	ForeignNetworkPage = newPage("", needsScripts+puzzle, solver+foreignScript+"solve({repeat: repeatFromFrame});")

	CookiePage       = newPage("Retry-After: 1\r\n", `<p>This site is busy. `+onItsWay+`</p>`, repeatScript+"if (hasFragment()) repeat();").refreshed("0", false)
	CookiePageManual = newPage("Retry-After: 1\r\n", `<p>This site is busy. Reload the page to go on.</p>`, "")
	// NoCookiePage is for a browser that has come back without the cookie.
	NoCookiePage = newPage(retrySoon, `<p>This site is busy. This page tries again every `+pause+
		` seconds, until it is your turn.</p><p>Your browser does not seem to keep this site's cookies. Allow them to get in sooner.</p>`, "").refreshed(pause, false)

	// WorkPage has its refresh where a browser that runs scripts does not see it.
	WorkPage = newPage(retrySoon, `<noscript><p>This site is busy. This page tries again every `+pause+
		` seconds, until it is your turn. With JavaScript you would get in sooner.</p></noscript>`+puzzle, solver+"solve({shield: true, queues: true});").refreshed(pause, true)
	// RequiredWorkPage is for a request that waiting will not help.
	RequiredWorkPage = newPage(retrySoon, needsScripts+puzzle, solver+"solve({shield: true});")
	WorkPageManual   = newPage(retrySoon, `<noscript><p>This site is busy. Reload the page in a few seconds.</p></noscript>`+puzzle,
		solver+"solve({shield: true, manual: true});")
)

func newPage(fields, body, script string) *Page {
	p := &Page{fields: fields + "Content-Type: text/html; charset=utf-8\r\n" +
		"Content-Security-Policy: default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'"}
	if script != "" {
		script = `"use strict";` + strings.NewReplacer("{{onItsWay}}", onItsWay, "{{pause}}", pause, "{{frameScript}}", frameScript).Replace(compact(script))
		p.fields += "; script-src " + allowScript(script)
		if strings.Contains(script, frameScript) {
			p.fields += " " + allowScript(frameScript)
		}
		body += "<script>" + script + "</script>"
	}
	p.fields += "\r\n"
	p.before, p.after, _ = strings.Cut(pageTop+body, "{{puzzle}}")
	return p
}

func allowScript(script string) string {
	digest := sha256.Sum256([]byte(script))
	return "'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
}

func (p *Page) refreshed(seconds string, noScript bool) *Page {
	p.refresh, p.noScript = seconds, noScript
	return p
}

// compact drops indentation and lines of comment, since a flood is sent the page many times.
func compact(script string) string {
	var kept strings.Builder
	for line := range strings.Lines(script) {
		line = strings.TrimLeft(line, " ")
		if line != "\n" && !strings.HasPrefix(line, "//") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// Append writes the page, up to notice.AppendEnd. The puzzle is empty for a page that has none.
func (p *Page) Append(dst, puzzle, target []byte) []byte {
	dst = append(append(append(dst, p.before...), puzzle...), p.after...)
	if p.noScript {
		dst = appendRefresh(append(dst, `<noscript><meta http-equiv="refresh" content="`...), p.refresh, target, true)
		dst = append(dst, `"></noscript>`...)
	}
	return dst
}

// AppendFields writes the lines that the page's head needs.
func (p *Page) AppendFields(dst, puzzle, target []byte) []byte {
	dst = append(dst, p.fields...)
	if p.refresh != "" && !p.noScript {
		dst = append(appendRefresh(append(dst, "Refresh: "...), p.refresh, target, false), "\r\n"...)
	}
	if len(puzzle) == 0 {
		return dst
	}
	return append(append(append(dst, "Seawall-Challenge: "...), puzzle...), "\r\n"...)
}

// appendRefresh writes the value of a refresh that asks for the target again. It must name a URL: without
// one, a browser whose address has a fragment only scrolls. The URL is relative to the page's own
// folder, so no target can make it lead elsewhere.
func appendRefresh(dst []byte, seconds string, target []byte, inHTML bool) []byte {
	path, _, _ := bytes.Cut(target, []byte{'?'})
	dst = append(append(dst, seconds...), "; url=./"...)
	for _, c := range target[bytes.LastIndexByte(path, '/')+1:] {
		switch {
		case c == '"':
			dst = append(dst, "%22"...)
		case c == '<':
			dst = append(dst, "%3C"...)
		case c == '>':
			dst = append(dst, "%3E"...)
		case c == '&' && inHTML:
			dst = append(dst, "&amp;"...)
		default:
			dst = append(dst, c)
		}
	}
	return dst
}
