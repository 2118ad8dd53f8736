// Package forward is the last step: it takes a request to its upstream, by that upstream's transport, and
// passes the reply on. It owns the timeouts and the retry.
package forward

import (
	"errors"
	"net"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/l7/internal/h1upstream"
	"seawall/l7/internal/h2upstream"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

var (
	errNoUpstream   = errors.New("the route has no upstream")
	errNoConnection = errors.New("no connection to the upstream in time")
	errSilent       = errors.New("the upstream was silent for too long")
)

// Step is one request's state. The zero value is ready, and it is reused.
type Step struct {
	// patience is how long the upstream may be silent.
	patience time.Duration
	// unanswered is set while the request counts in its upstream's demand.
	unanswered bool
	events     eventStream
	http1      h1upstream.Transport
	// http2 is large, so it is made when it is first needed.
	http2 *h2upstream.Transport
}

func (s *Step) transport(upstream *pipeline.Upstream) pipeline.Transport {
	if !upstream.HTTP2() {
		return &s.http1
	}
	if s.http2 == nil {
		s.http2 = new(h2upstream.Transport)
	}
	return s.http2
}

// Fetch takes the whole reply, part of which may be left in the client's backlog.
func (s *Step) Fetch(r *pipeline.Request, _ pipeline.Steps) error {
	if r.Upstream == nil {
		return r.Refuse(screen.Refusal{Reason: screen.UpstreamError, Cause: errNoUpstream})
	}
	r.AddHeadFilter(s)
	r.SentAt, s.patience, s.events = r.Conn.Now(), r.Route.UpstreamTimeout, eventStream{}
	// A long poll or a streamed upload waits for something other than a worker.
	s.unanswered = !r.Route.LongPoll && r.Body.Received()
	if s.unanswered {
		r.Upstream.Demand.Sent(r.Conn.Loop())
	}
	defer s.endDemand(r)
	transport := s.transport(r.Upstream)
	for retry := false; ; retry = true {
		if err := transport.Open(r, retry, netedge.After(r.Conn.Now(), s.patience)); err != nil {
			return refuseUnreached(r, err)
		}
		r.Forwarded = true
		mayRetry, err := s.try(r, transport)
		if retry || !mayRetry || !r.Body.Rewind() {
			return refuseFault(r, err)
		}
	}
}

// try closes the transport after a panic too, as other requests may share its connection.
func (s *Step) try(r *pipeline.Request, transport pipeline.Transport) (mayRetry bool, err error) {
	defer func() { mayRetry = transport.Close(err) }()
	return false, s.pump(r, transport)
}

func (s *Step) endDemand(r *pipeline.Request) {
	if s.unanswered {
		s.unanswered = false
		r.Upstream.Demand.Answered(r.Conn.Loop())
	}
}

// FilterHead is the first to see the reply.
func (s *Step) FilterHead(r *pipeline.Request, head *pipeline.Head) error {
	s.endDemand(r)
	r.UpstreamTime = max(r.Conn.Now().Sub(r.SentAt), 1)
	if wire.IsEventStream(head.First(wire.ContentType)) || r.IsCall() && head.IsGRPC() {
		s.patience = r.Conn.Rules().StreamIdleTimeout
		s.events.open = string(r.Method) == fasthttp.MethodGet && head.BodySize < 0
	}
	if s.events.open {
		r.AddBodyFilter(&s.events)
	}
	if !head.Has(wire.Date) && head.Status != fasthttp.StatusSwitchingProtocols {
		head.Added = append(head.Added, r.Loop.DateLine(r.Conn.Now())...)
	}
	return nil
}

// pump moves the request and the reply at once, since an upstream may answer before it has read all.
func (s *Step) pump(r *pipeline.Request, transport pipeline.Transport) error {
	lastMoved := r.Conn.Now()
	if err := r.AskForBody(); err != nil {
		return err
	}
	for pieces := 1; ; pieces++ {
		if s.events.open && r.Conn.Draining() && s.events.mayEnd(r.Conn.Now()) {
			return r.Write(wire.Piece{Last: true})
		}
		sent, err := transport.Send()
		if err != nil {
			return err
		}
		flushed, err := r.Flush()
		if err != nil {
			return err
		}
		received, full := false, r.Room()
		if full == nil {
			received, err = transport.Receive()
		}
		switch {
		case err != nil:
		case !sent && !flushed && !received:
			pieces = 0
			lastMoved, err = s.await(r, transport, lastMoved, full)
		case pieces%pipeline.PiecesPerTurn == 0:
			err = r.Conn.Yield()
			fallthrough
		default:
			lastMoved = r.Conn.Now()
		}
		if err != nil {
			return err
		}
	}
}

// await waits for the upstream or the client. Time that the client takes is not held against the
// upstream, nor the reverse. full is why the backlog takes no more.
func (s *Step) await(r *pipeline.Request, transport pipeline.Transport, lastMoved counters.Instant, full error) (counters.Instant, error) {
	awaited, deadline := netedge.Awaited(0), netedge.After(lastMoved, s.patience)
	if transport.WantsBody() {
		awaited, deadline = netedge.Sending, netedge.Never
		if r.IsCall() && s.http2.MayBeQuiet() {
			awaited, deadline = netedge.Idle, netedge.After(lastMoved, r.Conn.Rules().StreamIdleTimeout)
		}
		r.ReportStall(netedge.Sending)
	}
	if full != nil {
		deadline = r.SeekRoom(full)
	}
	if s.events.endBy != 0 {
		return lastMoved, r.WaitUntil(awaited, s.events.endBy)
	}
	err := r.Wait(awaited, deadline)
	if deadline == netedge.Never || full != nil {
		lastMoved = r.Conn.Now()
	}
	return lastMoved, err
}

func refuseUnreached(r *pipeline.Request, err error) error {
	switch {
	case errors.Is(err, net.ErrClosed), errors.Is(err, pipeline.ErrLeft), errors.Is(err, pipeline.ErrRefused):
		return err
	case errors.Is(err, netedge.ErrNoDescriptors):
		return r.Refuse(screen.Refusal{Reason: screen.Overload, Setting: "the open-file limit", RetryAfter: time.Second})
	case errors.Is(err, netedge.ErrDeadline):
		return r.Refuse(screen.Refusal{Reason: screen.UpstreamTimeout, Cause: errNoConnection})
	}
	return r.Refuse(screen.Refusal{Reason: screen.UpstreamError, Cause: err})
}

// refuseFault turns a fault of the upstream's into a refusal, and leaves other endings as they are.
func refuseFault(r *pipeline.Request, err error) error {
	switch {
	case pipeline.Answered(err):
	case errors.Is(err, pipeline.ErrUpstreamClosed), errors.Is(err, pipeline.ErrBadReply):
		return r.Refuse(screen.Refusal{Reason: screen.UpstreamError, Cause: err})
	case errors.Is(err, netedge.ErrDeadline):
		return r.Refuse(screen.Refusal{Reason: screen.UpstreamTimeout, Cause: errSilent})
	}
	return err
}
