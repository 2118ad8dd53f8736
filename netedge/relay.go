package netedge

import (
	"errors"
	"time"

	"seawall/counters"
)

// stepsPerTurn is how many pieces a relay moves before the loop's other connections get a turn.
const stepsPerTurn = 8

// TCPRelay is the [Protocol] that passes bytes both ways unread. It connects at once, so the server
// may speak first.
type TCPRelay struct {
	Upstream       *Upstream
	ConnectTimeout time.Duration
	// FirstByteTimeout ends a connection whose client has sent nothing for this long.
	FirstByteTimeout time.Duration
}

// Scan needs no bytes.
func (*TCPRelay) Scan([]byte, int) HeadState { return HeadWhole }

// SlowHead has nothing to say, as there is no head.
func (*TCPRelay) SlowHead(*Conn) []byte { return nil }

// Serve relays until both sides have closed.
func (t *TCPRelay) Serve(c *Conn) Next {
	firstByteBy := After(c.Now(), t.FirstByteTimeout)
	upstream, _, err := c.Connect(t.Upstream, 0, After(c.Now(), t.ConnectTimeout))
	if err != nil {
		return Abort
	}
	upstream.Praise()
	return c.relay(upstream, &relayTerms{firstByteBy: firstByteBy, paceSender: true})
}

// Tunnel relays between the client and an upstream socket after a change of protocol, and closes that socket.
func (c *Conn) Tunnel(upstream *Socket) Next {
	return c.relay(upstream, &relayTerms{firstByteBy: Never, spoke: true})
}

type relayTerms struct {
	firstByteBy counters.Instant
	spoke       bool
	// paceSender holds the client to the minimum rate, if the listener has one.
	paceSender bool
}

func (c *Conn) relay(upstream *Socket, terms *relayTerms) Next {
	l := c.home
	up := flow{from: &c.Socket, to: upstream, held: c.Buffered()}
	down := flow{from: upstream, to: &c.Socket}
	defer up.release(l)
	defer down.release(l)
	c.Discard(len(up.held))
	c.ExpectBody()

	lastMoved, receivedBefore := l.now, c.received-int64(len(up.held))
	for steps := 0; !up.ended || !down.ended; {
		movedUp, upErr := up.step(l)
		movedDown, downErr := down.step(l)
		if upErr != nil && upstream.broken && !c.broken {
			// The upstream's last words may still be unread.
			up.ended, upErr = true, nil
		}
		err := errors.Join(upErr, downErr)
		terms.spoke = terms.spoke || c.received > receivedBefore
		switch {
		case err != nil || c.broken:
			return Abort
		case movedUp || movedDown:
			lastMoved = l.now
			if steps++; steps%stepsPerTurn == 0 {
				err = c.Yield()
			}
		default:
			steps = 0
			err = c.awaitRelay(&up, &down, terms, lastMoved)
		}
		if err != nil {
			return Abort
		}
	}
	for upstream.settle(); upstream.holdsUnsent() && c.Wait(0, After(lastMoved, c.Rules().StreamIdleTimeout)) == nil; {
		continue // the loop sends it as room comes
	}
	upstream.Close()
	return Close
}

func (c *Conn) awaitRelay(up, down *flow, terms *relayTerms, lastMoved counters.Instant) error {
	deadline := After(lastMoved, c.Rules().StreamIdleTimeout)
	var awaited Awaited
	switch {
	case down.blocked():
		awaited = Reading
	case terms.paceSender && c.Rules().MinRate > 0 && !up.ended && !up.blocked():
		awaited = Sending
	case !terms.spoke || down.ended:
		awaited = expendable
	}
	if !terms.spoke {
		deadline = min(deadline, terms.firstByteBy)
	}
	err := c.Wait(awaited, deadline)
	switch {
	case errors.Is(err, ErrSlowSender):
		c.home.refuse(c.Peer(), causeSlowSender)
		c.Blame(counters.Unfinished)
	case errors.Is(err, ErrDeadline) && deadline == terms.firstByteBy:
		c.home.refuse(c.Peer(), causeSilent)
	}
	return err
}
