package netedge

import (
	"errors"
	"net"
	"sync/atomic"
	"time"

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
	// Servers are host:port or unix:PATH.
	Servers []string
	// SendProxyProtocol is 1 or 2 to start each connection with a PROXY header of that version.
	// Such connections name one client, so they are never pooled.
	SendProxyProtocol int
}

// Upstream is a group of servers and the idle connections to them.
type Upstream struct {
	servers           []*server
	sendProxyProtocol int
	turn              atomic.Uint32
}

// Upstream resolves the servers' names. A server that was used before keeps its idle connections.
func (e *Edge) Upstream(options UpstreamOptions) *Upstream {
	e.mu.Lock()
	defer e.mu.Unlock()
	u := &Upstream{sendProxyProtocol: options.SendProxyProtocol}
	for _, address := range options.Servers {
		s := e.servers[address]
		if s == nil {
			s = &server{address: address, log: e.log, idle: make([]paddedList, len(e.loops))}
			if _, isUnix := s.unixPath(); !isUnix {
				s.resolvedAt.Store(int64(e.clock()))
				s.resolve()
			}
			e.servers[address] = s
		}
		u.servers = append(u.servers, s)
	}
	return u
}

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

// Connect returns a socket to the upstream: a pooled one that has been idle for less than maxIdle,
// or a new one. The connection holds one such socket at a time, until its Close, Reset or Release.
func (c *Conn) Connect(u *Upstream, maxIdle time.Duration, deadline counters.Instant) (s *Socket, reused bool, err error) {
	l := c.home
	first := u.choose(l.now)
	if s = u.servers[first].takeIdle(l, maxIdle); s != nil && u.sendProxyProtocol == 0 {
		c.adopt(s)
		return s, true, nil
	} else if s != nil {
		s.Close()
	}
	for step := range u.servers {
		target := u.servers[(first+step)%len(u.servers)]
		until := deadline
		if step < len(u.servers)-1 {
			until = min(deadline, l.now.Add(failoverTimeout))
		}
		if s, err = c.dialServer(target, until); err == nil {
			target.markUp()
			return s, false, c.introduce(s, u.sendProxyProtocol)
		}
		if errors.Is(err, net.ErrClosed) || errors.Is(err, ErrNoDescriptors) {
			break
		}
		target.markDown(l.now, err)
	}
	return nil, false, err
}

func (c *Conn) introduce(s *Socket, version int) error {
	if version == 0 {
		return nil
	}
	s.single = true
	// A new socket's buffer always has room for the header.
	_, err := s.Send(proxyproto.Header{Source: c.peer, Destination: c.localAddr()}.Append(nil, version))
	if err != nil {
		s.Reset()
	}
	return err
}

// takeIdle returns the most recently used connection, so that the others age and retire.
func (s *server) takeIdle(l *loop, maxIdle time.Duration) *Socket {
	pool := &s.idle[l.index]
	for pool.newest != nil && pool.newest.readable {
		pool.newest.Close() // stray bytes or the server's close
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
	var probe [1]byte
	if _, err := s.Read(probe[:]); s.single || s.peerClosed || !errors.Is(err, ErrAgain) {
		s.Close()
		return
	}
	l := s.loop
	s.leaveOwner()
	s.server.idle[l.index].add(s, l.now)
	l.timers.set(s, l.now.Add(pooledFor))
}
