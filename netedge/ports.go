package netedge

import (
	"iter"
	"net/netip"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/sys"
)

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

// Overlaps reports whether any address of the range lies in the set.
func (s *AddrSet) Overlaps(prefix netip.Prefix) bool {
	return s != nil && s.table.OverlapsPrefix(prefix)
}

// Covers reports whether one of the set's ranges holds all of the given one.
func (s *AddrSet) Covers(prefix netip.Prefix) bool { return s != nil && s.table.LookupPrefix(prefix) }

// Ranges yields the set's ranges by their first address, the wider first.
func (s *AddrSet) Ranges() iter.Seq[netip.Prefix] {
	if s == nil {
		return func(func(netip.Prefix) bool) {}
	}
	return s.table.AllSorted()
}
