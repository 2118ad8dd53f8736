package netedge

import (
	"container/list"
	"crypto/tls"
	"errors"
	"net"

	"seawall/counters"
	"seawall/netedge/internal/hello"
)

// maxHandshakes caps those under way on one loop. At the cap the oldest makes room.
const maxHandshakes = 1024

// handshakes paces a loop's TLS handshakes. Each costs as much as dozens of requests, so the loop
// begins one in each round, and goes back to its open connections in between.
type handshakes struct {
	// light and heavy hold the connections whose ClientHello is whole. Heavy ones, whose address has
	// many waiting or gave its last handshake up, go last.
	light, heavy list.List
	underWay     list.List
}

func (h *handshakes) anyWaiting() bool { return h.light.Len()+h.heavy.Len() > 0 }

// forget takes a connection off whichever list it is on.
func (h *handshakes) forget(c *Conn) {
	if c.handshake != nil {
		h.light.Remove(c.handshake)
		h.heavy.Remove(c.handshake)
		h.underWay.Remove(c.handshake)
		c.handshake = nil
	}
}

// serverTLS makes the listener's one configuration. It outlives reloads, and with it the keys of session tickets.
func (ln *Listener) serverTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
		// HTTP/2 allows no others (RFC 9113 §9.2.2).
		CipherSuites: []uint16{
			tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
			tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
			tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
		},
		GetCertificate: func(client *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificates := ln.rules.Load().Certificates
			if len(certificates) == 0 {
				return nil, errors.New("the listener no longer serves TLS")
			}
			for i := 0; len(certificates) > 1 && i < len(certificates); i++ {
				if client.SupportsCertificate(&certificates[i]) == nil {
					return &certificates[i], nil
				}
			}
			return &certificates[0], nil
		},
	}
}

// readHello keeps a connection in the room until its ClientHello is whole.
func (l *loop) readHello(c *Conn, data []byte) {
	whole, err := hello.Whole(data)
	if err != nil {
		l.refuse(c.Peer(), causeHandshake)
		l.drop(c, (*Socket).Reset)
		return
	}
	if l.hold(c, data, HeadAbsent); !whole {
		return
	}
	const browserConnections = 8
	queue := &l.handshakes.light
	if !c.trusted && (*l.victims.countOf(c) > browserConnections || l.edge.quitters.has(c.key, l.now)) {
		queue = &l.handshakes.heavy
	}
	c.state, c.handshake = awaitingTurn, queue.PushBack(c)
}

func (l *loop) beginHandshake() {
	h := &l.handshakes
	first := h.light.Front()
	if first == nil {
		first = h.heavy.Front()
	}
	if first == nil {
		return
	}
	c := first.Value.(*Conn)
	if c.peerClosed {
		l.drop(c, (*Socket).Close)
		return
	}
	if h.underWay.Len() >= maxHandshakes {
		l.expel(h.underWay.Front().Value.(*Conn), causeEvicted)
	}
	h.forget(c)
	c.handshake = h.underWay.PushBack(c)
	c.task, c.state = l.takeTask(c, nil), shakingHands
	c.task.work = (*Conn).shakeHands
	l.resume(c)
}

func (c *Conn) shakeHands() Next {
	open := func(wire net.Conn) *tls.Conn { return tls.Server(wire, c.listener.tls) }
	early := c.pending
	c.pending = nil
	if fingerprints, ok := hello.Fingerprint(early); ok {
		c.fingerprints = &fingerprints
	}
	err := c.secure(&c.Socket, early, open, expendable, c.timer.deadline)
	c.home.handshakes.forget(c)
	c.home.edge.quitters.note(c.key, err != nil, c.Now())
	switch {
	case err == nil:
		c.secured = true
		c.multiplexed = c.tls.conn.ConnectionState().NegotiatedProtocol == "h2"
		return KeepAlive
	case errors.Is(err, ErrDeadline):
		c.home.refuse(c.Peer(), causeSlowHead)
		c.Blame(counters.Unfinished)
		return Abort
	case c.open && !c.peerClosed:
		c.home.refuse(c.Peer(), causeHandshake)
	}
	return Linger
}

// Secure reports whether the client came over TLS.
func (c *Conn) Secure() bool { return c.secured }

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
