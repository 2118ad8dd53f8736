package netedge

import (
	"container/list"
	"net/netip"

	"seawall/counters"
	"seawall/netedge/internal/hello"
	"seawall/netedge/internal/sys"
)

type connState uint8

const (
	unused connState = iota
	awaitingProxyHeader
	awaitingHello
	awaitingTurn // for its handshake
	shakingHands
	awaitingHead // a new connection that has sent nothing of a request
	readingHead
	serving
	idle
	closing
)

// Conn is a client's connection. A [Protocol] may use it only while Serve runs, and leaves closing
// it to the [Next] that Serve returns.
type Conn struct {
	Socket
	// home is the loop for good; unlike Socket.loop it is never written again, so Wake may read it.
	home     *loop
	listener *Listener
	client
	// destination is the address that a PROXY header said the client called.
	destination *netip.AddrPort
	// pending holds the bytes of an unfinished head, while no task does.
	pending []byte
	task    *task
	// handshake is its place in a list of the loop's handshakes.
	handshake *list.Element
	// fingerprints are nil without TLS. Streams share their connection's.
	fingerprints *hello.Fingerprints

	sender   senderCredit
	reader   readerCredit
	standing standing
	// lingerUntil and lingerFrom bound the time and the bytes of a closing connection.
	lingerUntil counters.Instant
	lingerFrom  int64

	state connState
	// flushing is set while the kernel may still hold a large reply of a connection in the room.
	flushing             bool
	scheduled            bool
	secured, multiplexed bool
}

// client is who is at the other end, and what admitting them took.
type client struct {
	peer              netip.AddrPort
	key               counters.Key
	slot, clusterSlot counters.Slot
	trusted, allowed  bool
}

func (who *client) releaseSlots() {
	who.slot.Release()
	who.clusterSlot.Release()
}

// Peer returns the address of the other end, or the one its PROXY header gave.
func (c *Conn) Peer() netip.Addr { return c.peer.Addr() }

// Trusted reports whether the peer is a trusted proxy.
func (c *Conn) Trusted() bool { return c.trusted }

// Rules returns the listener's current rules, which must not be changed.
func (c *Conn) Rules() *Rules { return &c.listener.rules.Load().Rules }

// Now returns the time at which the loop last woke.
func (c *Conn) Now() counters.Instant { return c.home.now }

// Loop returns the index of the connection's loop, for state that needs no lock.
func (c *Conn) Loop() int { return c.home.index }

// Draining reports whether the edge is shutting down.
func (c *Conn) Draining() bool { return c.home.draining }

// Scratch returns a buffer that the whole loop shares. Its content lasts until the next Wait or Yield.
func (c *Conn) Scratch() []byte { return c.home.scratch }

// Wake ends the connection's current Wait. Any goroutine may call it at any time.
func (c *Conn) Wake() { c.home.inbox.post(message{wake: c}) }

// Buffered returns the bytes that have been received and not yet read. They stay in place until
// Serve returns.
func (c *Conn) Buffered() []byte { return c.task.input[c.task.offset:] }

// Discard skips n buffered bytes.
func (c *Conn) Discard(n int) { c.task.offset += n }

// Read returns buffered bytes first, and otherwise acts like [Socket.Read].
func (c *Conn) Read(p []byte) (int, error) {
	if n := copy(p, c.Buffered()); n > 0 {
		c.Discard(n)
		c.task.readFromBuffer = true
		return n, nil
	}
	c.task.readFromBuffer = false
	return c.Socket.Read(p)
}

// Unread puts back the end of what the last Read returned.
func (c *Conn) Unread(tail []byte) {
	if t := c.task; t.readFromBuffer {
		t.offset -= len(tail)
	} else {
		t.input = append(t.input, tail...)
	}
}

func (c *Conn) localAddr() netip.AddrPort {
	if c.destination != nil {
		return *c.destination
	}
	return sys.LocalAddr(int(c.fd))
}

// drop ends a connection and gives back its slots. A task that is serving it finds its next Wait failing.
func (l *loop) drop(c *Conn, end func(*Socket)) {
	if !c.open {
		return
	}
	l.victims.remove(c)
	c.releaseSlots()
	l.handshakes.forget(c)
	if l.edge.open.Add(-1); c.channel != nil {
		l.dropBranch(c)
	} else {
		l.conns.Add(-1)
		end(&c.Socket)
	}
	if c.task != nil {
		l.schedule(c)
	} else {
		l.recycle(c)
	}
}

func (l *loop) takeConn() *Conn {
	if c, ok := l.freeConns.take(); ok {
		return c
	}
	return &Conn{home: l}
}

func (l *loop) recycle(c *Conn) {
	c.tls, c.channel, c.fingerprints, c.secured, c.multiplexed = nil, nil, nil, false, false
	c.state, c.listener, c.destination, c.pending, c.flushing = unused, nil, nil, nil, false
	c.sender, c.reader, c.standing = senderCredit{}, readerCredit{}, standing{}
	l.freeConns.put(c)
}
