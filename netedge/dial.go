package netedge

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"seawall/counters"
	"seawall/netedge/internal/account"
	"seawall/netedge/internal/proxyproto"
	"seawall/netedge/internal/resolve"
	"seawall/netedge/internal/sys"
)

// ErrNoDescriptors means that this process, not the upstream, is at its limit.
var ErrNoDescriptors = errors.New("out of file descriptors")

var errNoHTTP2 = errors.New("the server does not offer HTTP/2 in its TLS handshake")

const (
	// failoverTimeout bounds a connect while there is another address to try.
	failoverTimeout = 3 * time.Second
	// unixRetry is the pause after a Unix socket's backlog was full, for which there is no event.
	unixRetry = 5 * time.Millisecond
)

// Connect returns a socket to the upstream: a pooled one that has been idle for less than maxIdle,
// or a new one. The connection holds one such socket at a time, until its Close, Reset or Release.
func (c *Conn) Connect(u *Upstream, maxIdle time.Duration, deadline counters.Instant) (s *Socket, reused bool, err error) {
	first := u.choose(c.Now())
	address := u.servers[first].nextAddress(c.Now())
	if pooled := u.servers[first].takeIdle(c.loop, address, maxIdle); pooled != nil {
		c.adopt(pooled)
		return pooled, true, nil
	}
	for step, target := range u.inTurn(first, c.Now()) {
		s, err = c.connect(u, target, address, c.failoverBy(deadline, step < len(u.servers)-1))
		if !isServersFault(err) {
			break
		}
	}
	return s, false, err
}

func (c *Conn) failoverBy(deadline counters.Instant, hasOthers bool) counters.Instant {
	if hasOthers {
		return min(deadline, c.Now().Add(failoverTimeout))
	}
	return deadline
}

func isServersFault(err error) bool {
	return err != nil && !errors.Is(err, net.ErrClosed) && !errors.Is(err, ErrNoDescriptors)
}

// connect makes a new connection, and marks the server down if it is to blame for a failure.
func (c *Conn) connect(u *Upstream, target *server, address resolve.Choice, deadline counters.Instant) (_ *Socket, err error) {
	defer func() {
		if isServersFault(err) {
			target.markDown(c.Now(), err)
		}
	}()
	s, err := c.dialServer(target, address, deadline)
	if err != nil {
		return nil, err
	}
	if err := c.greet(s, u, deadline); err != nil {
		if isServersFault(err) {
			s.origin.dialled.Failed(c.Now())
		}
		s.Reset()
		return nil, err
	}
	return s, nil
}

// greet sends what comes before the client's bytes: a PROXY header, then a TLS handshake.
func (c *Conn) greet(s *Socket, u *Upstream, deadline counters.Instant) error {
	if u.sendProxyProtocol != 0 {
		s.origin.single = true
		header := proxyproto.Header{Source: c.account.Peer, Destination: c.localAddr()}
		if err := s.stream.SendAll(header.Append(nil, u.sendProxyProtocol)); err != nil {
			return err
		}
	}
	config := s.origin.server.tls
	if config == nil {
		return nil
	}
	protocol, err := s.stream.Dial(config, &c.loop.tls, func() error { return c.Wait(0, deadline) })
	if err == nil && u.http2 && protocol != "h2" {
		return errNoHTTP2
	}
	return err
}

// dialServer begins with the given address, if that is still one of the server's.
func (c *Conn) dialServer(target *server, address resolve.Choice, deadline counters.Instant) (*Socket, error) {
	for target.network == "unix" {
		s, err := c.dial(target, &unix.SockaddrUnix{Name: target.target}, unix.AF_UNIX, deadline)
		if !errors.Is(err, unix.EAGAIN) {
			return s, err
		}
		if err := c.Wait(0, min(deadline, c.Now().Add(unixRetry))); err != nil {
			return nil, err
		}
	}
	target.renew(c.Now())
	for until := target.name.WaitUntil(c, c.Now()); c.Wait(0, until) == nil; {
		until = target.name.WaitUntil(nil, c.Now())
	}
	if known := target.name.Result(); known != address.Result {
		address = known.Next(c.Now())
	}
	err := address.Err
	for step, choice := range address.ThenOthers() {
		name, family := sys.Sockaddr(choice.Addrs[choice.Index])
		var s *Socket
		s, err = c.dial(target, name, family, c.failoverBy(deadline, step < len(choice.Addrs)-1))
		if err == nil {
			choice.Connected()
			s.origin.dialled = choice
			return s, nil
		}
		if !isServersFault(err) {
			break
		}
		choice.Failed(c.Now())
	}
	return nil, err
}

func (c *Conn) dial(target *server, name unix.Sockaddr, family int, deadline counters.Instant) (*Socket, error) {
	l := c.loop
	fd, err := c.newSocket(family)
	if err != nil {
		return nil, err
	}
	if family != unix.AF_UNIX {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // slower without it, but correct
	}
	if isLoopback(name) {
		// There is no link to share. BBR, where it is the default, would still pace and measure every packet.
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	}
	if size := l.edge.socketQueue; size > 0 {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, size) // it only saves memory
	}
	o := &origin{server: target}
	s := &o.socket
	s.loop, s.origin = l, o
	l.poller.Adopt(&s.stream.Socket, fd)
	c.adopt(s)
	if err := c.awaitConnect(s, name, deadline); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (c *Conn) awaitConnect(s *Socket, name unix.Sockaddr, deadline counters.Instant) error {
	fd := int(s.stream.FD)
	if err := unix.Connect(fd, name); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	if err := c.loop.watch(s, true); err != nil {
		return err
	}
	for !s.stream.Writable {
		err := c.Wait(0, deadline)
		if c.Broken() {
			return net.ErrClosed
		}
		if err != nil {
			return err
		}
	}
	if !s.Broken() {
		return nil
	}
	if code, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR); err == nil && code != 0 {
		return unix.Errno(code)
	}
	return unix.ECONNRESET
}

func (c *Conn) newSocket(family int) (int, error) {
	if !c.stream.Open {
		return -1, net.ErrClosed
	}
	c.loop.victims.Remove(&c.account)
	for attempt := 0; ; attempt++ {
		fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		if !errors.Is(err, unix.EMFILE) && !errors.Is(err, unix.ENFILE) {
			return fd, err
		}
		// Another loop may take the freed descriptor first.
		if attempt == account.Candidates || !c.loop.freeDescriptor() {
			return -1, ErrNoDescriptors
		}
	}
}

func isLoopback(name unix.Sockaddr) bool {
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrFrom4(name.Addr).IsLoopback()
	case *unix.SockaddrInet6:
		return netip.AddrFrom16(name.Addr).IsLoopback()
	}
	return false
}
