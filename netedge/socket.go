package netedge

import (
	"errors"
	"io"
	"math"
	"net"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/sys"
)

// ErrAgain means that a socket has nothing to read yet.
var ErrAgain = errors.New("no bytes to read yet")

const (
	// readEvents leaves EPOLLOUT out, since most sockets never fill up and it would wake each once.
	readEvents   = unix.EPOLLIN | unix.EPOLLPRI | unix.EPOLLRDHUP | unix.EPOLLET
	failedEvents = unix.EPOLLHUP | unix.EPOLLERR
)

// Socket is a non-blocking stream socket of one loop. It tracks its readiness from edge-triggered
// events, so a call that would find nothing to do is never made.
type Socket struct {
	loop *loop
	// owner is the client connection that this socket serves; nil in the idle pool.
	owner *Conn
	// server is where an upstream socket leads, and dialled what its name stood for at the time.
	server  *server
	dialled *resolution
	tls     *tlsLayer
	// channel takes the place of the descriptor in a stream.
	channel Channel
	// ahead has been read from the kernel and not yet by the owner. unsent is what the kernel did not take of a posting.
	ahead, unsent []byte
	timer         timer
	link          link
	sent          int64
	received      int64
	fd            int32
	generation    uint32

	open, readable, writable bool
	watchesWrites            bool
	// single marks an upstream socket that must not serve a second client.
	single bool
	// readToEnd is set when a short read may leave something behind: the end, or urgent data.
	readToEnd  bool
	peerClosed bool
	broken     bool
	// posted is set while the outbox holds bytes of this socket, and moreBehind if the kernel may hold more than is ahead.
	posted, moreBehind bool
	shutWhenSent       bool
	aheadPaused        uint8
}

// watch starts the socket on a descriptor. On failure the caller still owns the descriptor.
func (l *loop) watch(s *Socket, fd int, connecting bool) error {
	if l.generation++; l.generation == math.MaxUint32 {
		l.generation = firstGeneration
	}
	events := uint32(readEvents)
	if connecting {
		events |= unix.EPOLLOUT
	}
	if err := l.control(unix.EPOLL_CTL_ADD, fd, events, l.generation); err != nil {
		return err
	}
	*s = Socket{loop: l, fd: int32(fd), generation: l.generation, open: true, writable: !connecting, watchesWrites: connecting}
	if missing := fd + 1 - len(l.sockets); missing > 0 {
		l.sockets = append(l.sockets, make([]*Socket, missing)...)
	}
	l.sockets[fd] = s
	return nil
}

func (s *Socket) note(events uint32) {
	if events&(unix.EPOLLIN|unix.EPOLLRDHUP|failedEvents) != 0 {
		if s.readable, s.moreBehind = true, true; s.tls != nil {
			s.tls.wireReadable = true
		}
	}
	if events&(unix.EPOLLOUT|failedEvents) != 0 {
		if s.writable = true; s.unsent != nil {
			s.sendUnsent()
		}
		if s.tls != nil {
			_ = s.tls.flush() // a failure marks the socket broken
		}
	}
	if events&(unix.EPOLLPRI|unix.EPOLLRDHUP|failedEvents) != 0 {
		s.readToEnd, s.moreBehind = true, true
		s.peerClosed = s.peerClosed || events&(unix.EPOLLRDHUP|failedEvents) != 0
		s.broken = s.broken || events&unix.EPOLLERR != 0
	}
}

// fail notes a failure that a batched call has met. The kernel tells of it only once.
func (s *Socket) fail() { s.broken, s.peerClosed, s.readToEnd, s.moreBehind = true, true, true, true }

// Read returns some bytes, or [ErrAgain], io.EOF or the socket's failure.
func (s *Socket) Read(p []byte) (int, error) {
	switch {
	case !s.readable:
		return 0, s.notReady()
	case s.tls != nil:
		return s.tls.readPlain(p)
	case s.channel != nil:
		return s.readChannel(p)
	}
	return s.readWire(p)
}

func (s *Socket) readWire(p []byte) (int, error) {
	if !s.readable {
		return 0, s.notReady()
	}
	if s.ahead != nil {
		return s.takeAhead(p), nil
	}
	n, errno := sys.Recv(int(s.fd), p)
	if errno == 0 && n < len(p) && !s.readToEnd {
		s.readable = false
	}
	return s.took(n, errno)
}

func (s *Socket) notReady() error {
	if !s.open {
		return net.ErrClosed
	}
	return ErrAgain
}

