package netedge

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/socket"
	"seawall/netedge/internal/sys"
)

// Listener is a TCP port of an [Edge].
type Listener struct {
	edge  *Edge
	fds   []int
	addr  netip.AddrPort
	rules atomic.Pointer[activeRules]
}

// Listen serves host:port. With no host it serves both IP families, with a name all its addresses.
func (e *Edge) Listen(address string, rules Rules) (*Listener, error) {
	fds, err := socket.Listen(address)
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", address, err)
	}
	return e.serve(fds, rules)
}

// Adopt serves the sockets that another process got from [Listener.Files]. The caller keeps the files.
func (e *Edge) Adopt(files []*os.File, rules Rules) (*Listener, error) {
	var fds []int
	for _, file := range files {
		fd, err := socket.Duplicate(file)
		if err != nil {
			socket.CloseAll(fds)
			return nil, fmt.Errorf("adopting the listener %s: %w", file.Name(), err)
		}
		fds = append(fds, fd)
	}
	if len(fds) == 0 {
		return nil, errors.New("adopting a listener: no sockets")
	}
	return e.serve(fds, rules)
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
		// Accepted sockets inherit both, which saves calls for each. They work without, too.
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, e.socketQueue)
	}
	listener.SetRules(rules)
	e.mu.Lock()
	e.listeners = append(e.listeners, listener)
	e.mu.Unlock()
	e.onEachLoop(func(l *loop) { err = errors.Join(err, l.addListener(listener)) })
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("listening on %s: %w", listener.addr, err)
	}
	return listener, nil
}

// Addr returns the address that was bound.
func (ln *Listener) Addr() netip.AddrPort { return ln.addr }

// SetRules replaces the rules, for open connections too.
func (ln *Listener) SetRules(rules Rules) { ln.rules.Store(rules.activate(ln.edge)) }

// Close stops accepting. Open connections go on.
func (ln *Listener) Close() {
	e := ln.edge
	e.mu.Lock()
	wasOpen := slices.Contains(e.listeners, ln)
	e.listeners = slices.DeleteFunc(slices.Clone(e.listeners), func(other *Listener) bool { return other == ln })
	e.mu.Unlock()
	if wasOpen {
		e.onEachLoop(func(l *loop) { l.removeListener(ln) })
		socket.CloseAll(ln.fds)
	}
}

// Port is a listener as a packet filter sees it.
type Port struct {
	// Addrs are where it is reached. An unspecified address stands for all of its own family.
	Addrs []netip.AddrPort
	Rules Rules
}

// Ports returns the open listeners, with the rules in force.
func (e *Edge) Ports() []Port {
	// A listener leaves the list before its sockets are closed, so the lock keeps their numbers valid.
	e.mu.Lock()
	defer e.mu.Unlock()
	var ports []Port
	for _, ln := range e.listeners {
		port := Port{Rules: ln.rules.Load().Rules}
		for _, fd := range ln.fds {
			addr := sys.LocalAddr(fd)
			port.Addrs = append(port.Addrs, addr)
			if addr.Addr() != netip.IPv6Unspecified() {
				continue
			}
			if only, err := unix.GetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY); err == nil && only == 0 {
				port.Addrs = append(port.Addrs, netip.AddrPortFrom(netip.IPv4Unspecified(), addr.Port()))
			}
		}
		ports = append(ports, port)
	}
	return ports
}
