package netedge

import (
	"errors"
	"net"
	"slices"
	"time"

	"seawall/counters"
)

// sharedDialTimeout bounds the dial of a connection that many requests wait for, each with a deadline of its own.
const sharedDialTimeout = time.Minute

var errNoHTTP2 = errors.New("the server does not offer HTTP/2 in its TLS handshake")

// Server is one address of an upstream, for a protocol that keeps its own connections and sends many
// requests over each. It is comparable, and a new policy that lists the address again has an equal one.
type Server struct {
	server *server
}

// HTTP2 reports whether the upstream's servers speak HTTP/2.
func (u *Upstream) HTTP2() bool { return u.http2 }

// Pick returns the server for a request, which counts as busy with it until [Server.Done]. If all servers
// are down, it returns the one after failed, so that a request that tries again meets each once.
func (c *Conn) Pick(u *Upstream, failed Server) Server {
	s := u.servers[u.choose(c.Now())]
	if failed.server != nil && s.isDown(c.Now()) {
		s = u.servers[(slices.Index(u.servers, failed.server)+1)%len(u.servers)]
	}
	s.renew(c.Now())
	s.busy.Add(1)
	return Server{s}
}

// Done ends what [Conn.Pick] began.
func (s Server) Done() { s.server.busy.Add(-1) }

// ConnectTo is [Conn.Connect] for a new connection to one server of an HTTP/2 upstream.
func (c *Conn) ConnectTo(u *Upstream, to Server) (*Socket, error) {
	deadline := c.Now().Add(sharedDialTimeout)
	if len(u.servers) > 1 {
		deadline = c.Now().Add(failoverTimeout)
	}
	s, err := c.dialServer(to.server, deadline)
	if err == nil {
		err = c.agreeOnHTTP2(s, deadline)
	}
	if err != nil && !errors.Is(err, net.ErrClosed) && !errors.Is(err, ErrNoDescriptors) {
		to.server.markDown(c.Now(), err)
	}
	return s, err
}

func (c *Conn) agreeOnHTTP2(s *Socket, deadline counters.Instant) error {
	if err := c.greet(s, 0, deadline); err != nil {
		return err
	}
	if s.tls != nil && s.tls.conn.ConnectionState().NegotiatedProtocol != "h2" {
		return errNoHTTP2
	}
	return nil
}

// Outdated reports whether the name of the socket's server has come to stand for other addresses.
func (s *Socket) Outdated() bool { return s.dialled != s.server.resolved.Load() }

// Multiplex marks a connection that carries streams although no handshake said so. A shutdown then wakes it.
func (c *Conn) Multiplex() { c.multiplexed = true }

// Secure reports whether the server is reached over TLS.
func (s Server) Secure() bool { return s.server.tls != nil }
