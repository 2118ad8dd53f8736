package l7

import (
	"bytes"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/screen"
	"seawall/l7/policy"
	"seawall/netedge"
)

// sendRefusal answers with the passage's refusal, or breaks off if part of a reply has gone out.
func (x *exchange) sendRefusal() netedge.Next {
	refusal := &x.passage.Refusal
	x.report(refusal, false)
	x.toUpstream.Reset()
	if x.status != 0 {
		return x.breakOff()
	}
	if refusal.Reason == screen.SlowBody && x.conn.PeerClosed() {
		return netedge.Abort
	}
	x.leaveGate()
	w := x.worker
	reply := refusalReply{Refusal: *refusal, canned: x.passage.Reply, html: x.wantsPage()}
	if reply.html && x.parsed {
		reply.form, reply.forwarded, reply.maxBody = isForm(&x.request), x.passage.Forwarded, x.passage.BodyCap()
	}
	w.text = reply.appendBody(w.text[:0])
	x.keepAlive = x.mayKeepAlive() && refusal.Reason != screen.Size && refusal.Reason != screen.Malformed &&
		(refusal.Reason != screen.Banned || x.conn.Trusted())
	head, body := reply.appendHead(w.head[:0], len(w.text), w.dateLine(x.conn.Now())), w.text
	head = x.endHead(x.snapshot.screen.AppendReplyFields(head, &x.passage, true))
	if x.request.IsHead() {
		body = nil
	}
	x.ownStatus, x.replySize = reply.status(), len(body)
	if x.account(); x.sendHead(head, body, nil) != nil {
		return netedge.Abort
	}
	return x.finishReply()
}

// breakOff ends a reply that cannot be completed. The missing bytes or last chunk tell the client;
// where the end of the connection or stream is the end of the body, only a reset does.
func (x *exchange) breakOff() netedge.Next {
	if x.passage.Refusal.Reason == screen.SlowBody || !x.request.HTTP11 || x.flushAll() != nil || x.conn.Channel() != nil {
		return netedge.Abort
	}
	return netedge.Linger
}

func prefersHTML(accept []byte) bool {
	html, json := bytes.Index(accept, []byte("text/html")), bytes.Index(accept, []byte("json"))
	return html >= 0 && (json < 0 || html < json)
}

// refusalReply is written by hand, so that refusing allocates nothing. No text in it comes from the client.
type refusalReply struct {
	screen.Refusal
	html bool
	// form, forwarded and maxBody are for the page's advice.
	form, forwarded bool
	maxBody         int64
	// canned is the operator's reply in place of ours.
	canned *policy.Reply
}

func (r *refusalReply) status() int {
	if r.canned != nil {
		return r.canned.Status
	}
	return r.Reason.Status()
}

// retrySeconds is rounded up, so that a client that waits as told is served; 0 if waiting will not help.
func (r *refusalReply) retrySeconds() int64 {
	if status := r.status(); status != fasthttp.StatusTooManyRequests && status != fasthttp.StatusServiceUnavailable {
		return 0
	}
	return max(int64((r.RetryAfter+time.Second-1)/time.Second), 1)
}

func appendStatus(dst []byte, status int) []byte {
	return append(append(strconv.AppendInt(dst, int64(status), 10), ' '), fasthttp.StatusMessage(status)...)
}

// appendHead leaves the head open for more fields.
func (r *refusalReply) appendHead(head []byte, size int, dateLine []byte) []byte {
	head = append(appendStatus(append(head, versionPrefix...), r.status()), "\r\nCache-Control: no-store\r\n"...)
	switch {
	case r.canned != nil && r.canned.ContentType != "":
		head = append(append(append(head, "Content-Type: "...), r.canned.ContentType...), "\r\n"...)
	case r.canned != nil:
	case r.html:
		head = append(head, "Content-Type: text/html; charset=utf-8\r\n"...)
	default:
		head = append(head, "Content-Type: application/json\r\n"...)
	}
	if seconds := r.retrySeconds(); seconds > 0 {
		head = append(strconv.AppendInt(append(head, "Retry-After: "...), seconds, 10), "\r\n"...)
	}
	if !r.bodyless() {
		head = appendLength(head, int64(size))
	}
	return append(head, dateLine...)
}

func (r *refusalReply) bodyless() bool {
	return r.status() == fasthttp.StatusNoContent || r.status() == fasthttp.StatusNotModified
}

func (r *refusalReply) appendBody(body []byte) []byte {
	switch {
	case r.bodyless():
		return body
	case r.canned != nil:
		return append(body, r.canned.Body...)
	case r.html:
		return r.appendPage(body)
	}
	body = append(append(body, `{"error":"`...), fasthttp.StatusMessage(r.Reason.Status())...)
	body = append(append(append(body, `","reason":"`...), r.Reason.String()...), '"')
	if r.Limit != "" {
		body = appendJSONString(append(body, `,"limit":`...), r.Limit)
	}
	if seconds := r.retrySeconds(); seconds > 0 {
		body = strconv.AppendInt(append(body, `,"retry_after":`...), seconds, 10)
	}
	return append(body, "}\n"...)
}

func appendJSONString(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '"' || c == '\\' {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		} else {
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
