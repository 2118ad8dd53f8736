// Package refusal writes the reply to a request that a step has refused. It allocates nothing, and no text
// in the reply comes from the client.
package refusal

import (
	"bytes"
	"errors"
	"net/netip"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/l7/internal/browser"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/reference"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// Screen is what a refusal asks of the screen's step.
type Screen interface {
	AppendRefusalFields(lines []byte) []byte
}

// Send answers with the request's Refusal, and returns how the request has ended.
func Send(r *pipeline.Request, s Screen) error {
	reason := r.Refusal.Reason
	if reason == screen.SlowBody && r.Conn.PeerClosed() {
		return pipeline.ErrLeft
	}
	reply := reply{Refusal: r.Refusal, canned: r.CannedReply, html: wantsPage(r)}
	if reply.html && r.Parsed {
		reply.form, reply.forwarded, reply.maxBody = browser.IsForm(r.Request), r.Forwarded, r.BodyCap
	}
	// A reply that a limit or a honeypot has of its own may be meant to look like success.
	if reply.canned == nil {
		reply.reference = r.Refer()
	}
	if reply.canned == nil && r.Route != nil && r.Route.ErrorPages != nil && !wantsJSON(r) {
		reply.canned = r.Route.ErrorPages[reply.status()]
	}
	head, body := reply.compose(r.Loop, r.Conn.Now())
	head.Added = s.AppendRefusalFields(head.Added)
	head.Close = reason == screen.Size || reason == screen.Malformed || reason == screen.Banned && !r.Conn.Trusted()
	return r.Answer(head, body)
}

// SlowHead returns the reply to a head that did not come in time.
func SlowHead(loop *pipeline.Loop, client netip.Addr, now counters.Instant) (head *pipeline.Head, body []byte) {
	reply := reply{Refusal: screen.Refusal{Reason: screen.SlowHeader}}
	reply.reference = reference.New(loop.WallTime(now, now), uint8(reply.Reason), reference.Route, "", client)
	return reply.compose(loop, now)
}

type reply struct {
	screen.Refusal
	reference reference.Reference
	html      bool
	// form, forwarded and maxBody are for the page's advice.
	form, forwarded bool
	maxBody         int64
	// canned is the operator's reply in place of ours.
	canned *policy.Reply
}

func (r *reply) status() int {
	if r.canned != nil {
		return r.canned.Status
	}
	if errors.Is(r.Cause, wire.ErrLongTarget) {
		return fasthttp.StatusRequestURITooLong
	}
	return r.Reason.Status()
}

// retrySeconds is rounded up, so that a client that waits as told is served; 0 if waiting will not help.
func (r *reply) retrySeconds() int64 {
	if status := r.status(); status != fasthttp.StatusTooManyRequests && status != fasthttp.StatusServiceUnavailable {
		return 0
	}
	return max(int64((r.RetryAfter+time.Second-1)/time.Second), 1)
}

func (r *reply) compose(loop *pipeline.Loop, now counters.Instant) (head *pipeline.Head, body []byte) {
	head, body = loop.OwnHead(r.status(), now), loop.Text[:0]
	contentType := "application/json"
	switch {
	case r.canned != nil:
		contentType, body = r.canned.ContentType, r.appendCanned(body)
	case r.html:
		contentType, body = "text/html; charset=utf-8", r.appendPage(body)
	default:
		body = r.appendJSON(body)
	}
	if contentType != "" {
		head.Add("Content-Type", contentType)
	}
	if r.canned != nil && r.reference != 0 {
		head.Added = append(r.reference.Append(append(head.Added, "Seawall-Reference: "...)), "\r\n"...)
	}
	if seconds := r.retrySeconds(); seconds > 0 {
		head.Added = append(strconv.AppendInt(append(head.Added, "Retry-After: "...), seconds, 10), "\r\n"...)
	}
	if head.Status == fasthttp.StatusUnauthorized {
		head.Add(fasthttp.HeaderWWWAuthenticate, r.challenge())
	}
	loop.Text = body
	return head, body
}

// appendCanned puts the reference where an error page has a place for it.
func (r *reply) appendCanned(body []byte) []byte {
	before, after, found := bytes.Cut(r.canned.Body, []byte("{reference}"))
	if !found || r.reference == 0 {
		return append(body, r.canned.Body...)
	}
	return append(r.reference.Append(append(body, before...)), after...)
}

// challenge names a scheme, as every 401 must (RFC 9110 §15.5.2). Browsers prompt only for Basic.
func (r *reply) challenge() string {
	if r.Reason == screen.Password {
		return `Basic realm="Seawall", charset="UTF-8"`
	}
	if errors.Is(r.Cause, screen.ErrNoToken) {
		return `Bearer realm="Seawall"`
	}
	return `Key realm="Seawall"`
}

func (r *reply) appendJSON(body []byte) []byte {
	body = append(append(body, `{"error":"`...), fasthttp.StatusMessage(r.status())...)
	body = append(append(append(body, `","reason":"`...), r.Reason.String()...), '"')
	if r.Limit != "" {
		body = append(append(append(body, `,"limit":"`...), r.Limit...), '"') // package vet allows no name that needs escaping
	}
	if seconds := r.retrySeconds(); seconds > 0 {
		body = strconv.AppendInt(append(body, `,"retry_after":`...), seconds, 10)
	}
	return append(r.reference.Append(append(body, `,"reference":"`...)), "\"}\n"...)
}
