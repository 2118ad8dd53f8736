package netedge

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"
	"weak"

	"seawall/counters"
	"seawall/netedge/internal/proxyproto"
)

const (
	// pooledFor is how long an idle upstream connection is kept.
	pooledFor = 15 * time.Second
	// failoverTimeout bounds a connect while there is another address to try.
	failoverTimeout = 3 * time.Second
)

// UpstreamOptions describe where connections are forwarded to.
type UpstreamOptions struct {
	// Servers are host:port, https://host:port or unix:PATH.
	Servers []string
	// RootCAs holds, in PEM, the authorities that vouch for https servers; the system's if empty.
	RootCAs []byte
	// ServerName is the name that their certificates must bear; each server's own host if empty.
	ServerName string
	// SendProxyProtocol is 1 or 2 to start each connection with a PROXY header of that version.
	// Such connections name one client, so they are never pooled.
	SendProxyProtocol int
	// HTTP2 says that the servers speak HTTP/2: agreed by ALPN over TLS, and otherwise from the first byte.
	HTTP2 bool
}

// Upstream is a group of servers and the idle connections to them.
type Upstream struct {
	servers           []*server
	sendProxyProtocol int
	http2             bool
	turn              atomic.Uint32
}

// Upstream resolves the servers' names. A server that was used before keeps its idle connections.
func (e *Edge) Upstream(options UpstreamOptions) *Upstream {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.servers, func(_ string, s weak.Pointer[server]) bool { return isGone(s) })
	u := &Upstream{sendProxyProtocol: options.SendProxyProtocol, http2: options.HTTP2}
	for _, address := range options.Servers {
		identity := fmt.Sprint(address, "\n", options.ServerName, "\n", options.SendProxyProtocol, options.HTTP2, "\n", string(options.RootCAs))
		s := e.servers[identity].Value()
		if s == nil {
			s = &server{address: address, log: e.log, lookUp: e.lookUp, tls: options.clientTLS(address), idle: make([]paddedList, len(e.loops))}
			if _, isUnix := s.unixPath(); !isUnix {
				_, notLiteral := netip.ParseAddrPort(strings.TrimPrefix(address, securePrefix))
				s.named = notLiteral != nil
				s.resolvedAt.Store(int64(e.clock()))
				s.resolve()
			}
			e.servers[identity] = weak.Make(s)
		}
		u.servers = append(u.servers, s)
	}
	return u
}

