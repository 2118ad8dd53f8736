package netedge

import (
	"errors"
	"net"

	"seawall/counters"
)

// Channel carries one stream of a connection that holds many. Its methods run on the stream's coroutine.
type Channel interface {
	// Read acts like [Socket.Read], and Send like [Socket.SendParts]. After either has fallen short,
	// the channel calls [Conn.Signal] once it can do more.
	Read(p []byte) (int, error)
	Send(parts [3][]byte) (int, error)
	// Held reports whether it is our own flow control that keeps the client from Sending, or the
	// connection's other streams that keep it from Reading. It is false once that connection has ended.
	Held(Awaited) bool
	// End is the last call. The stream's Conn is reused afterwards.
	End(Next)
}

// OpenStream has the protocol serve the request that begins with head, on a connection of its own
// that reads from and sends to the channel. A stream has credits and is evicted like a connection,
// and counts as one against the edge's cap. OpenStream returns nil if there is no room for it.
func (c *Conn) OpenStream(channel Channel, head []byte) *Conn {
	l, rules := c.home, c.listener.rules.Load()
	var slot counters.Slot
	if !c.trusted && !c.allowed {
		var free bool
		if slot, free = l.edge.table.AcquireSlot(c.key.Join(rules.streamScope), rules.StreamsPerIP, l.now); !free {
			l.report(&Refusal{Client: c.Peer(), Reason: causeStreams.reason, Setting: causeStreams.setting, DryRun: rules.DryRun})
			if !rules.DryRun {
				return nil
			}
		}
	}
	l.victims.remove(c)
	if l.edge.overfull(l.edge.open.Add(1)) && !l.evictAnywhere() {
		l.refuse(c.Peer(), causeFull)
		l.edge.open.Add(-1)
		slot.Release()
		return nil
	}
	stream := c.branch(channel, head)
	stream.slot = slot
	return stream
}

func (l *loop) evictAnywhere() bool {
	host := l.chooseHost(true)
	if host == l {
		return l.evict()
	}
	return host.inbox.post(message{call: func() { host.evict() }})
}

// Spawn runs work later on the same loop, on a connection that has this one's peer and rules but no
// client: it can Connect and Wait, and what is sent to it is dropped. The caller bounds their number.
// A shutdown does not wait for them.
func (c *Conn) Spawn(work func(*Conn)) {
	if !c.home.stopped {
		c.home.edge.open.Add(1)
		c.branch(nowhere{}, nil).task.work = func(c *Conn) Next { work(c); return Close }
	}
}

type nowhere struct{}

func (nowhere) Read([]byte) (int, error) { return 0, ErrAgain }
func (nowhere) Held(Awaited) bool        { return false }
func (nowhere) End(Next)                 {}

func (nowhere) Send(parts [3][]byte) (int, error) {
	return len(parts[0]) + len(parts[1]) + len(parts[2]), nil
}

func (c *Conn) branch(channel Channel, input []byte) *Conn {
	l := c.home
	if c.destination == nil {
		destination := c.localAddr()
		c.destination = &destination
	}
	child := l.takeConn()
	child.listener, child.destination, child.secured, child.state = c.listener, c.destination, c.secured, serving
	child.fingerprints = c.fingerprints
	child.client = client{peer: c.peer, key: c.key, trusted: c.trusted, allowed: c.allowed}
	child.Socket = Socket{loop: l, owner: child, channel: channel, fd: -1, open: true, readable: true, writable: true}
	child.task = l.takeTask(child, input)
	child.task.carrier = c
	l.branches[child] = struct{}{}
	l.schedule(child)
	return child
}

// Channel returns what carries a stream, or nil for a connection.
func (c *Conn) Channel() Channel { return c.channel }

// Signal ends the current Wait of a connection or stream on the caller's own loop. A stream tries its channel again.
func (c *Conn) Signal() {
	if c.channel != nil && c.open {
		c.readable, c.writable = true, true
	}
	c.home.schedule(c)
}

// Cancel tells a stream that its client has left.
func (c *Conn) Cancel() {
	c.broken, c.peerClosed = true, true
	c.Signal()
}

func (s *Socket) readChannel(p []byte) (int, error) {
	if s.broken {
		return 0, net.ErrClosed
	}
	n, err := s.channel.Read(p)
	s.received += int64(n)
	s.readable = !errors.Is(err, ErrAgain)
	return n, err
}

func (s *Socket) sendChannel(parts [3][]byte, size int) (int, error) {
	if s.broken {
		return 0, net.ErrClosed
	}
	n, err := s.channel.Send(parts)
	s.sent += int64(n)
	s.writable = n == size
	return n, err
}

// dropBranch is drop for a connection without a socket, which always has a task.
func (l *loop) dropBranch(c *Conn) {
	c.open, c.readable, c.writable = false, false, false
	l.timers.cancel(&c.Socket)
	delete(l.branches, c)
}

// CountReset spends from the peer's allowance of cancelled streams, and reports whether any was left.
func (c *Conn) CountReset() bool {
	rules := c.listener.rules.Load()
	if c.trusted || c.allowed || rules.resetRate.Take(c.key, c.home.now).Admitted() {
		return true
	}
	c.home.report(&Refusal{Client: c.Peer(), Reason: causeResets.reason, Setting: causeResets.setting, DryRun: rules.DryRun})
	c.Blame(counters.Malformed)
	return rules.DryRun
}

// Blame adds evidence of abuse to the peer's score.
func (c *Conn) Blame(evidence counters.Evidence) {
	c.home.blame(&c.client, c.listener.rules.Load(), evidence)
}
