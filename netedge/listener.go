package netedge

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"seawall/counters"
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
	fds, err := bindAll(address)
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", address, err)
	}
	listener := &Listener{edge: e, fds: fds, addr: sys.LocalAddr(fds[0])}
	listener.SetRules(rules)
	e.mu.Lock()
	e.listeners = append(e.listeners, listener)
	e.mu.Unlock()
	e.onEachLoop(func(l *loop) { err = errors.Join(err, l.addGates(listener)) })
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("listening on %s: %w", address, err)
	}
	return listener, nil
}

// Addr returns the address that was bound.
func (ln *Listener) Addr() netip.AddrPort { return ln.addr }

// SetRules replaces the rules, for open connections too.
func (ln *Listener) SetRules(rules Rules) {
	active := &activeRules{Rules: rules}
	if rules.ConnRate.Count > 0 {
		active.connRate = ln.edge.table.Limit(counters.LimitSpec{
			Name: "conn_rate", Algorithm: counters.TokenBucket, Rate: rules.ConnRate,
			Sync: counters.Local, DryRun: rules.DryRun,
		})
	}
	ln.rules.Store(active)
}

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
