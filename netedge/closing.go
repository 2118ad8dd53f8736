package netedge

import (
	"errors"
	"io"
	"time"

	"seawall/netedge/internal/sys"
)

const (
	// largeReply is the size from which a reply may sit in the kernel long enough to matter. The
	// client stays a reader until it has acknowledged such a reply, so that neither the idle timeout
	// cuts a slow download nor a client that never reads keeps the kernel's memory.
	largeReply = 16 << 10

	// A closing connection is cut off at any of these.
	lingerSilence = 2 * time.Second
	lingerTime    = 15 * time.Second
	lingerBytes   = 64 << 20

	discardSize = 1 << 20
)

func (l *loop) beginClosing(c *Conn) {
	c.closeWrite()
	c.flushing = c.flushing || c.holdsUnsent()
	c.pending, c.ahead, c.lingerUntil, c.lingerFrom = nil, nil, l.now.Add(lingerTime), c.received
	l.enter(c, closing, lingerSilence)
	l.linger(c)
}

// linger drops what a closing connection still sends.
func (l *loop) linger(c *Conn) {
	if !c.readable {
		return
	}
	_, err := c.took(sys.Discard(int(c.fd), discardSize))
	switch {
	case errors.Is(err, ErrAgain):
	case errors.Is(err, io.EOF) && c.flushing:
		l.checkFlush(c)
	case err != nil:
		l.drop(c, (*Socket).Close)
	case c.received-c.lingerFrom > lingerBytes:
		l.drop(c, (*Socket).Reset)
	default:
		if !c.flushing {
			l.timers.set(&c.Socket, min(l.now.Add(lingerSilence), c.lingerUntil))
		}
		l.schedule(c)
	}
}

// checkFlush looks at how far the client has taken a reply that the kernel holds.
func (l *loop) checkFlush(c *Conn) {
	unread, solvent := c.settleReader()
	c.flushing = unread > 0
	switch {
	case c.broken || c.state == closing && c.peerClosed && !c.flushing:
		l.drop(c, (*Socket).Close)
	case c.flushing && !solvent:
		l.refuse(c.Peer(), causeSlowReader)
		l.drop(c, (*Socket).Reset)
	case c.state == closing:
		l.enter(c, closing, lingerSilence)
	case c.state == readingHead:
		l.enter(c, readingHead, c.Rules().HeaderTimeout)
	default:
		l.enter(c, idle, c.Rules().IdleTimeout)
	}
}
