package netedge

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"seawall/counters"
)

const (
	unixPrefix   = "unix:"
	securePrefix = "https://"
	// resolveEvery is how old a name's addresses may get before a dial has them looked up again.
	resolveEvery   = 10 * time.Second
	resolveTimeout = 3 * time.Second
	// retryDownAfter is how long a server that failed is passed over, if there are others.
	retryDownAfter = 2 * time.Second
)

// server is one address of an upstream: host:port, https://host:port or unix:PATH.
type server struct {
	address string
	log     *slog.Logger
	// tls is nil for a server that speaks plain text.
	tls *tls.Config
	// sick is set while the server fails its health checks.
	sick atomic.Bool
	// idle holds the pooled connections of each loop.
	idle []paddedList
	busy atomic.Int32
	// failedAt is when the server last failed a connection; 0 while the server is up.
	failedAt atomic.Int64

	resolved   atomic.Pointer[resolution]
	resolvedAt atomic.Int64
	// preferred indexes the resolved address that worked last.
	preferred atomic.Int32
}

// paddedList keeps the loops off each other's cache lines.
type paddedList struct {
	socketList
	_ [48]byte
}

type resolution struct {
	addrs []netip.AddrPort
	err   error
}

func (s *server) unixPath() (string, bool) { return strings.CutPrefix(s.address, unixPrefix) }

// resolve blocks, so it never runs on a loop. A failure keeps the addresses known before.
func (s *server) resolve() {
	addrs, err := lookUp(strings.TrimPrefix(s.address, securePrefix))
	if old := s.resolved.Load(); err != nil && old != nil && len(old.addrs) > 0 {
		return
	}
	s.resolved.Store(&resolution{addrs, err})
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

// addresses returns the last resolution, and renews an old one in the background.
func (s *server) addresses(now counters.Instant) *resolution {
	age := resolveEvery
	if s.failedAt.Load() != 0 {
		age = time.Second
	}
	if last := s.resolvedAt.Load(); now.Sub(counters.Instant(last)) > age && s.resolvedAt.CompareAndSwap(last, int64(now)) {
		go s.resolve()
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
