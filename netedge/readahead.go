package netedge

import (
	"bytes"

	"golang.org/x/sys/unix"
)

const (
	// eventsAtOnce is how many events share their reads and their sends. More would keep the first waiting longer.
	eventsAtOnce = 64
	// aheadSize is off a power of two, so that the buffers do not compete for one set of the CPU's cache.
	aheadSize = 4<<10 + 64
	// aheadPause is the number of events for which a socket with larger messages is left to read for itself.
	aheadPause = 32
)

// readAhead is the first read of each socket with news, all in one system call.
type readAhead struct {
	buffers [eventsAtOnce][aheadSize]byte
	sockets []*Socket
}

func (l *loop) readAhead(events []unix.EpollEvent) {
	if !l.batch.HasRing() || len(events) < 2 {
		return
	}
	a := &l.ahead
	for i := range events {
		switch s := l.socketOf(&events[i]); {
		case s == nil || events[i].Events&unix.EPOLLIN == 0 || s.readToEnd || s.ahead != nil || s.owner == nil || s.owner.state == closing:
		case !s.wireReadable():
			// Drained since its event. Whatever has come since must stay in the kernel, or its own event is withdrawn.
		case s.aheadPaused > 0:
			s.aheadPaused--
		default:
			l.batch.Recv(s.fd, a.buffers[len(a.sockets)][:])
			a.sockets = append(a.sockets, s)
		}
	}
	l.batch.Run()
	for i, s := range a.sockets {
		switch n, errno := l.batch.Result(i); {
		case n > 0:
			if s.ahead, s.moreBehind = a.buffers[i][:n], n == aheadSize; s.moreBehind {
				s.aheadPaused = aheadPause
			}
		case errno != 0 && errno != unix.EAGAIN:
			s.fail()
		}
	}
}

// keepUntaken frees the buffers for the next events.
func (a *readAhead) keepUntaken() {
	for _, s := range a.sockets {
		s.ahead = bytes.Clone(s.ahead)
	}
	clear(a.sockets)
	a.sockets = a.sockets[:0]
}

func (s *Socket) wireReadable() bool {
	if s.tls != nil {
		return s.tls.wireReadable
	}
	return s.readable
}

func (s *Socket) takeAhead(p []byte) int {
	n := copy(p, s.ahead)
	if s.ahead = s.ahead[n:]; len(s.ahead) == 0 {
		s.ahead, s.readable = nil, s.moreBehind
	}
	s.received += int64(n)
	return n
}
