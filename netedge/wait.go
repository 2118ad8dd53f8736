package netedge

import (
	"errors"
	"net"
	"time"

	"seawall/counters"
	"seawall/netedge/internal/account"
	"seawall/netedge/internal/sys"
	"seawall/netedge/offload"
)

const (
	// settleEvery is how much waiting passes between two looks at a reader's acknowledgements.
	settleEvery = time.Second
	// largeReply is the size from which a reply may sit in the kernel long enough to matter. The
	// client stays a reader until it has acknowledged such a reply, so that neither the idle timeout
	// cuts a slow download nor a client that never reads keeps the kernel's memory.
	largeReply = 16 << 10
	// offloadRetry is the pause between tries at a pool whose queue is full.
	offloadRetry = 5 * time.Millisecond
)

// Ways in which a Wait fails. Besides these, net.ErrClosed means that the connection was evicted.
var (
	ErrDeadline   = errors.New("deadline passed")
	ErrSlowSender = errors.New("client sends too slowly")
	errSlowReader = errors.New("client reads too slowly")
)

// Awaited says what a Wait needs from the client. A connection that keeps us waiting may be evicted.
type Awaited uint8

const (
	// Sending waits for a body, which must come at [Rules.MinRate].
	Sending Awaited = 1 << iota
	// Reading waits for the client to take a reply, at that rate too.
	Reading
	// Queued demands no rate. When slots run short, the connection goes before idle ones.
	Queued
	// Idle demands no rate, and is evicted like a connection between requests.
	// It acts as Reading until the client has taken a large reply.
	Idle
	// expendable demands no rate, but counts as stalled.
	expendable
)

// Wait suspends Serve until a socket of the connection has news, Wake is called or the deadline
// passes. It may return nil for no reason. With nothing awaited, the wait is not the client's fault.
// After a pause of our own it still ends at the deadline, but fails only once peers have had time to catch up.
func (c *Conn) Wait(awaited Awaited, deadline counters.Instant) error {
	l := c.loop
	if !c.stream.Open {
		return net.ErrClosed
	}
	if deadline <= l.now {
		deadline = l.pauses.postpone(deadline)
		if deadline <= l.now {
			return ErrDeadline
		}
	}
	if awaited&Sending != 0 && c.held(Sending) {
		// Nothing tells the stream when the hold ends, so it looks again.
		awaited, deadline = awaited&^Sending, min(deadline, l.now.Add(settleEvery))
	}
	if awaited == Idle && c.hasLargeUnread() {
		awaited = Reading
	}
	switch awaited {
	case 0:
		l.victims.Remove(&c.account)
	case Queued:
		l.victims.AddQueued(&c.account, l.now)
	case Idle:
		l.victims.AddIdle(&c.account, l.now)
	default:
		return c.waitOnClient(awaited, deadline)
	}
	return c.suspend(deadline)
}

func (c *Conn) waitOnClient(awaited Awaited, deadline counters.Instant) error {
	l, a, began := c.loop, &c.account, c.Now()
	if rules := c.Rules(); awaited&Sending != 0 && rules.MinRate > 0 {
		left := a.Sender.Left(c.stream.Received, rules.MinRate, rules.MinRateGrace)
		if left <= 0 {
			return ErrSlowSender
		}
		deadline = min(deadline, began.Add(left))
	}
	if awaited&Reading != 0 {
		if a.Reader.Waited >= settleEvery {
			if _, hasGrace := c.settleReader(); !hasGrace {
				c.refuse(causeSlowReader)
				return errSlowReader
			}
		}
		deadline = min(deadline, began.Add(settleEvery-a.Reader.Waited))
	}
	c.task.awaited = awaited
	l.victims.AddStalled(a, c.bytesMoved(), began)
	if awaited&Reading != 0 && c.held(Reading) {
		awaited &^= Reading // the connection that carries it is the reader
	}
	paused := l.pauses.total
	err := c.suspend(deadline)
	waited := l.now.Sub(began) - (l.pauses.total - paused)
	if awaited&Sending != 0 {
		a.Sender.Spent += waited
	}
	if awaited&Reading != 0 {
		a.Reader.Waited += waited
	}
	return err
}

// Yield lets the loop's other connections run. Code that could go on without waiting calls it now and then.
func (c *Conn) Yield() error {
	c.loop.victims.Remove(&c.account)
	c.loop.schedule(c)
	return c.suspend(Never)
}

func (c *Conn) suspend(deadline counters.Instant) error {
	if c.stream.Open {
		c.loop.deadlines.Set(&c.account, deadline)
		c.task.suspend(false)
	}
	return c.stream.UnlessClosed(nil)
}

// Offload runs work in the pool, and suspends Serve until it is done. It fails only if work has not run.
// If the connection ends meanwhile, its slot is free at once but Offload waits on, so work may use the
// request's own memory. A panic in work is the request's.
func (c *Conn) Offload(pool *offload.Pool, work func()) error {
	l, done := c.loop, make(chan any, 1)
	job := func() {
		defer c.Wake()
		defer func() { done <- recover() }()
		work()
	}
	for !pool.Submit(job) {
		if err := c.Wait(0, l.now.Add(offloadRetry)); err != nil {
			return err
		}
	}
	if c.account.HasMoved(c.bytesMoved()) {
		l.victims.Remove(&c.account) // or a slow disk would make the client look stalled
	}
	l.offloaded++
	c.task.suspend(false)
	interrupted := len(done) == 0
	for len(done) == 0 {
		c.task.suspend(false)
	}
	l.offloaded--
	if interrupted {
		l.schedule(c) // the next Wait must not sleep through what came meanwhile
	}
	if fault := <-done; fault != nil {
		panic(fault)
	}
	return nil
}

// ExpectBody gives the client its full grace as a sender.
func (c *Conn) ExpectBody() { c.account.Sender = account.SenderGrace{Counted: c.stream.Received} }

// hasLargeUnread reports whether the client has yet to take much of what was sent.
func (c *Conn) hasLargeUnread() bool {
	if c.stream.Sent-c.account.Reader.Acknowledged <= largeReply && c.stream.Unsent() == 0 {
		return false
	}
	unread, hasGrace := c.settleReader()
	if !hasGrace {
		c.account.Reader.Waited = settleEvery // so that the Wait that follows acts on it
	}
	return unread > 0
}

// settleReader asks the kernel how far the client has read, and returns the bytes it has yet to take.
func (c *Conn) settleReader() (unread int64, hasGrace bool) {
	s, rules := &c.stream, c.Rules()
	s.Flush()
	if s.Channel == nil {
		unread = sys.Unacknowledged(int(s.FD))
	}
	return unread + int64(s.Unsent()), c.account.Reader.Settle(s.Sent-unread, rules.MinRate, rules.MinRateGrace, c.Now())
}
