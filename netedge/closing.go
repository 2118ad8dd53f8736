package netedge

import (
	"errors"
	"io"
	"time"

	"seawall/netedge/internal/sys"
)

const (
	// A closing connection is cut off at any of these.
	lingerSilence = 2 * time.Second
	lingerTime    = 15 * time.Second
	lingerBytes   = 64 << 20

	discardSize = 1 << 20
)

func (l *loop) beginClosing(c *Conn) {
	c.stream.CloseWrite()
	c.flushing = c.flushing || c.stream.Unsent() > 0
	c.pending, c.lingerUntil, c.lingerFrom = nil, l.now.Add(lingerTime), c.stream.Received
	l.enter(c, closing, lingerSilence)
	l.linger(c)
}

// linger drops what a closing connection still sends.
func (l *loop) linger(c *Conn) {
	if !c.stream.Readable {
		return
	}
	_, err := c.stream.Discard(discardSize)
	switch {
	case errors.Is(err, ErrAgain):
	case errors.Is(err, io.EOF) && c.flushing:
		l.checkFlush(c)
	case err != nil:
		l.drop(c, sys.Close)
	case c.stream.Received-c.lingerFrom > lingerBytes:
		l.drop(c, sys.Reset)
	default:
		if !c.flushing {
			l.deadlines.Set(&c.account, min(l.now.Add(lingerSilence), c.lingerUntil))
		}
		l.schedule(c)
	}
}

// checkFlush looks at how far the client has taken a reply that the kernel holds.
func (l *loop) checkFlush(c *Conn) {
	unread, hasGrace := c.settleReader()
	c.flushing = unread > 0
	switch {
	case c.Broken() || c.state == closing && c.PeerClosed() && !c.flushing:
		l.drop(c, sys.Close)
	case c.flushing && !hasGrace:
		l.expel(&c.account, causeSlowReader)
	case c.state == closing:
		l.enter(c, closing, lingerSilence)
	case c.state == readingHead:
		l.enter(c, readingHead, c.Rules().HeaderTimeout)
	default:
		l.enter(c, idle, c.Rules().IdleTimeout)
	}
}
