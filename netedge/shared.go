package netedge

import (
	"slices"
	"time"

	"seawall/netedge/internal/resolve"
)

// sharedDialTimeout bounds the dial of a connection that many requests wait for, each with a deadline of its own.
const sharedDialTimeout = time.Minute

// Server is one address of an upstream, for a protocol that keeps its own connections and sends many
// requests over each. It is comparable, and a new policy that lists the address again has an equal one.
type Server struct {
	server  *server
	address resolve.Choice
}

// HTTP2 reports whether the upstream's servers speak HTTP/2.
func (u *Upstream) HTTP2() bool { return u.http2 }

// Pick returns the server for a request, which counts as busy with it until [Server.Done]. If all servers
// are down, it returns the one after failed, so that a request that tries again meets each once.
func (c *Conn) Pick(u *Upstream, failed Server) Server {
	i := u.choose(c.Now())
	if failed.server != nil && u.isDown(i, c.Now()) {
		i = (slices.Index(u.servers, failed.server) + 1) % len(u.servers)
	}
	s := u.servers[i]
	s.busy.Add(1)
	return Server{s, s.nextAddress(c.Now())}
}

// Done ends what [Conn.Pick] began.
func (s Server) Done() { s.server.busy.Add(-1) }

// ConnectTo is [Conn.Connect] for a new connection to one server of an HTTP/2 upstream.
func (c *Conn) ConnectTo(u *Upstream, to Server) (*Socket, error) {
	return c.connect(u, to.server, to.address, c.failoverBy(c.Now().Add(sharedDialTimeout), len(u.servers) > 1))
}

// Secure reports whether the server is reached over TLS.
func (s Server) Secure() bool { return s.server.tls != nil }
