package netedge

import (
	"cmp"
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"time"

	"seawall/netedge/internal/hello"
	"seawall/netedge/internal/sys"
)

const (
	// maxHandshakes caps those under way on one loop. At the cap the oldest makes room.
	maxHandshakes = 1024
	// abandonedFor is how long an address goes last after a handshake that cost us a signature in vain.
	abandonedFor = 90 * time.Second
	// validationProtocol is that of TLS-ALPN-01, whose connections end with their handshake.
	validationProtocol = "acme-tls/1"
)

// handshakes paces a loop's TLS handshakes. Each costs as much as dozens of requests, so the loop
// begins one in each round, and goes back to its open connections in between.
type handshakes struct {
	// light and heavy hold the connections whose ClientHello is whole. Heavy ones, whose address has
	// many waiting or abandoned its last handshake, go last.
	light, heavy list.List
	underWay     list.List
}

func (h *handshakes) next() *list.Element { return cmp.Or(h.light.Front(), h.heavy.Front()) }

// forget takes a connection off whichever list it is on.
func (h *handshakes) forget(c *Conn) {
	if c.handshake != nil {
		h.light.Remove(c.handshake)
		h.heavy.Remove(c.handshake)
		h.underWay.Remove(c.handshake)
		c.handshake = nil
	}
}

// connKey finds the connection in the context of its handshake.
type connKey struct{}

// serverTLS makes the listener's one configuration. It outlives reloads, and with it the keys of session tickets.
func (ln *Listener) serverTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1", "http/1.0"},
		// HTTP/2 allows no others (RFC 9113 §9.2.2).
		CipherSuites: []uint16{
			tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
			tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
			tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
		},
		GetConfigForClient: func(client *tls.ClientHelloInfo) (*tls.Config, error) {
			client.Context().Value(connKey{}).(*Conn).fingerprints = new(hello.Fingerprint(client))
			return ln.rules.Load().validationTLS(client), nil
		},
		GetCertificate: func(client *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return ln.rules.Load().certificate(client), nil
		},
	}
}

// certificate returns nil if there is none, and the client is then told that the name is unknown.
func (r *Rules) certificate(client *tls.ClientHelloInfo) *tls.Certificate {
	if r.Certify != nil {
		if own := r.Certify(client); own != nil {
			return own
		}
	}
	return ChooseCertificate(r.Certificates, client)
}

// ChooseCertificate returns the first that suits the client, or else the first, or nil if there are none.
func ChooseCertificate(certificates []tls.Certificate, client *tls.ClientHelloInfo) *tls.Certificate {
	if len(certificates) == 0 {
		return nil
	}
	for i := 0; len(certificates) > 1 && i < len(certificates); i++ {
		if client.SupportsCertificate(&certificates[i]) == nil {
			return &certificates[i]
		}
	}
	return &certificates[0]
}

// validationTLS returns nil for every client but an authority whose validation is expected.
func (r *Rules) validationTLS(client *tls.ClientHelloInfo) *tls.Config {
	if r.Certify == nil || !slices.Equal(client.SupportedProtos, []string{validationProtocol}) {
		return nil
	}
	proof := r.Certify(client)
	if proof == nil {
		return nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: client.SupportedProtos, Certificates: []tls.Certificate{*proof}, SessionTicketsDisabled: true}
}

// readHello keeps a connection in the room until its ClientHello is whole.
func (l *loop) readHello(c *Conn, data []byte) {
	whole, err := hello.Whole(data)
	if err != nil {
		l.expel(&c.account, causeHandshake)
		return
	}
	l.hold(c, data, HeadAbsent)
	if !whole {
		return
	}
	const browserConnections = 8
	queue := &l.handshakes.light
	if !c.Trusted() && (l.victims.StalledLike(&c.account) > browserConnections || l.edge.abandoned.Has(c.account.Key.Hash(), abandonedFor, l.now)) {
		queue = &l.handshakes.heavy
	}
	c.state, c.handshake = awaitingTurn, queue.PushBack(c)
}

func (l *loop) beginHandshake() {
	h := &l.handshakes
	first := h.next()
	if first == nil {
		return
	}
	c := first.Value.(*Conn)
	defer l.contain(c)
	if c.PeerClosed() {
		l.drop(c, sys.Close)
		return
	}
	if h.underWay.Len() >= maxHandshakes {
		l.expel(&h.underWay.Front().Value.(*Conn).account, causeEvicted)
	}
	h.forget(c)
	c.handshake = h.underWay.PushBack(c)
	l.giveTask(c, shakingHands, nil)
	c.task.work = (*Conn).shakeHands
	l.resume(c)
}

func (c *Conn) shakeHands() Next {
	l, early, deadline := c.loop, c.pending, c.account.Deadline()
	c.pending = nil
	ctx := context.WithValue(context.Background(), connKey{}, c)
	err := c.stream.Handshake(ctx, tls.Server, c.listener.tls, &l.tls, early, func() error { return c.Wait(expendable, deadline) })
	l.handshakes.forget(c)
	if err == nil && c.stream.Protocol() == validationProtocol {
		return Linger
	}
	if err == nil {
		l.edge.abandoned.Remove(c.account.Key.Hash())
		c.multiplexed = c.stream.Protocol() == "h2"
		return KeepAlive
	}
	l.edge.abandoned.Add(c.account.Key.Hash(), l.now)
	switch {
	case errors.Is(err, ErrDeadline):
		c.refuseSlow(causeSlowHead)
		return Abort
	case c.stream.Open && !c.PeerClosed():
		c.refuse(causeHandshake)
	}
	return Linger
}

// Secure reports whether the client came over TLS.
func (c *Conn) Secure() bool { return c.fingerprints != nil }

// ClientUsesTLS is [Conn.Secure], or a PROXY header's word that the client came to the balancer over TLS.
func (c *Conn) ClientUsesTLS() bool { return c.Secure() || c.tlsAtProxy }

// JA4 returns the fingerprint of the client's TLS, which must not be changed, or nil without TLS.
func (c *Conn) JA4() []byte {
	if c.fingerprints == nil {
		return nil
	}
	return c.fingerprints.Exact[:]
}

// SteadyJA4 is [Conn.JA4] without the extensions for padding and for resuming a session, so that it
// is the same on a client's first connection and its later ones.
func (c *Conn) SteadyJA4() []byte {
	if c.fingerprints == nil {
		return nil
	}
	return c.fingerprints.Steady[:]
}

// Multiplexed reports whether the client chose HTTP/2 in its handshake.
func (c *Conn) Multiplexed() bool { return c.multiplexed }

// Multiplex marks a connection that carries streams although no handshake said so. A shutdown then wakes it.
func (c *Conn) Multiplex() { c.multiplexed = true }
