package netedge

import (
	"errors"
	"net"

	"seawall/counters"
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
	// Sending runs the client's credit as a sender down.
	Sending Awaited = 1 << iota
	// Reading runs its credit as a reader down.
	Reading
	// Queued runs no credit down, but gives the connection up before idle ones when slots run short.
	Queued
	// Idle runs no credit down, and gives the connection up as if it were between requests.
	// It stands for Reading until the client has taken a large reply.
	Idle
	// expendable runs no credit down.
	expendable
)

// Wait suspends Serve until a socket of the connection has news, Wake is called or the deadline
// passes. It may return nil for no reason. With nothing awaited, the wait is not the client's fault.
func (c *Conn) Wait(awaited Awaited, deadline counters.Instant) error {
	l := c.home
	if !c.open {
		return net.ErrClosed
	}
	if deadline <= l.now {
		return ErrDeadline
	}
	if awaited&Sending != 0 && c.channel != nil && c.channel.Held(Sending) {
		// Nothing tells the stream when the hold ends, so it looks again.
		awaited, deadline = awaited&^Sending, min(deadline, l.now.Add(settleEvery))
	}
	if awaited == Idle && c.hasLargeUnread() {
		awaited = Reading
	}
	if awaited == 0 {
		l.victims.remove(c)
		return c.suspend(deadline)
	}
	if awaited == Queued || awaited == Idle {
		l.victims.keepIn(awaited, c, l.now)
		return c.suspend(deadline)
	}

	rules := c.Rules()
	if awaited&Sending != 0 && rules.MinRate > 0 {
		left := c.sender.left(c.received, rules)
		if left <= 0 {
			return ErrSlowSender
		}
		deadline = min(deadline, l.now.Add(left))
	}
	if awaited&Reading != 0 {
		if c.reader.unsettled >= settleEvery {
			if _, solvent := c.settleReader(); !solvent {
				l.refuse(c.Peer(), causeSlowReader)
				return errSlowReader
			}
		}
		deadline = min(deadline, l.now.Add(settleEvery-c.reader.unsettled))
	}
	c.task.awaited = awaited
	l.victims.addStalled(c, l.now)

	began := l.now
	if awaited&Reading != 0 && c.channel != nil && c.channel.Held(Reading) {
		awaited &^= Reading // the connection that carries it is the reader
	}
	err := c.suspend(deadline)
	if awaited&Sending != 0 {
		c.sender.spend(l.now.Sub(began))
	}
	if awaited&Reading != 0 {
		c.reader.unsettled += l.now.Sub(began)
	}
	return err
}

// Yield lets the loop's other connections run. Code that could go on without waiting calls it now and then.
func (c *Conn) Yield() error {
	c.home.victims.remove(c)
	c.home.schedule(c)
	return c.suspend(Never)
}

func (c *Conn) suspend(deadline counters.Instant) error {
	if c.open {
		c.home.timers.set(&c.Socket, deadline)
		c.task.suspend(false)
	}
	if !c.open {
		return net.ErrClosed
	}
	return nil
}

// ExpectBody gives the client a full credit as a sender.
func (c *Conn) ExpectBody() { c.sender = senderCredit{credited: c.received} }
