package pipeline

import (
	"cmp"
	"net/netip"
	"time"

	"seawall/counters"
	"seawall/l7/internal/clientaddr"
	"seawall/l7/internal/reference"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/spool"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

// Settings are the parts of a policy that all steps need.
type Settings struct {
	// Upstreams go by the routes' indexes; nil for a route with nowhere to go.
	Upstreams    []*Upstream
	ClientHeader clientaddr.Header
	Spool        *spool.Store
	// ReplySpool caps what one reply may spool. At the cap its upstream is read no faster than its client reads.
	ReplySpool int64
	// Rewrite is the step that makes a route's changes to a request, which side requests need too; nil if no route has any.
	Rewrite Step
}

// Request is one request, whatever protocol brought it. It is reused, with its buffers.
type Request struct {
	// Request is the head. It, Reply and the start of Body are set by the protocol's front.
	*wire.Request
	// Reply is nil for a side request, which Seawall makes itself and which has no client.
	Reply ReplyWriter
	Body  Body

	Conn     *netedge.Conn
	Loop     *Loop
	Settings *Settings
	// Added are field lines that steps add for the upstream.
	Added []byte
	Record

	headFilters []HeadFilter
	bodyFilters []BodyFilter
	// backlog is what the client has yet to take.
	backlog spool.Queue
	delivery
}

// Record is what the steps have found out about a request, for later steps and the accounts.
type Record struct {
	// Parsed is false if the head could not be read. Such a request meets no step.
	Parsed bool
	// Client is the peer, or the address that a trusted peer names.
	Client netip.Addr
	// Listener is nil for one without options of its own.
	Listener *policy.Listener
	// The screen sets these. Upstream is nil if the route has none, and BodyCap is 0 for no cap.
	Route      *screen.Route
	Upstream   *Upstream
	StreamBody bool
	BodyCap    int64
	// UpstreamTarget, if set, is sent in place of Target.
	UpstreamTarget []byte
	Rewritten      Rewritten
	// StoredBody is the same for all replies with the very same body from the cache, and 0 for others.
	StoredBody uint64
	// SharedUntil is set while others wait for the reply. Until then the fetch goes on even if the client leaves.
	SharedUntil counters.Instant
	// Forwarded is set once an upstream has been reached, and Sent once part of the request has gone to it.
	Forwarded, Sent bool

	Refusal screen.Refusal
	// Reference is what the client was given to quote, or 0.
	Reference reference.Reference
	// CannedReply, if set, is sent in place of the refusal.
	CannedReply *policy.Reply
	// Status is that of the upstream's or the cache's reply, once it is on its way. OwnStatus is that of Seawall's.
	Status, OwnStatus int
	ReplySize         int64
	Began, SentAt     counters.Instant
	// UpstreamTime runs from SentAt to the reply's head.
	UpstreamTime time.Duration
}

// Rewritten is what the upstream is told in place of the truth.
type Rewritten struct {
	Host []byte
	// Stripped is the number of bytes that are taken off the start of the target.
	Stripped int32
	// Supplied are the kinds of forwarding field that Added has, and that the transport therefore leaves out.
	Supplied wire.Kind
}

// Begin readies r for the next request on a connection.
func (r *Request) Begin(c *netedge.Conn) {
	r.Conn, r.Added, r.delivery = c, r.Added[:0], delivery{}
	r.Record = Record{Began: c.Now(), Client: c.Peer()}
	r.Body.progress, r.headFilters, r.bodyFilters = progress{}, r.headFilters[:0], r.bodyFilters[:0]
}

// End gives back the spool.
func (r *Request) End() {
	r.Body.Drop()
	r.backlog.Reset()
	r.Conn.HoldSpool(false)
	r.Route, r.CannedReply, r.lent = nil, nil, nil
}

// Side returns a side request for the same client. The caller gives it a Conn from [netedge.Conn.Spawn].
func (r *Request) Side(head *wire.Request, route *screen.Route) *Request {
	side := &Request{Request: head, Loop: r.Loop, Settings: r.Settings, Record: Record{Parsed: true, Client: r.Client, Began: r.Conn.Now()}}
	side.SetRoute(route)
	return side
}

// SetRoute also finds the route's upstream.
func (r *Request) SetRoute(route *screen.Route) {
	r.Route, r.Upstream, r.StreamBody = route, r.Settings.Upstreams[route.Index], route.StreamBody
	r.StreamBody = r.StreamBody || r.IsCall()
}

// IsCall reports whether the request is a gRPC call to an upstream that can take one. Its body may never end.
func (r *Request) IsCall() bool {
	return r.Upstream != nil && r.Upstream.HTTP2() && r.Request.IsCall()
}

// Proxied reports whether the peer is a trusted proxy that speaks for the client.
func (r *Request) Proxied() bool { return r.Conn.Trusted() && r.Settings.ClientHeader.Name() != "" }

// OverHTTPS reports whether the client came over TLS, to Seawall or to a trusted proxy.
func (r *Request) OverHTTPS() bool {
	return r.Conn.ClientUsesTLS() || r.Proxied() && clientaddr.SaysHTTPS(&r.Fields, r.Conn.Rules().Trusted)
}

// Refuse returns the error with which a step ends a request that it refuses.
func (r *Request) Refuse(refusal screen.Refusal) error {
	r.Refusal = refusal
	return ErrRefused
}

// RefuseFor is Refuse with nothing to say but the reason.
func (r *Request) RefuseFor(reason screen.Reason) error {
	return r.Refuse(screen.Refusal{Reason: reason})
}

// Refer sets and returns the Reference for the request's Refusal.
func (r *Request) Refer() reference.Reference {
	kind, name := reference.Route, ""
	switch {
	case r.Refusal.Rule != "":
		kind, name = reference.Rule, r.Refusal.Rule
	case r.Refusal.Limit != "":
		kind, name = reference.Limit, r.Refusal.Limit
	case r.Route != nil:
		name = r.Route.Name
	}
	now := r.Conn.Now()
	r.Reference = reference.New(r.Loop.WallTime(now, now), uint8(r.Refusal.Reason), kind, name, r.Client)
	return r.Reference
}

// Report counts and logs a refusal, or one that a dry run has let pass.
func (r *Request) Report(refusal *screen.Refusal, dryRun bool) {
	report := netedge.Refusal{
		Client: r.Client, Reason: refusal.Reason.String(), Limit: refusal.Limit, Rule: refusal.Rule,
		Setting: cmp.Or(refusal.Setting, refusal.Reason.Setting()), Cause: refusal.CauseText(), DryRun: dryRun,
	}
	if r.Route != nil {
		report.Route = r.Route.Name
	}
	r.Conn.Report(&report)
}
