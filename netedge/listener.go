package netedge

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/sys"
)

// Listener is a TCP port of an [Edge].
type Listener struct {
	edge  *Edge
	fds   []int
	addr  netip.AddrPort
	tls   *tls.Config
	rules atomic.Pointer[activeRules]
}

// Listen serves host:port. With no host it serves both IP families, with a name all its addresses.
func (e *Edge) Listen(address string, rules Rules) (*Listener, error) {
	fds, err := bindAll(address)
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", address, err)
	}
	return e.serve(fds, rules)
}

// Adopt serves the sockets that another process got from [Listener.Files]. The caller keeps the files.
func (e *Edge) Adopt(files []*os.File, rules Rules) (*Listener, error) {
	var fds []int
	for _, file := range files {
		fd, err := duplicate(file)
		if err != nil {
			closeAll(fds)
			return nil, fmt.Errorf("adopting the listener %s: %w", file.Name(), err)
		}
		fds = append(fds, fd)
	}
	if len(fds) == 0 {
		return nil, errors.New("adopting a listener: no sockets")
	}
	return e.serve(fds, rules)
}

// duplicate avoids File.Fd, which may make the socket blocking for every process that shares it.
func duplicate(file *os.File) (fd int, err error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return -1, err
	}
	controlErr := raw.Control(func(original uintptr) {
		if err = unix.SetNonblock(int(original), true); err == nil {
			fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
		}
	})
	return fd, errors.Join(controlErr, err)
}

// Files returns copies of the open listener's sockets, for a process that takes over. The caller closes them.
func (ln *Listener) Files() ([]*os.File, error) {
	var files []*os.File
	for _, fd := range ln.fds {
		copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			for _, file := range files {
				file.Close()
			}
			return nil, fmt.Errorf("copying the listener %s: %w", ln.addr, err)
		}
		files = append(files, os.NewFile(uintptr(copied), ln.addr.String()))
	}
	return files, nil
}

func (e *Edge) serve(fds []int, rules Rules) (_ *Listener, err error) {
	listener := &Listener{edge: e, fds: fds, addr: sys.LocalAddr(fds[0])}
	for _, fd := range fds {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, e.socketQueue) // connections inherit it; it only saves memory
	}
	listener.tls = listener.serverTLS()
	listener.SetRules(rules)
	e.mu.Lock()
	e.listeners = append(e.listeners, listener)
	e.mu.Unlock()
	e.onEachLoop(func(l *loop) { err = errors.Join(err, l.addGates(listener)) })
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("listening on %s: %w", listener.addr, err)
	}
	return listener, nil
}

// Addr returns the address that was bound.
func (ln *Listener) Addr() netip.AddrPort { return ln.addr }

// SetRules replaces the rules, for open connections too.
func (ln *Listener) SetRules(rules Rules) { ln.rules.Store(rules.activate(ln.edge.table)) }

// Close stops accepting. Open connections go on.
func (ln *Listener) Close() {
	e := ln.edge
	e.mu.Lock()
	wasOpen := slices.Contains(e.listeners, ln)
	e.listeners = slices.DeleteFunc(slices.Clone(e.listeners), func(other *Listener) bool { return other == ln })
	e.mu.Unlock()
	if wasOpen {
		e.onEachLoop(func(l *loop) { l.removeGates(ln) })
		closeAll(ln.fds)
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		sys.Close(fd)
	}
}

func bindAll(address string) ([]int, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.LookupPort("tcp", service)
	if err != nil {
		return nil, err
	}
	addrs := []netip.Addr{netip.IPv6Unspecified(), netip.IPv4Unspecified()}
	if host != "" {
		if addrs, err = net.DefaultResolver.LookupNetIP(context.Background(), "ip", host); err != nil {
			return nil, err
		}
		slices.SortFunc(addrs, netip.Addr.Compare)
		addrs = slices.Compact(addrs)
	}
	var fds []int
	for _, addr := range addrs {
		var fd int
		fd, err = bind(netip.AddrPortFrom(addr, uint16(port)), host == "")
		switch {
		case errors.Is(err, unix.EAFNOSUPPORT), errors.Is(err, unix.EADDRNOTAVAIL):
			continue // this host lacks the family
		case err != nil:
			closeAll(fds)
			return nil, err
		case host == "":
			return []int{fd}, nil
		}
		fds, port = append(fds, fd), int(sys.LocalAddr(fd).Port())
	}
	if len(fds) == 0 {
		return nil, err
	}
	return fds, nil
}

func bind(addr netip.AddrPort, bothFamilies bool) (int, error) {
	name, family := sys.Sockaddr(addr)
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	// Accepted sockets inherit TCP_NODELAY, which saves a call for each.
	err = errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
	if err == nil && family == unix.AF_INET6 {
		only := 1
		if bothFamilies {
			only = 0
		}
		err = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, only)
	}
	if err == nil {
		err = unix.Bind(fd, name)
	}
	if err == nil {
		err = unix.Listen(fd, math.MaxInt32) // the kernel lowers it to net.core.somaxconn
	}
	if err != nil {
		sys.Close(fd)
		return -1, err
	}
	return fd, nil
}
