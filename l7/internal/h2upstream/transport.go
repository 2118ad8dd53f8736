package h2upstream

import (
	"cmp"
	"net"
	"slices"
	"time"

	"seawall/counters"
	"seawall/l7/internal/h2/framing"
	"seawall/l7/internal/pipeline"
	"seawall/netedge"
)

const (
	// maxResends caps how often a request is sent again because the server has not begun it.
	maxResends = 8
	// A connection may be dead without our knowing. One that has been silent for suspectAfter since a request
	// retires when a request gives up. A PING could tell, but gRPC servers hang up on those who send many.
	suspectAfter = 5 * time.Second
)

// Transport is the [pipeline.Transport] of HTTP/2. It is reused, with its buffers.
type Transport struct {
	flow framing.Stream
	out  outgoing
	// head and trailers are the reply's.
	head, trailers framing.Section
	progress
}

// progress is the part of a transport that starts from zero with each request.
type progress struct {
	r      *pipeline.Request
	server netedge.Server
	// conn carries the stream. While the flow has no id, it is the connection that the request waits for.
	conn                 *conn
	failedDials, resends int
	call                 call
	incoming
}

// Open waits until a connection has room, and sends the head.
func (t *Transport) Open(r *pipeline.Request, _ bool, deadline counters.Instant) error {
	t.progress = progress{r: r, server: r.Conn.Pick(r.Upstream.Upstream, netedge.Server{}), call: call{active: r.IsCall()}}
	t.out.begin(r)
	err := t.attach()
	for err == nil && t.flow.ID == 0 {
		err = t.awaitConn(deadline)
	}
	if err != nil {
		t.Close(err)
	}
	return err
}

func (t *Transport) awaitConn(deadline counters.Instant) error {
	if err := t.r.Conn.Wait(0, deadline); err != nil {
		return err
	}
	if t.r.Conn.Broken() && t.r.Conn.Now() >= t.r.SharedUntil {
		return net.ErrClosed
	}
	return t.attach()
}

// attach gives the request a stream, or has it wait for a connection that is being opened. It fails once
// every server has failed it, or if the head is too large.
func (t *Transport) attach() error {
	if c := t.conn; c != nil {
		if !c.Greeted && !c.retired {
			return nil
		}
		t.conn = nil
		if c.nextID == 1 && !c.hasRoom() {
			c.retire()
			t.failedDials++
			if u := t.r.Upstream; t.failedDials >= u.Servers() && (t.failedDials > 1 || !u.HasChoice()) {
				return cmp.Or(c.failure, pipeline.ErrUpstreamClosed)
			}
			t.pickAgain()
		}
	}
	c := poolOf(t.r.Loop).find(t.r.Conn, t.r.Upstream.Upstream, t.server)
	t.conn = c
	if !c.Greeted {
		c.waiting = append(c.waiting, t)
		return nil
	}
	if err := t.checkSize(t.out.headSize); err != nil {
		return err
	}
	c.Open(&t.flow, c.nextID, t.r.Conn, t)
	c.nextID += 2
	c.askedAt, t.r.Sent = cmp.Or(c.askedAt, t.r.Conn.Now()), true
	t.sendHead()
	return nil
}

func (t *Transport) pickAgain() {
	t.server.Done()
	t.server = t.r.Conn.Pick(t.r.Upstream.Upstream, t.server)
}

// resend starts a request anew that the server has not begun.
func (t *Transport) resend() error {
	if t.resends == maxResends || !t.out.rewind() {
		return resetError(framing.RefusedStream)
	}
	t.resends++
	t.detach()
	t.incoming = incoming{}
	t.pickAgain()
	return nil
}

// detach cancels the stream unless it has ended.
func (t *Transport) detach() {
	c, now := t.conn, t.r.Conn.Now()
	t.conn = nil
	if c == nil {
		return
	}
	if t.flow.ID == 0 {
		c.waiting = slices.DeleteFunc(c.waiting, func(other *Transport) bool { return other == t })
		return
	}
	if t.fault == nil && (!t.flow.InputEnded || !t.out.ended) {
		c.Send(framing.Reset, t.flow.ID, uint32(framing.Cancel))
	}
	if c.askedAt != 0 && now.Sub(c.askedAt) >= suspectAfter {
		c.retire()
	}
	c.idleSince = now
	t.flow.Close()
}

// Close reports whether the request was lost with its connection, and does no harm if it is sent twice.
func (t *Transport) Close(error) (retry bool) {
	retry = t.conn != nil && t.conn.Task == nil && t.heads == 0 && t.r.Replayable()
	t.detach()
	t.server.Done()
	t.out.end()
	t.head.Begin(0)
	t.trailers.Begin(0)
	t.progress = progress{}
	return retry
}
