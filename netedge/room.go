package netedge

import (
	"errors"
	"io"
	"time"

	"seawall/netedge/internal/proxyproto"
	"seawall/netedge/internal/sys"
)

// drainGrace lets a request that is already on the wire be answered rather than cut by a close.
const drainGrace = time.Second

// enter puts a connection in a state of the waiting room.
func (l *loop) enter(c *Conn, state connState, timeout time.Duration) {
	c.state = state
	if l.draining && state != readingHead && (timeout <= 0 || timeout > drainGrace) {
		timeout = drainGrace
	}
	if c.flushing {
		timeout = settleEvery
	}
	l.deadlines.Set(&c.account, After(l.now, timeout))
	if state == idle && !c.flushing {
		l.victims.Remove(&c.account)
		l.victims.AddIdle(&c.account, l.now)
	} else {
		l.victims.AddStalled(&c.account, c.bytesMoved(), l.now)
	}
}

// park takes a served connection back, with the start of its next request if any came.
func (l *loop) park(c *Conn, rest []byte) {
	l.enter(c, idle, c.Rules().IdleTimeout)
	if len(rest) > 0 {
		l.hold(c, rest, c.Rules().Protocol.Scan(rest, 0))
	}
	if c.stream.HasInput() {
		l.schedule(c)
	}
}

// listen reads from a connection in the waiting room.
func (l *loop) listen(c *Conn) {
	n, err := c.Socket.Read(l.scratch[:headReadSize])
	switch {
	case errors.Is(err, ErrAgain):
		return
	case errors.Is(err, io.EOF) && c.flushing:
		l.beginClosing(c)
		return
	case err != nil:
		l.drop(c, sys.Close)
		return
	}
	data, seen := l.scratch[:n], len(c.pending)
	if seen > 0 {
		c.pending = append(c.pending, data...)
		data = c.pending
	}
	switch c.state {
	case awaitingProxyHeader:
		l.readProxyHeader(c, data)
	case awaitingHello:
		l.readHello(c, data)
	default:
		l.examine(c, data, seen)
	}
	if c.stream.HasInput() && c.task == nil {
		l.schedule(c)
	}
}

// examine serves a connection if data begins with a whole head.
func (l *loop) examine(c *Conn, data []byte, seen int) {
	if head := c.Rules().Protocol.Scan(data, seen); head != HeadWhole {
		l.hold(c, data, head)
		return
	}
	l.giveTask(c, serving, data)
	c.pending = nil
	l.victims.Remove(&c.account)
	l.resume(c)
}

// hold keeps the bytes of an unfinished head. The header deadline of a new connection runs from
// its accept, and otherwise from the head's first byte.
func (l *loop) hold(c *Conn, data []byte, head HeadState) {
	if len(c.pending) == 0 {
		c.pending = append(c.pending, data...)
	}
	switch {
	case head != HeadPartial:
	case c.state == awaitingHead && c.destination == nil && !l.draining:
		c.state = readingHead
	case c.state != readingHead:
		l.enter(c, readingHead, c.Rules().HeaderTimeout)
	}
}

func (l *loop) readProxyHeader(c *Conn, data []byte) {
	header, size, err := proxyproto.Parse(data)
	if err != nil {
		l.expel(&c.account, causeProxyHeader)
		return
	}
	if size == 0 {
		l.hold(c, data, HeadAbsent)
		return
	}
	l.victims.Remove(&c.account)
	destination := header.Destination
	if !header.Source.IsValid() {
		destination = c.localAddr()
	} else if !c.admit(header.Source) {
		l.drop(c, sys.Reset)
		return
	}
	c.destination, c.pending, c.tlsAtProxy = &destination, nil, header.TLS
	// A balancer sends its header as it connects, which may be long before the client's first request.
	l.greet(c, data[size:], c.Rules().IdleTimeout)
}

// greet starts on what the client itself sends.
func (l *loop) greet(c *Conn, data []byte, timeout time.Duration) {
	if rules := c.Rules(); len(rules.Certificates) > 0 || rules.Certify != nil {
		l.enter(c, awaitingHello, rules.HeaderTimeout)
		l.readHello(c, data)
	} else {
		l.enter(c, awaitingHead, timeout)
		l.examine(c, data, 0)
	}
}

// expire handles the deadline of a connection that no task is serving.
func (l *loop) expire(c *Conn) {
	defer l.contain(c)
	switch {
	case c.flushing:
		c.account.Reader.Waited += settleEvery
		l.checkFlush(c)
	case c.state == readingHead:
		c.refuseSlow(causeSlowHead)
		if _, err := c.Send(c.Rules().Protocol.SlowHead(c)); err != nil {
			l.drop(c, sys.Reset)
			return
		}
		l.beginClosing(c)
	case c.state == awaitingHello && len(c.pending) > 0:
		c.refuseSlow(causeSlowHead)
		l.drop(c, sys.Reset)
	default:
		if c.Secure() && c.state != closing {
			c.stream.CloseWrite() // the closure alert (RFC 9112 §9.8)
		}
		// Browsers open connections that they never use, and would take a 408 for their next reply.
		l.drop(c, sys.Close)
	}
}

// drain shortens the wait of connections that are between requests, and wakes the requests, some of which can end early.
func (l *loop) drain() {
	l.draining = true
	for _, stream := range l.branches {
		l.schedule(stream.conn)
	}
	for c := range l.clients {
		if c.multiplexed || c.state == serving {
			l.schedule(c)
		}
		if !c.flushing && c.task == nil && c.state != closing && c.state != readingHead {
			l.deadlines.Set(&c.account, min(c.account.Deadline(), l.now.Add(drainGrace)))
		}
	}
}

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
