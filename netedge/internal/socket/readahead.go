package socket

import (
	"bytes"

	"golang.org/x/sys/unix"
)

const (
	// EventsAtOnce is how many events share their reads and their sends. More would keep the first waiting longer.
	EventsAtOnce = 64
	// AheadSize is off a power of two, so that the buffers do not compete for one set of the CPU's cache.
	AheadSize = 4<<10 + 64
	// aheadPause is the number of events for which a socket with larger messages is left to read for itself.
	aheadPause = 32
)

// readAhead is the first read of each socket with an event, all in one system call.
type readAhead struct {
	buffers [EventsAtOnce][AheadSize]byte
	sockets []*Socket
}

// WantAhead adds the socket to the next ReadAhead, if that is worth it.
func (s *Socket) WantAhead() {
	switch p := s.poller; {
	case !p.batch.HasRing() || s.readToEnd || s.ahead != nil:
	case !s.Readable:
		// It was drained after its event. Later bytes must stay in the kernel, or epoll withdraws their event.
	case s.aheadPaused > 0:
		s.aheadPaused--
	default:
		p.batch.Recv(s.FD, p.ahead.buffers[len(p.ahead.sockets)][:])
		p.ahead.sockets = append(p.ahead.sockets, s)
	}
}

func (p *Poller) ReadAhead() {
	p.batch.Run()
	for i, s := range p.ahead.sockets {
		n, errno := p.batch.Result(i)
		if n > 0 {
			s.ahead, s.moreBehind = p.ahead.buffers[i][:n], n == AheadSize
		}
		if n == AheadSize {
			s.aheadPaused = aheadPause
		}
		if errno != 0 && errno != unix.EAGAIN {
			s.fail()
		}
	}
}

// KeepUnread copies out what the owners have not read, which frees the buffers for the next events.
func (p *Poller) KeepUnread() {
	for _, s := range p.ahead.sockets {
		s.ahead = bytes.Clone(s.ahead)
	}
	clear(p.ahead.sockets)
	p.ahead.sockets = p.ahead.sockets[:0]
}

func (s *Socket) takeAhead(p []byte) int {
	n := copy(p, s.ahead)
	s.ahead = s.ahead[n:]
	s.Received += int64(n)
	if len(s.ahead) == 0 {
		s.ahead, s.Readable = nil, s.moreBehind
	}
	return n
}
