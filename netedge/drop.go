package netedge

import (
	"fmt"
	"runtime/debug"

	"seawall/netedge/internal/account"
	"seawall/netedge/internal/stream"
	"seawall/netedge/internal/sys"
)

// takeConn comes before any slot is taken, so that even a refused newcomer ends in drop.
func (l *loop) takeConn(listener *Listener) *Conn {
	c, ok := l.freeConns.Take()
	if !ok {
		c = &Conn{Socket: Socket{loop: l}}
	}
	c.owner, c.account.Conn, c.listener = c, c, listener
	return c
}

// drop ends a connection with sys.Close or sys.Reset, and releases its slots. A task that is serving it
// finds its next Wait failing.
func (l *loop) drop(c *Conn, end func(fd int)) {
	if !c.stream.Open {
		return
	}
	l.edge.slots.Release(&c.account.Client)
	l.victims.Remove(&c.account)
	l.deadlines.Cancel(&c.account)
	l.handshakes.forget(c)
	if c.state != unused && c.stream.Channel == nil {
		l.conns.Add(-1)
	}
	l.close(&c.Socket, end)
	if c.task != nil {
		l.schedule(c)
	} else {
		l.recycle(c)
	}
}

func (l *loop) recycle(c *Conn) {
	c.stream, c.account = stream.Stream{}, account.Account{}
	c.listener, c.destination, c.pending, c.fingerprints = nil, nil, nil, nil
	c.state, c.flushing, c.multiplexed, c.tlsAtProxy = unused, false, false, false
	l.freeConns.Put(c)
}

// contain is deferred around all work for a connection. A panic resets that connection, if any, and spares the loop.
func (l *loop) contain(c *Conn) {
	fault := recover()
	if fault == nil {
		return
	}
	if c != nil {
		l.drop(c, sys.Reset)
	}
	l.edge.log.Error("a request crashed; its connection is reset", "fault", fmt.Sprint(fault), "stack", string(debug.Stack()))
}

// Close ends an upstream socket in good order. Closing twice is harmless.
func (s *Socket) Close() { s.end(sys.Close) }

// Reset ends an upstream socket with an RST, which its peer cannot take for the end of a message.
func (s *Socket) Reset() { s.end(sys.Reset) }

func (s *Socket) end(end func(fd int)) {
	switch {
	case !s.stream.Open:
	case s.origin == nil:
		s.loop.drop(s.owner, end)
	default:
		s.loop.close(s, end)
		s.leaveOwner()
	}
}