// took accounts for a call that received bytes.
func (s *Socket) took(n int, errno unix.Errno) (int, error) {
	switch {
	case errno == unix.EAGAIN:
		s.readable = false
		return 0, ErrAgain
	case errno != 0:
		s.broken = true
		return 0, errno
	case n == 0:
		s.readable, s.readToEnd, s.peerClosed = true, true, true
		return 0, io.EOF
	}
	s.received += int64(n)
	return n, nil
}

// Send writes some of p, which may be nothing. While the socket stays Writable, it will take more.
func (s *Socket) Send(p []byte) (int, error) {
	if s.tls != nil || s.channel != nil {
		return s.SendParts([3][]byte{p})
	}
	return s.sendWire(p)
}

func (s *Socket) sendWire(p []byte) (int, error) {
	if s.writable && s.post(&[3][]byte{p}, len(p)) {
		return len(p), nil
	}
	if !s.writable {
		return 0, s.notWritable()
	}
	n, errno := sys.Send(int(s.fd), p)
	return s.gave(n, len(p), errno)
}

// SendParts is Send for three slices in a row.
func (s *Socket) SendParts(parts [3][]byte) (int, error) {
	size := len(parts[0]) + len(parts[1]) + len(parts[2])
	switch {
	case !s.writable:
		return 0, s.notWritable()
	case s.tls != nil:
		return s.tls.sendPlain(parts)
	case s.channel != nil:
		return s.sendChannel(parts, size)
	case s.post(&parts, size):
		return size, nil
	case !s.writable:
		return 0, nil
	}
	n, errno := sys.SendParts(int(s.fd), parts)
	return s.gave(n, size, errno)
}

func (s *Socket) notWritable() error {
	if !s.open {
		return net.ErrClosed
	}
	return nil
}

// gave accounts for a call that sent n bytes, and is full if it sent fewer than wanted.
func (s *Socket) gave(n, wanted int, errno unix.Errno) (int, error) {
	if errno != 0 && errno != unix.EAGAIN {
		s.broken = true
		return 0, errno
	}
	n = max(n, 0)
	s.sent += int64(n)
	if n == wanted || s.broken {
		return n, nil
	}
	s.writable = false
	if s.watchesWrites {
		return n, nil
	}
	s.watchesWrites = true
	return n, s.loop.control(unix.EPOLL_CTL_MOD, int(s.fd), readEvents|unix.EPOLLOUT, s.generation)
}

// Writable reports whether a Send is worth trying.
func (s *Socket) Writable() bool { return s.writable || !s.open }

// PeerClosed reports whether the peer has closed its sending half, or more.
func (s *Socket) PeerClosed() bool { return s.peerClosed }

// Broken reports whether the connection has been reset or has failed.
func (s *Socket) Broken() bool { return s.broken }

// unsentSize counts the bytes that Send has taken and the kernel has not, the outbox aside.
func (s *Socket) unsentSize() int {
	if s.tls != nil {
		return len(s.unsent) + len(s.tls.unsent)
	}
	return len(s.unsent)
}

func (s *Socket) holdsUnsent() bool { return s.unsentSize() > 0 }

func (s *Socket) closeWrite() {
	if s.tls != nil {
		s.tls.closeWrite()
	} else {
		s.shutWire()
	}
}

func (s *Socket) shutWire() {
	s.settle()
	if s.shutWhenSent = true; s.open && s.unsent == nil {
		_ = unix.Shutdown(int(s.fd), unix.SHUT_WR) // a failure shows in the next read
	}
}

// Close ends an upstream socket in good order. Closing twice is harmless.
func (s *Socket) Close() {
	if s.forget() {
		sys.Close(int(s.fd))
	}
}

// Reset ends an upstream socket with an RST, which its peer cannot take for the end of a message.
func (s *Socket) Reset() {
	if s.forget() {
		sys.Reset(int(s.fd))
	}
}

// forget takes the socket off its loop. Closing then removes it from the epoll set; should a forked
// child hold the descriptor for a moment, its events carry a dead generation.
func (s *Socket) forget() bool {
	if !s.open {
		return false
	}
	s.settle()
	s.open, s.readable, s.writable, s.ahead, s.unsent = false, false, false, nil, nil
	s.loop.sockets[s.fd] = nil
	s.loop.timers.cancel(s)
	s.unlink()
	s.leaveOwner()
	return true
}
