package refusal

import (
	"bytes"
	"strconv"

	"seawall/l7/internal/browser"
	"seawall/l7/internal/notice"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
)

// explain says what has happened, in a visitor's words.
func explain(reason screen.Reason) (title, cause string) {
	switch reason {
	case screen.Denied:
		return "Access denied", "This page is not open to your network address."
	case screen.Banned:
		return "Access blocked", "This site has blocked your network address, which others may share with you."
	case screen.Size:
		return "That is too large", "What you sent is more than this site accepts."
	case screen.HeaderSize:
		return "Your browser sent too much", "It holds too many cookies for this site, or the address is too long."
	case screen.Rate, screen.Joint, screen.Concurrency:
		return "Too many requests", "This site has had more requests from you, or from your network, than it allows."
	case screen.Credits:
		return "No credit left", "Your balance does not cover this request."
	case screen.SlowHeader, screen.SlowBody:
		return "The connection was too slow", "Your request did not arrive in time."
	case screen.UpstreamError:
		return "The site is not answering", "The fault is at the site, not with you."
	case screen.UpstreamTimeout:
		return "The site took too long", "The fault is at the site, not with you."
	case screen.Overload, screen.RedisDown, screen.LedgerDown:
		return "The site is busy", "It cannot take your request just now."
	case screen.BadSignature, screen.MissingKey:
		return "Not authorized", "This address needs a key or a signature that your request did not have."
	case screen.Password:
		return "Please sign in", "This page needs a name and a password. Reload it to be asked again."
	case screen.NoRoute:
		return "Not found", "There is nothing at this address."
	case screen.Challenge:
		return "A short check comes first", "Open any page of this site in a tab of its own, and then try again."
	}
	return "The request was not understood", "Check the address, and try again."
}

func (r *reply) appendPage(page []byte) []byte {
	title, cause := explain(r.Reason)
	if r.Rule != "" && r.Reason == screen.Denied {
		cause = "This site is turning away requests that look like yours."
	} else if r.Rule != "" && r.Reason == screen.Rate {
		cause = "This site has had more requests like yours than it allows."
	}
	page = append(append(append(page, notice.Top+"<title>"...), title...), "</title><h1>"...)
	page = append(append(append(append(page, title...), "</h1><p>"...), cause...), "</p>"...)
	page = r.appendFormAdvice(r.appendAdvice(page))
	page = strconv.AppendInt(append(page, "<p><small>Error "...), int64(r.status()), 10)
	return notice.AppendEnd(append(append(append(page, " ("...), r.Reason.String()...), ")</small></p>"...), r.reference)
}

// appendAdvice says what to do, and when.
func (r *reply) appendAdvice(page []byte) []byte {
	switch {
	case r.Reason == screen.Size && r.maxBody > 0:
		return append(notice.AppendSize(append(page, "<p>The limit is "...), r.maxBody), ". Go back and send something smaller.</p>"...)
	case r.Reason == screen.HeaderSize:
		return append(page, "<p>Delete this site's cookies in your browser's settings, or use a shorter address.</p>"...)
	case r.Reason == screen.Banned && r.RetryAfter > 0:
		return append(notice.AppendWait(append(page, "<p>The block ends in "...), r.RetryAfter), ".</p>"...)
	case r.Reason == screen.Banned, r.Reason == screen.Denied:
		return append(page, "<p>If this seems wrong, tell the people who run the site.</p>"...)
	case r.Reason == screen.Credits:
		return append(page, "<p>Try again once it has been topped up.</p>"...)
	case r.retrySeconds() > 0:
		return append(notice.AppendWait(append(page, "<p>Please try again in "...), r.RetryAfter), ".</p>"...)
	case r.Reason.UpstreamFault():
		return append(page, "<p>Please try again in a minute.</p>"...)
	}
	return page
}

func (r *reply) appendFormAdvice(page []byte) []byte {
	switch {
	case !r.form || r.Reason == screen.Size:
		return page
	case r.forwarded:
		return append(page, "<p>Your form may have arrived all the same. Reloading this page sends it again, so check first if twice would do harm.</p>"...)
	}
	return append(page, "<p>Your form was not delivered. Keep this tab open: reloading this page sends it again.</p>"...)
}

// wantsPage also looks into a head that was too large to parse. Browsers send Accept before their cookies.
func wantsPage(r *pipeline.Request) bool {
	if r.Parsed {
		return browser.PrefersHTML(r.First(wire.Accept))
	}
	if r.Refusal.Reason != screen.HeaderSize {
		return false
	}
	for line := range bytes.Lines(r.Conn.Buffered()) {
		if name, value, _ := bytes.Cut(line, []byte{':'}); wire.EqualFold(name, "accept") {
			return browser.PrefersHTML(value)
		}
	}
	return browser.PrefersHTML(r.First(wire.Accept)) // HTTP/2 has no lines, but keeps the fields that fit
}

// wantsJSON finds the programs that could not read an operator's error page.
func wantsJSON(r *pipeline.Request) bool {
	return !wantsPage(r) && bytes.Contains(r.First(wire.Accept), []byte("json"))
}
