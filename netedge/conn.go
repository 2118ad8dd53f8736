package netedge

import (
	"cmp"
	"net/netip"

	"golang.org/x/sys/unix"

	"seawall/counters"
	"seawall/netedge/internal/account"
	"seawall/netedge/internal/hello"
	"seawall/netedge/internal/socket"
	"seawall/netedge/internal/stream"
	"seawall/netedge/internal/sys"
)

// ErrAgain means that a socket has nothing to read yet.
var ErrAgain = socket.ErrAgain

// Socket is a non-blocking stream of bytes to a client or a server.
type Socket struct {
	// loop is never written again, so Wake may read it.
	loop *loop
	// owner is the client connection that this socket serves; nil in the idle pool.
	owner *Conn
	// origin is nil for a client's socket.
	origin *origin
	stream stream.Stream
}

// Read returns some bytes, or [ErrAgain], io.EOF or the socket's failure.
func (s *Socket) Read(p []byte) (int, error) { return s.stream.Read(p) }

// Send writes some of p, which may be nothing. While the socket stays Writable, it will take more.
func (s *Socket) Send(p []byte) (int, error) { return s.stream.Send(&[3][]byte{p}) }

// SendParts is Send for three slices in a row.
func (s *Socket) SendParts(parts [3][]byte) (int, error) { return s.stream.Send(&parts) }

// Sent counts the bytes that the kernel has taken or is to take. It first makes a send that is waiting for the loop's batch.
func (s *Socket) Sent() int64 {
	s.stream.Flush()
	return s.stream.Sent
}

// Writable reports whether a Send is worth trying.
func (s *Socket) Writable() bool { return s.stream.Writable || !s.stream.Open }

// PeerClosed reports whether the peer has closed its sending half, or more.
func (s *Socket) PeerClosed() bool { return s.stream.PeerClosed }

// Broken reports whether the connection has been reset or has failed.
func (s *Socket) Broken() bool { return s.stream.Broken }

type connState uint8

const (
	unused connState = iota // spare, or not yet let in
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
	account  account.Account
	listener *Listener
	// destination is the address that a PROXY header said the client called.
	destination *netip.AddrPort
	// pending holds the bytes of an unfinished head, while no task does.
	pending []byte
	task    *task
	// handshake is set while that waits or is under way.
	handshake *handshake
	// fingerprints are nil without TLS. Streams share their connection's.
	fingerprints *hello.Fingerprints
	// lingerUntil and lingerFrom bound the time and the bytes of a closing connection.
	lingerUntil counters.Instant
	lingerFrom  int64

	state connState
	// flushing is set while the kernel may still hold a large reply of a connection in the room.
	flushing    bool
	scheduled   bool
	multiplexed bool
	tlsAtProxy  bool
}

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

func connOf(a *account.Account) *Conn { return a.Conn.(*Conn) }

// Peer returns the address of the other end, or the one its PROXY header gave.
func (c *Conn) Peer() netip.Addr { return c.account.Peer.Addr() }

// Trusted reports whether the peer is a trusted proxy.
func (c *Conn) Trusted() bool { return c.account.Trusted }

// Channel returns what carries a stream, or nil for a connection.
func (c *Conn) Channel() Channel {
	channel, _ := c.stream.Channel.(Channel)
	return channel
}

func (c *Conn) held(awaited Awaited) bool {
	return c.stream.Channel != nil && c.Channel().Held(awaited)
}

// Rules returns the listener's current rules, which must not be changed.
func (c *Conn) Rules() *Rules { return &c.listener.rules.Load().Rules }

// Now returns the time at which the loop last woke.
func (c *Conn) Now() counters.Instant { return c.loop.now }

// Loop returns the index of the connection's loop, for state that needs no lock.
func (c *Conn) Loop() int { return c.loop.index }

// Draining reports whether the edge is shutting down.
func (c *Conn) Draining() bool { return c.loop.draining }

// Scratch returns a buffer that the whole loop shares. Its content lasts until the next Wait, Yield or Offload.
func (c *Conn) Scratch() []byte { return c.loop.scratch }

// Wake ends the connection's current Wait. Any goroutine may call it at any time.
func (c *Conn) Wake() { c.loop.inbox.post(message{wake: c}) }

// Buffered returns the bytes that have been received and not yet read. They stay in place until
// Serve returns.
func (c *Conn) Buffered() []byte { return c.task.input[c.task.offset:] }

// Discard skips n buffered bytes.
func (c *Conn) Discard(n int) { c.task.offset += n }

// Read returns buffered bytes first, and otherwise acts like [Socket.Read].
func (c *Conn) Read(p []byte) (int, error) {
	n := copy(p, c.Buffered())
	c.task.readFromBuffer = n > 0
	if n == 0 {
		return c.stream.Read(p)
	}
	c.Discard(n)
	return n, nil
}

// Unread puts back the end of what the last Read returned.
func (c *Conn) Unread(tail []byte) {
	if t := c.task; t.readFromBuffer {
		t.offset -= len(tail)
	} else {
		t.input = append(t.input, tail...)
	}
}

func (c *Conn) bytesMoved() int64 { return c.stream.Received + c.stream.Sent }

func (c *Conn) localAddr() netip.AddrPort {
	if c.destination != nil {
		return *c.destination
	}
	return sys.LocalAddr(int(c.stream.FD))
}

// QueueLittle has the kernel hold few unsent bytes for the client from now on. Left alone it takes megabytes for each
// slow reader, until all of TCP is short of memory. Bytes in flight do not count, so a fast line stays full.
func (c *Conn) QueueLittle() {
	const unsent = 256 << 10
	if c.stream.Channel != nil && !c.Broken() {
		c = c.task.carrier
	}
	if c.stream.Open && c.stream.Channel == nil {
		size := min(cmp.Or(c.loop.edge.socketQueue, unsent), unsent)
		_ = unix.SetsockoptInt(int(c.stream.FD), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, size) // it only saves memory
	}
}
