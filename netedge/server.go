package netedge

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"seawall/counters"
	"seawall/netedge/internal/resolve"
)

const (
	// retryDownAfter is how long a server that failed is passed over, if there are others.
	retryDownAfter = 2 * time.Second
	// pooledFor is how long an idle upstream connection is kept.
	pooledFor = 15 * time.Second
)

// server is one address of an upstream. Upstreams that list the same address share it.
type server struct {
	address string
	// network is tcp or unix, and target is the address without its prefix.
	network, target string
	name            resolve.Name
	log             *slog.Logger
	// tls is nil for a server that speaks plain text.
	tls   *tls.Config
	pools []pool // one for each loop
	busy  atomic.Int32
	// failedAt is when the server last failed a connection; 0 while the server is up.
	failedAt atomic.Int64
}

// pool holds idle connections, oldest first. Those that close meanwhile are skipped when their turn comes.
type pool struct {
	idle   []*Socket
	listed bool     // in loop.pools
	_      [39]byte // keeps the loops off each other's cache lines
}

// origin is an upstream socket and where it leads.
type origin struct {
	socket Socket
	server *server
	// dialled is one of the addresses that the server's name stood for at the time.
	dialled   resolve.Choice
	idleSince counters.Instant
	// single marks a socket that must not serve a second client.
	single bool
}

func (s *server) renew(now counters.Instant) { s.name.Renew(s.failedAt.Load() != 0, now) }

// nextAddress returns the one whose turn it is.
func (s *server) nextAddress(now counters.Instant) resolve.Choice {
	s.renew(now)
	return s.name.Result().Next(now)
}

func (s *server) markDown(now counters.Instant, cause error) {
	if s.failedAt.Swap(int64(now)) == 0 {
		s.log.Warn("upstream is down", "server", s.address, "error", cause.Error())
	}
}

// Blame has the socket's server passed over for a while, as it has failed a request.
func (s *Socket) Blame(cause error) {
	s.origin.dialled.Failed(s.loop.now)
	s.origin.server.markDown(s.loop.now, cause)
}

// MarkUp notes that the socket's server has answered.
func (s *Socket) MarkUp() {
	s.origin.dialled.Answered()
	if server := s.origin.server; server.failedAt.Load() != 0 && server.failedAt.Swap(0) != 0 {
		server.log.Info("upstream is up", "server", server.address)
	}
}

// Outdated reports whether the name of the socket's server has come to stand for other addresses.
func (s *Socket) Outdated() bool { return s.origin.dialled.Result != s.origin.server.name.Result() }

func (c *Conn) adopt(s *Socket) {
	s.owner, c.task.upstream = c, s
	s.origin.server.busy.Add(1)
}

func (s *Socket) leaveOwner() {
	if s.owner != nil {
		s.origin.server.busy.Add(-1)
		s.owner.task.upstream, s.owner = nil, nil
	}
}

// Release pools an upstream socket that has nothing left to send or read. Anything that it receives
// while pooled closes it.
func (s *Socket) Release() {
	l := s.loop
	s.stream.Flush()
	_, err := s.Read(l.probe[:])
	if s.origin.single || s.PeerClosed() || s.stream.Unsent() > 0 || !errors.Is(err, ErrAgain) {
		s.Close()
		return
	}
	s.leaveOwner()
	pool := &s.origin.server.pools[l.index]
	pool.idle, s.origin.idleSince = append(pool.idle, s), l.now
	if !pool.listed {
		pool.listed, l.pools = true, append(l.pools, pool)
		l.retireIdleAt = min(l.retireIdleAt, l.now.Add(pooledFor))
	}
}

// takeIdle returns the most recently used connection to the address, so that the others age and retire.
func (s *server) takeIdle(l *loop, to resolve.Choice, maxIdle time.Duration) *Socket {
	pool := &s.pools[l.index]
	for i := len(pool.idle) - 1; i >= 0; i-- {
		newest := pool.idle[i]
		// Input means stray bytes, or the server's close.
		sound := newest.stream.Open && !newest.stream.HasInput() && newest.origin.dialled.Result == to.Result
		if sound && l.now.Sub(newest.origin.idleSince) >= maxIdle {
			break
		}
		if sound && newest.origin.dialled != to {
			continue
		}
		pool.idle = slices.Delete(pool.idle, i, i+1)
		if sound {
			return newest
		}
		newest.Close()
	}
	return nil
}

func (p *pool) oldest() *Socket {
	for ; len(p.idle) > 0; p.idle[0], p.idle = nil, p.idle[1:] {
		if p.idle[0].stream.Open {
			return p.idle[0]
		}
	}
	return nil
}

func (l *loop) retireIdle() {
	l.retireIdleAt = Never
	for _, p := range l.pools {
		for s := p.oldest(); s != nil && l.now.Sub(s.origin.idleSince) >= pooledFor; s = p.oldest() {
			s.Close()
		}
		p.listed = len(p.idle) > 0
		if p.listed {
			l.retireIdleAt = min(l.retireIdleAt, p.idle[0].origin.idleSince.Add(pooledFor))
		}
	}
	l.pools = slices.DeleteFunc(l.pools, func(p *pool) bool { return !p.listed })
}
