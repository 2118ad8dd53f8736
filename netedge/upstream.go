package netedge

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync/atomic"
	"weak"

	"seawall/counters"
	"seawall/netedge/internal/proxyproto"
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
	sick              []atomic.Bool // set while a server fails this upstream's health check
	sendProxyProtocol int
	http2             bool
	turn              atomic.Uint32
}

// Upstream resolves the servers' names. A server that was used before keeps its idle connections.
func (e *Edge) Upstream(options UpstreamOptions) *Upstream {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.servers, func(_ string, s weak.Pointer[server]) bool { return s.Value() == nil })
	u := &Upstream{sick: make([]atomic.Bool, len(options.Servers)), sendProxyProtocol: options.SendProxyProtocol, http2: options.HTTP2}
	for _, address := range options.Servers {
		identity := fmt.Sprint(address, "\n", options.ServerName, "\n", options.SendProxyProtocol, options.HTTP2, "\n", string(options.RootCAs))
		s := e.servers[identity].Value()
		if s == nil {
			s = e.newServer(address, &options)
			e.servers[identity] = weak.Make(s)
		}
		u.servers = append(u.servers, s)
	}
	return u
}

func (e *Edge) newServer(address string, options *UpstreamOptions) *server {
	s := &server{address: address, log: e.log, pools: make([]pool, len(e.loops))}
	if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		s.network, s.target = "unix", path
		return s
	}
	s.network, s.target = "tcp", strings.TrimPrefix(address, "https://")
	if s.target != address {
		s.tls = options.clientTLS(s.target)
	}
	s.name.Start(s.target, e.lookUp, &e.lookUps, e.clock())
	return s
}

func (o *UpstreamOptions) clientTLS(address string) *tls.Config {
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

// HasChoice reports whether there is more than one address to send a request to.
func (u *Upstream) HasChoice() bool {
	return len(u.servers) > 1 || u.servers[0].name.Result().Several()
}

// SetHealth records the verdict of a check on server i. Sick servers are used only if all are.
func (u *Upstream) SetHealth(i int, problem error) {
	s := u.servers[i]
	switch wasSick := u.sick[i].Swap(problem != nil); {
	case problem != nil && !wasSick:
		s.log.Warn("upstream fails its health check", "server", s.address, "error", problem.Error())
	case problem == nil && wasSick:
		s.log.Info("upstream passes its health check", "server", s.address)
	}
}

// Dial makes a blocking connection to server i, for health checks. It never runs on a loop.
func (u *Upstream) Dial(ctx context.Context, i int) (conn net.Conn, err error) {
	s := u.servers[i]
	conn, err = new(net.Dialer).DialContext(ctx, s.network, s.target)
	if err != nil {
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

// Down returns the servers that fail their health check, or have just refused a connection.
func (u *Upstream) Down(now counters.Instant) (addresses []string) {
	for i, s := range u.servers {
		if u.isDown(i, now) {
			addresses = append(addresses, s.address)
		}
	}
	return addresses
}

func (u *Upstream) isDown(i int, now counters.Instant) bool {
	failedAt := u.servers[i].failedAt.Load()
	return u.sick[i].Load() || failedAt != 0 && now.Sub(counters.Instant(failedAt)) < retryDownAfter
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
		if !u.isDown(i, now) && (u.isDown(best, now) || u.servers[i].busy.Load() < u.servers[best].busy.Load()) {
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
		if i := (first + step) % len(u.servers); u.isDown(i, now) {
			down = append(down, u.servers[i])
		} else {
			up = append(up, u.servers[i])
		}
	}
	return append(up, down...)
}
