package l7

import (
	"errors"

	"seawall/l7/internal/basicauth"
	"seawall/l7/internal/caching"
	"seawall/l7/internal/canned"
	"seawall/l7/internal/compress"
	"seawall/l7/internal/forward"
	"seawall/l7/internal/h1"
	"seawall/l7/internal/h2"
	"seawall/l7/internal/local"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/refusal"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/screening"
	"seawall/l7/internal/shield"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// order is the way of a request, with the cheapest refusal first. A reply comes back through the same
// steps, from the last to the first. It is called for each new request, which then serves many under one policy.
// A step that the policy has no use for is nil, and costs nothing.
func (x *request) order(s *snapshot) pipeline.Steps {
	return pipeline.Steps{
		local.Step(s.readyPath, &x.proxy.unready),           // the ready path, ACME, the redirect to HTTPS
		x.shield.ReadCookies,                                // takes ours out of the request, and sets them on the reply
		compress.Step(s.compression, &x.worker.compression), // zstd or gzip, last on the way out
		x.screen.Check,                                      // lists, bans, rules, the site, the route, identity and limits
		s.siteHTTPS,                                         // the redirect to HTTPS of a site that has a certificate
		x.shield.Challenge,                                  // solutions, and the proof of work where it is always required
		basicauth.Step(s.passwords, &x.screen),              // a name and a password
		local.MaxForwards,                                   // an OPTIONS or TRACE that may go no further
		canned.Step(s.hasCanned),                            // a route's redirect or reply
		s.settings.Rewrite,                                  // request_headers and strip_prefix
		pipeline.BufferBody,                                 // the whole body, unless the route streams
		x.cache.Lookup,                                      // a hit, or one fetch for all who wait; stores the reply
		x.shield.Queue,                                      // a seat at the upstream, a rung, or a refusal
		x.cache.Depart,                                      // has a refresh ask only for news of what is in its key
		x.forward.Fetch,                                     // the request and the reply, at once
	}.InUse()
}

// request holds a request and the state of its steps in one piece, which a busy loop can load ahead. It is reused.
type request struct {
	pipeline.Request
	proxy  *Proxy
	worker *worker
	// steps lies in room, so that it is loaded ahead with the rest.
	steps pipeline.Steps
	room  [16]pipeline.Step
	// counted is set once the accounts have the request.
	counted bool
	// floods is what the accounts make of its client.
	floods bool

	http1   h1.Front
	screen  screening.Step
	shield  shield.Step
	cache   caching.Step
	forward forward.Step
}

func newRequest(p *Proxy, w *worker, s *snapshot) *request {
	x := &request{proxy: p, worker: w}
	x.Loop, x.Settings = &w.loop, s.settings
	x.screen = screening.NewStep(&x.Request, p.options.Table, func() *screen.Screen { return p.current.Load().screen }, &x.shield)
	x.shield = shield.NewStep(&x.Request, s.shield, &x.screen)
	x.cache = caching.NewStep(&x.Request, s.cache, &x.screen, &x.shield)
	x.steps = append(x.room[:0], x.order(s)...)
	return x
}

// begin reads the head, and finds the client.
func (x *request) begin(c *netedge.Conn, s *snapshot) {
	r := &x.Request
	r.Begin(c)
	var err error
	if stream, ok := c.Channel().(*h2.Stream); ok {
		err = stream.Begin(r)
	} else {
		err = x.http1.Begin(r, s.maxHead)
	}
	r.Parsed, x.counted = err == nil, false
	switch {
	case errors.Is(err, wire.ErrLongTarget):
		r.Refusal = screen.Refusal{Reason: screen.HeaderSize, Cause: err}
	case errors.Is(err, wire.ErrTooLarge):
		r.Refusal.Reason = screen.HeaderSize
	case err != nil:
		r.Refusal.Reason = screen.Malformed
	case r.Proxied():
		r.Client = r.Settings.ClientHeader.Client(&r.Fields, c.Peer(), c.Rules().Trusted)
	}
	x.screen.Begin(s.screen)
}

// serve runs the steps, answers a refusal, and sees the reply out.
func (x *request) serve() netedge.Next {
	defer x.end()
	r, err := &x.Request, pipeline.ErrRefused
	if r.Parsed {
		err = x.steps.Run(r)
	}
	r.Body.Drop()
	if !pipeline.Answered(err) && errors.Is(err, pipeline.ErrRefused) {
		r.Report(&r.Refusal, false)
		if r.Status != 0 {
			return r.Reply.BreakOff()
		}
		err = refusal.Send(r, &x.screen)
	}
	if !pipeline.Answered(err) {
		return netedge.Abort
	}
	// The limits are freed before a slow client has read the reply.
	x.account()
	return r.Reply.Finish()
}

func (x *request) end() {
	x.account()
	x.cache.End()
	x.shield.End()
	x.End()
	x.worker.keep(x)
}
