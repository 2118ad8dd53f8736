package netedge

import (
	"seawall/counters"
	"seawall/netedge/internal/account"
	"seawall/netedge/internal/sys"
)

// OpenStream has the protocol serve the request that begins with head, on a connection of its own
// that reads from and sends to the channel. A stream has its own grace and is evicted like a connection,
// and counts as one against the edge's cap. OpenStream returns nil if there is no room for it.
func (c *Conn) OpenStream(channel Channel, head []byte) *Conn {
	l, stream := c.loop, c.branch(channel)
	defer l.contain(stream)
	if !stream.takeStreamSlot() {
		l.drop(stream, sys.Reset)
		return nil
	}
	l.edge.slots.Take(&stream.account.Client)
	l.victims.Remove(&c.account)
	if l.edge.slots.OverCap() && !l.evictAnywhere() {
		l.expel(&stream.account, causeFull)
		return nil
	}
	c.carry(stream, head)
	return stream
}

func (c *Conn) takeStreamSlot() (admitted bool) {
	who, rules := &c.account.Client, c.listener.rules.Load()
	if who.Exempt() {
		return true
	}
	who.AddressSlot, admitted = c.loop.edge.table.AcquireSlot(who.Key.Join(rules.streamScope), rules.StreamsPerIP, c.Now())
	return admitted || c.overLimit(causeStreams)
}

func (l *loop) evictAnywhere() bool {
	host := l.loopWithVictim()
	if host == l {
		return l.evict()
	}
	return host.inbox.post(message{call: func() { host.evict() }})
}

// Spawn runs work later on the same loop, on a connection that has this one's peer and rules but no
// client: it can Connect and Wait, and what is sent to it is dropped. The caller bounds their number.
// A shutdown does not wait for them.
func (c *Conn) Spawn(work func(*Conn)) {
	if !c.loop.stopped {
		child := c.branch(nowhere{})
		c.loop.edge.slots.Take(&child.account.Client)
		c.carry(child, nil)
		child.task.work = func(c *Conn) Next { work(c); return Close }
	}
}

type nowhere struct{}

func (nowhere) Read([]byte) (int, error) { return 0, ErrAgain }
func (nowhere) Held(Awaited) bool        { return false }
func (nowhere) End(Next)                 {}

func (nowhere) Send(parts [3][]byte) (int, error) {
	return len(parts[0]) + len(parts[1]) + len(parts[2]), nil
}

// branch returns a connection of the same client that has a channel in place of a socket.
func (c *Conn) branch(channel Channel) *Conn {
	if c.destination == nil {
		c.destination = new(c.localAddr())
	}
	child := c.loop.takeConn(c.listener)
	child.destination, child.fingerprints, child.tlsAtProxy = c.destination, c.fingerprints, c.tlsAtProxy
	child.account.Client = account.Client{Peer: c.account.Peer, Key: c.account.Key, Trusted: c.Trusted(), Allowed: c.account.Allowed}
	child.stream.OpenChannel(channel)
	return child
}

// carry has a branch served in its turn.
func (c *Conn) carry(child *Conn, input []byte) {
	l := c.loop
	l.giveTask(child, serving, input)
	child.task.carrier, child.task.branch = c, len(l.branches)
	l.branches = append(l.branches, child.task)
	l.schedule(child)
}

// Signal ends the current Wait of a connection or stream on the caller's own loop. A stream tries its channel again.
func (c *Conn) Signal() {
	if s := &c.stream; s.Channel != nil && s.Open {
		s.Readable, s.Writable = true, true
	}
	c.loop.schedule(c)
}

// Cancel tells a stream that its client has left.
func (c *Conn) Cancel() {
	c.stream.Broken, c.stream.PeerClosed = true, true
	c.Signal()
}

// CountReset spends from the peer's allowance of cancelled streams, and reports whether any was left.
func (c *Conn) CountReset() bool {
	if c.account.Exempt() || c.listener.rules.Load().resetRate.Take(c.account.Key, c.Now()).Admitted() {
		return true
	}
	defer c.Blame(counters.Malformed)
	return c.overLimit(causeResets)
}
