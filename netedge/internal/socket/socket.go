package socket

import (
	"errors"
	"io"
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

// Socket tracks its readiness from edge-triggered events, so it makes no call that would find nothing to do.
type Socket struct {
	poller *Poller
	// ahead has been read from the kernel, but not by the owner. unsent has been taken from the owner, but not by the kernel.
	ahead, unsent  []byte
	Sent, Received int64
	FD             int32
	Generation     uint32

	Open, Readable, Writable bool
	PeerClosed, Broken       bool
	watchesWrites            bool
	readToEnd                bool // a short read may leave something behind: the end, or urgent data
	posted                   bool // the outbox holds bytes of this socket
	moreBehind               bool // the kernel may hold more than is ahead
	shutWhenSent             bool
	aheadPaused              uint8
}

// Adopt makes s the owner of the descriptor.
func (p *Poller) Adopt(s *Socket, fd int) { *s = Socket{poller: p, FD: int32(fd), Open: true} }

// Watch starts the socket's events. One that is connecting becomes Writable when that ends.
func (s *Socket) Watch(connecting bool) error {
	p := s.poller
	p.generation = max(p.generation+1, FirstGeneration)
	s.Generation, s.Writable, s.watchesWrites = p.generation, !connecting, connecting
	events := uint32(readEvents)
	if connecting {
		events |= unix.EPOLLOUT
	}
	return p.Control(unix.EPOLL_CTL_ADD, int(s.FD), events, s.Generation)
}

// Note takes in the socket's events.
func (s *Socket) Note(events uint32) {
	if events&(unix.EPOLLIN|unix.EPOLLRDHUP|failedEvents) != 0 {
		s.Readable, s.moreBehind = true, true
	}
	if events&(unix.EPOLLOUT|failedEvents) != 0 {
		s.Writable = true
		s.sendUnsent()
	}
	if events&(unix.EPOLLPRI|unix.EPOLLRDHUP|failedEvents) != 0 {
		s.readToEnd, s.moreBehind = true, true
		s.PeerClosed = s.PeerClosed || events&(unix.EPOLLRDHUP|failedEvents) != 0
		s.Broken = s.Broken || events&unix.EPOLLERR != 0
	}
}

// fail notes a failure that a batched call has met. The kernel reports it only once.
func (s *Socket) fail() { s.Broken, s.PeerClosed, s.readToEnd, s.moreBehind = true, true, true, true }

// UnlessClosed returns err while the socket is open, and then net.ErrClosed.
func (s *Socket) UnlessClosed(err error) error {
	if !s.Open {
		return net.ErrClosed
	}
	return err
}

func (s *Socket) Read(p []byte) (int, error) {
	if !s.Readable {
		return 0, s.UnlessClosed(ErrAgain)
	}
	if s.ahead != nil {
		return s.takeAhead(p), nil
	}
	n, errno := sys.Recv(int(s.FD), p)
	if errno == 0 && n < len(p) && !s.readToEnd {
		s.Readable = false
	}
	return s.noteReceived(n, errno)
}

// Discard is Read without the copy.
func (s *Socket) Discard(limit int) (int, error) {
	s.ahead = nil
	return s.noteReceived(sys.Discard(int(s.FD), limit))
}

func (s *Socket) noteReceived(n int, errno unix.Errno) (int, error) {
	switch {
	case errno == unix.EAGAIN:
		s.Readable = false
		return 0, ErrAgain
	case errno != 0:
		s.Broken = true
		return 0, errno
	case n == 0:
		s.Readable, s.readToEnd, s.PeerClosed = true, true, true
		return 0, io.EOF
	}
	s.Received += int64(n)
	return n, nil
}

// Send writes some of the parts, which may be nothing.
func (s *Socket) Send(parts *[3][]byte) (int, error) {
	size := len(parts[0]) + len(parts[1]) + len(parts[2])
	if s.Writable && s.post(parts, size) {
		return size, nil
	}
	if !s.Writable {
		return 0, s.UnlessClosed(nil)
	}
	n, errno := sys.SendParts(int(s.FD), parts)
	return s.noteSent(n, size, errno)
}

// SendAll keeps what the kernel does not take, and sends it as room comes.
func (s *Socket) SendAll(p []byte) error {
	n, err := s.Send(&[3][]byte{p})
	if err == nil {
		s.unsent = append(s.unsent, p[n:]...)
	}
	return err
}

// Unsent counts the bytes that wait for room in the kernel.
func (s *Socket) Unsent() int { return len(s.unsent) }

func (s *Socket) sendUnsent() {
	if s.unsent == nil {
		return
	}
	n, errno := sys.Send(int(s.FD), s.unsent)
	n, err := s.noteSent(n, len(s.unsent), errno)
	s.unsent = s.unsent[n:]
	if len(s.unsent) > 0 && err == nil && !s.Broken {
		return
	}
	s.unsent = nil
	if s.shutWhenSent {
		s.shutdown()
	}
}

// noteSent takes the socket for full if it sent fewer bytes than wanted.
func (s *Socket) noteSent(n, wanted int, errno unix.Errno) (int, error) {
	if errno != 0 && errno != unix.EAGAIN {
		s.Broken = true
		return 0, errno
	}
	n = max(n, 0)
	s.Sent += int64(n)
	if n == wanted || s.Broken {
		return n, nil
	}
	s.Writable = false
	if s.watchesWrites {
		return n, nil
	}
	s.watchesWrites = true
	return n, s.poller.Control(unix.EPOLL_CTL_MOD, int(s.FD), readEvents|unix.EPOLLOUT, s.Generation)
}

// CloseWrite closes the sending half once all bytes have reached the kernel. Those in the outbox share a packet with the FIN.
func (s *Socket) CloseWrite() {
	if !s.shutWhenSent {
		s.shutWhenSent = true
		s.Flush()
		s.shutdown()
	}
}

func (s *Socket) shutdown() {
	if s.Open && s.unsent == nil {
		_ = unix.Shutdown(int(s.FD), unix.SHUT_WR) // a failure shows in the next read
	}
}

// Close ends an open socket with sys.Close or sys.Reset, which also takes it out of the epoll set. Should
// a forked child hold the descriptor for a moment, its events carry a dead generation.
func (s *Socket) Close(end func(fd int)) {
	s.Flush()
	s.Open, s.Readable, s.Writable, s.ahead, s.unsent = false, false, false, nil, nil
	if s.FD >= 0 {
		end(int(s.FD))
	}
}
