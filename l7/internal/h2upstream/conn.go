package h2upstream

import (
	"errors"
	"fmt"
	"net"
	"time"

	"seawall/counters"
	"seawall/l7/internal/h2/framing"
	"seawall/l7/internal/pipeline"
	"seawall/netedge"
)

const (
	maxStreams   = 256
	streamWindow = 256 << 10
	maxReplyHead = 128 << 10
	stepsPerTurn = 4
	// idleTimeout is how long a connection without streams is kept, and greetingTimeout how long a new one
	// waits for the server's SETTINGS.
	idleTimeout, greetingTimeout = 15 * time.Second, 10 * time.Second
)

var limits = framing.Limits{
	StreamWindow: streamWindow, ConnectionWindow: 2 * maxStreams * streamWindow, Block: 2 * maxReplyHead, KeptInput: streamWindow,
}

var errNotHTTP2 = errors.New("the server does not answer in HTTP/2")

// conn is one connection to a server.
type conn struct {
	framing.Conn
	pool   pool
	server netedge.Server
	socket *netedge.Socket
	// section takes the header block that is being received.
	section framing.Section
	// waiting are the requests that wait for the connection to open.
	waiting []*Transport
	nextID  uint32

	// answered is set once a reply has come.
	answered bool
	// retired is set once the connection takes no new streams, and failure once it has ended.
	retired bool
	failure error

	idleSince counters.Instant
	// askedAt is when the first request was sent since the server's latest frame, or 0.
	askedAt counters.Instant
}

func (c *conn) streamLimit() int { return min(c.PeerStreams, maxStreams) }

func (c *conn) hasRoom() bool {
	return c.Greeted && !c.retired && len(c.Streams) < c.streamLimit() && !c.Clogged() && c.nextID < framing.MaxWindow && !c.socket.Outdated()
}

// retire lets the connection's streams finish, and then ends it.
func (c *conn) retire() {
	if !c.retired {
		c.retired = true
		c.pool.remove(c)
		c.Wake()
	}
}

// serve runs the connection from its dial to its end.
func (c *conn) serve(task *netedge.Conn, upstream *netedge.Upstream) {
	c.failure = pipeline.ErrUpstreamClosed // unless a better reason is found
	defer c.close()
	socket, err := task.ConnectTo(upstream, c.server)
	if err != nil {
		c.failure = err
		return
	}
	c.socket, c.idleSince = socket, task.Now()
	c.Start(task, limits, c.section.Add)
	err = c.run()

	code, isCode := errors.AsType[framing.Code](err)
	switch {
	case errors.Is(err, net.ErrClosed):
		return
	case !c.Greeted:
		socket.Blame(errNotHTTP2)
	case isCode:
		c.failure = pipeline.ErrBadReply
	}
	if c.Greeted && !c.answered && len(c.Streams) > 0 {
		socket.Blame(fmt.Errorf("its connection ended before any reply: %w", err))
	}
	c.Send(framing.GoAway, 0, 0, uint32(code))
	_, _ = c.Flush(socket) // the connection ends either way
	socket.Close()
}

func (c *conn) run() error {
	for steps := 1; !c.retired || len(c.Streams) > 0; steps++ {
		received, err := c.Receive(c.socket, c.handle)
		if err != nil {
			return err
		}
		// A failure to send ends nothing: replies may still be unread, and after them the read fails too.
		sent, _ := c.Flush(c.socket)
		switch {
		case !received && !sent:
			steps, err = 0, c.wait()
		case steps%stepsPerTurn == 0:
			err = c.Task.Yield()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) wait() error {
	switch {
	case !c.Greeted:
		return c.Task.Wait(0, c.idleSince.Add(greetingTimeout))
	case c.socket.Broken():
		return pipeline.ErrUpstreamClosed
	case len(c.Streams) > 0:
		return c.Task.Wait(0, netedge.Never)
	}
	c.Shrink()
	return c.Task.Wait(0, c.idleSince.Add(idleTimeout))
}

func (c *conn) close() {
	c.Task = nil
	c.retire()
	c.wakeWaiting()
	for _, flow := range c.Streams {
		flow.Owner.(*Transport).lose(c.failure)
	}
}

func (c *conn) wakeWaiting() {
	for _, t := range c.waiting {
		t.r.Conn.Signal()
	}
	c.waiting = nil
}

func (c *conn) handle(f framing.Frame) error {
	c.askedAt = 0
	c.wakeWaiting()
	switch {
	case f.Kind == framing.GoAway:
		c.handleGoAway(f.Word(0) & framing.MaxWindow)
		return nil
	case f.Stream == 0:
		return c.Control(f)
	case f.Kind == framing.Priority || f.Kind > framing.Continuation:
		return nil
	case f.Stream%2 == 0 || f.Stream >= c.nextID:
		return framing.ProtocolError
	}
	t, _ := c.Find(f.Stream).(*Transport)
	if t != nil && t.fault != nil {
		t = nil
	}
	return c.handleStreamFrame(f, t)
}

// handleStreamFrame takes nil for a stream that has ended. Its frames still count for the window and the header table.
func (c *conn) handleStreamFrame(f framing.Frame, t *Transport) error {
	switch {
	case f.Kind == framing.Data:
		data, err := c.ReadData(f)
		if err != nil {
			return err
		}
		if t == nil {
			c.Grant(len(f.Payload))
			return nil
		}
		t.acceptData(data, len(f.Payload), f.EndsStream())
	case f.Kind == framing.Headers, f.Kind == framing.Continuation:
		if f.Kind == framing.Headers {
			c.section.Begin(maxReplyHead)
		}
		whole, err := c.ReadBlock(f)
		if !whole || t == nil {
			return err
		}
		t.acceptSection(&c.section, c.Block.EndsStream)
	case t == nil:
	case f.Kind == framing.Reset:
		t.acceptReset(framing.Code(f.Word(0)))
	case !t.flow.Widen(f.Increment()):
		t.reject(framing.FlowControlError)
	}
	return nil
}

func (c *conn) handleGoAway(lastBegun uint32) {
	c.retire()
	for _, flow := range c.Streams {
		if flow.ID > lastBegun {
			flow.Owner.(*Transport).lose(errNotBegun)
		}
	}
}
