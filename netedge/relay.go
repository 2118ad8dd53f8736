package netedge

import (
	"errors"
	"time"

	"seawall/counters"
	"seawall/netedge/internal/stream"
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
	upstream.MarkUp()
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
	l := c.loop
	up := stream.Flow{From: &c.stream, To: &upstream.stream, Held: c.Buffered()}
	down := stream.Flow{From: &upstream.stream, To: &c.stream}
	defer up.Pipe.Abandon()
	defer down.Pipe.Abandon()
	c.Discard(len(up.Held))
	c.ExpectBody()

	lastMoved, receivedBefore := l.now, c.stream.Received-int64(len(up.Held))
	for steps := 0; !up.Ended || !down.Ended; {
		movedUp, upErr := up.Step(l.scratch)
		movedDown, downErr := down.Step(l.scratch)
		if upErr != nil && upstream.Broken() && !c.Broken() {
			// The upstream's last bytes may still be unread.
			up.Ended, upErr = true, nil
		}
		err := errors.Join(upErr, downErr)
		terms.spoke = terms.spoke || c.stream.Received > receivedBefore
		switch {
		case err != nil || c.Broken():
			return Abort
		case movedUp || movedDown:
			lastMoved = l.now
			steps++
			if steps%stepsPerTurn == 0 {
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
	upstream.stream.Flush()
	for upstream.stream.Unsent() > 0 && c.Wait(0, After(lastMoved, c.Rules().StreamIdleTimeout)) == nil {
		continue // the loop sends it as room comes
	}
	upstream.Close()
	return Close
}

func (c *Conn) awaitRelay(up, down *stream.Flow, terms *relayTerms, lastMoved counters.Instant) error {
	deadline := After(lastMoved, c.Rules().StreamIdleTimeout)
	var awaited Awaited
	switch {
	case down.Blocked():
		awaited = Reading
	case terms.paceSender && c.Rules().MinRate > 0 && !up.Ended && !up.Blocked():
		awaited = Sending
	case !terms.spoke || down.Ended:
		awaited = expendable
	}
	if !terms.spoke {
		deadline = min(deadline, terms.firstByteBy)
	}
	err := c.Wait(awaited, deadline)
	switch {
	case errors.Is(err, ErrSlowSender):
		c.refuseSlow(causeSlowSender)
	case errors.Is(err, ErrDeadline) && deadline == terms.firstByteBy:
		c.refuse(causeSilent)
	}
	return err
}

// CanSplice reports whether [Conn.Splice] may be tried.
func (c *Conn) CanSplice(from *Socket) bool {
	c.stream.Flush()
	return from.stream.Plain() && from.stream.CanFill() && c.stream.Plain() && c.stream.Writable && !c.PeerClosed()
}

// Splice passes up to limit bytes on to the client inside the kernel. It returns how many it took, which
// is 0 if a plain read must tell why, and in the scratch buffer those of them that the client did not take.
func (c *Conn) Splice(from *Socket, limit int64) (taken int, unsent []byte, err error) {
	pipe, _ := from.stream.Fill(int(min(limit, int64(len(c.Scratch()))))) // a failure marks it Broken
	taken = pipe.Held
	if taken > 0 {
		_, _ = c.stream.Drain(&pipe) // a failure shows again when the rest is sent
	}
	if pipe.Held > 0 {
		unsent, err = pipe.ReadAll(c.Scratch())
	}
	if err != nil {
		return 0, nil, err
	}
	return taken, unsent, nil
}
