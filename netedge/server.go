package netedge

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"seawall/counters"
)

const (
	unixPrefix   = "unix:"
	securePrefix = "https://"
	// resolveEvery is how old a name's addresses may get before a request has them looked up again.
	resolveEvery   = 10 * time.Second
	resolveTimeout = 3 * time.Second
	// Addresses that have failed, or are older than doubtfulAfter, may be someone else's by now. A dial
	// waits for new ones, but not for as long as a name server that is down would take.
	doubtfulAfter   = 3 * resolveEvery
	resolvePatience = 500 * time.Millisecond
	// retryDownAfter is how long a server that failed is passed over, if there are others.
	retryDownAfter = 2 * time.Second
)

// server is one address of an upstream: host:port, https://host:port or unix:PATH.
type server struct {
	address string
	log     *slog.Logger
	lookUp  func(address string) ([]netip.AddrPort, error)
	// tls is nil for a server that speaks plain text.
	tls *tls.Config
	// sick is set while the server fails its health checks.
	sick atomic.Bool
	// idle holds the pooled connections of each loop.
	idle []paddedList
	busy atomic.Int32
	// failedAt is when the server last failed a connection; 0 while the server is up.
	failedAt atomic.Int64

	// named is set if the address holds a name, which may come to stand for other addresses.
	named bool
	// resolved is replaced only when the addresses change.
	resolved   atomic.Pointer[resolution]
	resolvedAt atomic.Int64
	// preferred indexes the resolved address that worked last.
	preferred atomic.Int32

	// mu guards the dials that wait for a look-up, and until when they do.
	mu           sync.Mutex
	waiting      []*Conn
	awaitedUntil counters.Instant
}

// paddedList keeps the loops off each other's cache lines.
type paddedList struct {
	socketList
	// dialled is set once the loop lists the server among those it has dialled.
	dialled bool
	_       [39]byte
}

func isGone(s weak.Pointer[server]) bool { return s.Value() == nil }

type resolution struct {
	addrs []netip.AddrPort
	err   error
}

func (s *server) unixPath() (string, bool) { return strings.CutPrefix(s.address, unixPrefix) }

// resolve blocks, so it never runs on a loop. A failure keeps the addresses known before.
func (s *server) resolve() {
	addrs, err := s.lookUp(strings.TrimPrefix(s.address, securePrefix))
	if old := s.resolved.Load(); old == nil || len(old.addrs) == 0 || err == nil && !sameAddrs(old.addrs, addrs) {
		s.resolved.Store(&resolution{addrs, err})
	}
	s.mu.Lock()
	waiting := s.waiting
	s.waiting, s.awaitedUntil = nil, 0
	s.mu.Unlock()
	for _, c := range waiting {
		c.Wake()
	}
}

// sameAddrs ignores the order, which name servers rotate.
func sameAddrs(a, b []netip.AddrPort) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(addr netip.AddrPort) bool { return !slices.Contains(b, addr) })
}

func lookUp(address string) ([]netip.AddrPort, error) {
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip, uint16(port))
	}
	return addrs, err
}

// renew has old addresses looked up again in the background.
func (s *server) renew(now counters.Instant) {
	if !s.named {
		return
	}
	last, failed := s.resolvedAt.Load(), s.failedAt.Load() != 0
	age := now.Sub(counters.Instant(last))
	if due := age > resolveEvery || failed && age > time.Second; !due || !s.resolvedAt.CompareAndSwap(last, int64(now)) {
		return
	}
	if failed || age > doubtfulAfter {
		s.mu.Lock()
		s.awaitedUntil = now.Add(resolvePatience)
		s.mu.Unlock()
	}
	go s.resolve()
}

// addresses returns those to dial for the connection, which may wait a moment for them.
func (s *server) addresses(c *Conn) *resolution {
	s.renew(c.Now())
	for listed := false; s.named; listed = true {
		s.mu.Lock()
		until := s.awaitedUntil
		if !listed && c.Now() < until {
			s.waiting = append(s.waiting, c)
		}
		s.mu.Unlock()
		if c.Wait(0, until) != nil {
			break
		}
	}
	return s.resolved.Load()
}

func (s *server) isDown(now counters.Instant) bool {
	failedAt := s.failedAt.Load()
	return s.sick.Load() || failedAt != 0 && now.Sub(counters.Instant(failedAt)) < retryDownAfter
}

func (s *server) markDown(now counters.Instant, cause error) {
	if s.failedAt.Swap(int64(now)) == 0 {
		s.log.Warn("upstream is down", "server", s.address, "error", cause.Error())
	}
}

func (s *server) markUp() {
	if s.failedAt.Load() != 0 && s.failedAt.Swap(0) != 0 {
		s.log.Info("upstream is up", "server", s.address)
	}
}