func (o *UpstreamOptions) clientTLS(address string) *tls.Config {
	address, secure := strings.CutPrefix(address, securePrefix)
	if !secure {
		return nil
	}
	host, _, _ := net.SplitHostPort(address)
	config := &tls.Config{ServerName: cmp.Or(o.ServerName, host), ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	if o.HTTP2 {
		config.NextProtos = []string{"h2"}
	}
	if len(o.RootCAs) > 0 {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(o.RootCAs)
	} else {
		config.RootCAs, _ = x509.SystemCertPool() // read here rather than on a loop; if nil, verifying says why
	}
	return config
}

// Servers returns the number of servers.
func (u *Upstream) Servers() int { return len(u.servers) }

// SetHealth records the verdict of a check on server i. Sick servers are used only if all are.
func (u *Upstream) SetHealth(i int, problem error) {
	s := u.servers[i]
	switch wasSick := s.sick.Swap(problem != nil); {
	case problem != nil && !wasSick:
		s.log.Warn("upstream fails its health check", "server", s.address, "error", problem.Error())
	case problem == nil && wasSick:
		s.log.Info("upstream passes its health check", "server", s.address)
	}
}

// Dial makes a blocking connection to server i, for health checks. It never runs on a loop.
func (u *Upstream) Dial(ctx context.Context, i int) (conn net.Conn, err error) {
	s := u.servers[i]
	network, address := "tcp", strings.TrimPrefix(s.address, securePrefix)
	if path, isUnix := s.unixPath(); isUnix {
		network, address = "unix", path
	}
	if conn, err = new(net.Dialer).DialContext(ctx, network, address); err != nil {
		return nil, err
	}
	if u.sendProxyProtocol != 0 {
		if _, err = conn.Write(proxyproto.Header{}.Append(nil, u.sendProxyProtocol)); err != nil {
			conn.Close()
			return nil, err
		}
	}
	if s.tls != nil {
		conn = tls.Client(conn, s.tls)
	}
	return conn, nil
}

// Blame has the socket's server passed over for a while, as it has failed a request.
func (s *Socket) Blame(cause error) { s.server.markDown(s.loop.now, cause) }

// Praise notes that the socket's server has answered.
func (s *Socket) Praise() { s.server.markUp() }

// choose returns the index of the least busy server that is up, taking turns among equals.
func (u *Upstream) choose(now counters.Instant) int {
	if len(u.servers) == 1 {
		return 0
	}
	first := int(u.turn.Add(1) % uint32(len(u.servers)))
	best := first
	for step := range u.servers {
		i := (first + step) % len(u.servers)
		if s := u.servers[i]; !s.isDown(now) && (u.servers[best].isDown(now) || s.busy.Load() < u.servers[best].busy.Load()) {
			best = i
		}
	}
	return best
}

// inTurn returns the servers in the order in which to try them: from first on, but those that are down last.
func (u *Upstream) inTurn(first int, now counters.Instant) []*server {
	if len(u.servers) == 1 {
		return u.servers
	}
	var up, down []*server
	for step := range u.servers {
		if s := u.servers[(first+step)%len(u.servers)]; s.isDown(now) {
			down = append(down, s)
		} else {
			up = append(up, s)
		}
	}
	return append(up, down...)
}

// Connect returns a socket to the upstream: a pooled one that has been idle for less than maxIdle,
// or a new one. The connection holds one such socket at a time, until its Close, Reset or Release.
func (c *Conn) Connect(u *Upstream, maxIdle time.Duration, deadline counters.Instant) (s *Socket, reused bool, err error) {
	l := c.home
	first := u.choose(l.now)
	if s = u.servers[first].takeIdle(l, maxIdle); s != nil {
		c.adopt(s)
		return s, true, nil
	}
	for step, target := range u.inTurn(first, l.now) {
		until := deadline
		if step < len(u.servers)-1 {
			until = min(deadline, l.now.Add(failoverTimeout))
		}
		if s, err = c.dialServer(target, until); err == nil {
			if err = c.greet(s, u.sendProxyProtocol, until); err == nil {
				return s, false, nil
			}
			s.Reset()
		}
		if errors.Is(err, net.ErrClosed) || errors.Is(err, ErrNoDescriptors) {
			break
		}
		target.markDown(l.now, err)
	}
	return nil, false, err
}

// greet sends what comes before the client's bytes: a PROXY header, then a TLS handshake.
func (c *Conn) greet(s *Socket, proxyVersion int, deadline counters.Instant) error {
	if proxyVersion != 0 {
		s.single = true
		// A new socket's buffer always has room for the header.
		if _, err := s.Send(proxyproto.Header{Source: c.peer, Destination: c.localAddr()}.Append(nil, proxyVersion)); err != nil {
			return err
		}
	}
	if config := s.server.tls; config != nil {
		return c.secure(s, nil, func(wire net.Conn) *tls.Conn { return tls.Client(wire, config) }, 0, deadline)
	}
	return nil
}

// takeIdle returns the most recently used connection, so that the others age and retire.
func (s *server) takeIdle(l *loop, maxIdle time.Duration) *Socket {
	s.renew(l.now)
	pool := &s.idle[l.index]
	for pool.newest != nil && (pool.newest.readable || pool.newest.dialled != s.resolved.Load()) {
		pool.newest.Close() // stray bytes, the server's close, or its name has moved on
	}
	newest := pool.newest
	if newest == nil || l.now.Sub(newest.link.since) >= maxIdle {
		return nil
	}
	newest.unlink()
	newest.timer.deadline = Never
	return newest
}

func (c *Conn) adopt(s *Socket) {
	s.owner, c.task.upstream = c, s
	s.server.busy.Add(1)
}

func (s *Socket) leaveOwner() {
	if s.server != nil && s.owner != nil {
		s.server.busy.Add(-1)
		s.owner.task.upstream, s.owner = nil, nil
	}
}

// Release pools an upstream socket that has nothing left to send or read. Anything that it receives
// while pooled closes it.
func (s *Socket) Release() {
	s.settle()
	if _, err := s.Read(s.loop.probe[:]); s.single || s.peerClosed || s.holdsUnsent() || !errors.Is(err, ErrAgain) {
		s.Close()
		return
	}
	l := s.loop
	s.leaveOwner()
	s.server.idle[l.index].add(s, l.now)
	l.timers.set(s, l.now.Add(pooledFor))
}
