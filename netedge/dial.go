package netedge

import (
	"errors"
	"net"
	"slices"
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"seawall/counters"
	"seawall/netedge/internal/sys"
)

// ErrNoDescriptors means that this process, not the upstream, is at its limit.
var ErrNoDescriptors = errors.New("out of file descriptors")

// unixRetry is the pause after a Unix socket's backlog was full, for which there is no event.
const unixRetry = 5 * time.Millisecond

func (c *Conn) dialServer(target *server, deadline counters.Instant) (*Socket, error) {
	if path, ok := target.unixPath(); ok {
		for {
			s, err := c.dial(target, &unix.SockaddrUnix{Name: path}, unix.AF_UNIX, deadline)
			if !errors.Is(err, unix.EAGAIN) {
				return s, err
			}
			if err = c.Wait(0, min(deadline, c.Now().Add(unixRetry))); err != nil {
				return nil, err
			}
		}
	}
	known := target.addresses(c)
	err, first := known.err, int(target.preferred.Load())
	for step := range known.addrs {
		index, until := (first+step)%len(known.addrs), deadline
		if step < len(known.addrs)-1 {
			until = min(deadline, c.Now().Add(failoverTimeout))
		}
		name, family := sys.Sockaddr(known.addrs[index])
		var s *Socket
		if s, err = c.dial(target, name, family, until); err == nil {
			target.preferred.Store(int32(index))
			s.dialled = known
			return s, nil
		}
	}
	return nil, err
}

func (c *Conn) dial(target *server, name unix.Sockaddr, family int, deadline counters.Instant) (*Socket, error) {
	if !c.open {
		return nil, net.ErrClosed
	}
	fd, err := c.newSocket(family)
	if err != nil {
		return nil, err
	}
	if family != unix.AF_UNIX {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // slower without it, but correct
	}
	if size := c.home.edge.socketQueue; size > 0 {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, size) // it only saves memory
	}
	s := &Socket{}
	if err = unix.Connect(fd, name); err == nil || errors.Is(err, unix.EINPROGRESS) {
		err = c.home.watch(s, fd, true)
	}
	if err != nil {
		sys.Close(fd)
		return nil, err
	}
	s.server = target
	if pool := &target.idle[c.home.index]; !pool.dialled {
		pool.dialled, c.home.dialled = true, append(slices.DeleteFunc(c.home.dialled, isGone), weak.Make(target))
	}
	c.adopt(s)
	for err == nil && !s.writable {
		if err = c.Wait(0, deadline); c.broken {
			err = net.ErrClosed
		}
	}
	if err == nil && s.broken {
		err = connectError(fd)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func connectError(fd int) error {
	if code, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR); err == nil && code != 0 {
		return unix.Errno(code)
	}
	return unix.ECONNRESET
}

func (c *Conn) newSocket(family int) (int, error) {
	c.home.victims.remove(c)
	for attempt := 0; ; attempt++ {
		fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		if !errors.Is(err, unix.EMFILE) && !errors.Is(err, unix.ENFILE) {
			return fd, err
		}
		// Another loop may take the freed descriptor first.
		if attempt == candidates || !c.home.freeDescriptor() {
			return -1, ErrNoDescriptors
		}
	}
}
