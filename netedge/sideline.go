package netedge

import (
	"time"

	"golang.org/x/sys/unix"

	"seawall/counters"
	"seawall/netedge/internal/sys"
)

const (
	// sidelineAfter refusals in a row pay for the system calls that move a connection there and back.
	sidelineAfter = 8
	sidelineEvery = time.Millisecond
)

// sideline is a second epoll set, for connections whose requests are being refused. They come after the
// others and are attended to together, so that a flood of them cannot wake the loop for each request.
type sideline struct {
	epoll int
	// nextLook is Never while they are silent. The loop's own set then tells of their first event.
	nextLook counters.Instant
}

func (l *loop) watchSideline(operation int) error {
	l.sideline.nextLook = Never
	return l.control(operation, l.sideline.epoll, unix.EPOLLIN|unix.EPOLLONESHOT, sidelineGeneration)
}

func (l *loop) lookAtSideline(buffer []unix.EpollEvent) {
	n, err := sys.EpollWait(l.sideline.epoll, buffer, 0)
	if n == 0 && err == nil && l.watchSideline(unix.EPOLL_CTL_MOD) == nil {
		return
	}
	if l.busy, l.sideline.nextLook = true, l.now; n < len(buffer) {
		l.sideline.nextLook = l.now.Add(sidelineEvery)
	}
	l.dispatch(buffer[:n])
}

// place follows the start of each request. One that is not refused at once brings its connection back.
func (l *loop) place(c *Conn) {
	if !c.refused || c.state != idle || c.trusted {
		c.refusedInARow = 0
	} else if c.refusedInARow < sidelineAfter {
		c.refusedInARow++
	}
	if sidelined := c.refusedInARow == sidelineAfter; c.open && sidelined != c.sidelined {
		c.move(sidelined)
	}
}

// move loses no event, as the new set reports what the socket is ready for. On a failure the socket stays.
func (s *Socket) move(sidelined bool) {
	from := s.epoll()
	if s.sidelined = sidelined; s.control(unix.EPOLL_CTL_ADD) != nil {
		s.sidelined = !sidelined
		return
	}
	_ = unix.EpollCtl(from, unix.EPOLL_CTL_DEL, int(s.fd), nil) // fails only for a socket that is not in the set
}

func (s *Socket) epoll() int {
	if s.sidelined {
		return s.loop.sideline.epoll
	}
	return s.loop.epoll
}
