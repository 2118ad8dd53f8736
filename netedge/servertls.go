package netedge

import (
	"crypto/tls"
	"slices"

	"seawall/netedge/internal/hello"
	"seawall/netedge/internal/stream"
)

// validationProtocol is that of TLS-ALPN-01, whose connections end with their handshake.
const validationProtocol = "acme-tls/1"

var (
	protocols = []string{"h2", "http/1.1", "http/1.0"}
	// HTTP/2 allows no others (RFC 9113 §9.2.2).
	cipherSuites = []uint16{
		tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
		tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	}
)

// newServerTLS makes the configuration that every handshake begins with. It lasts as long as the process,
// and crypto/tls keeps changing its keys for tickets.
func newServerTLS() *tls.Config {
	return &tls.Config{GetConfigForClient: func(client *tls.ClientHelloInfo) (*tls.Config, error) {
		greeting := client.Conn.(*stream.Greeting)
		return greeting.Host.(*handshake).configure(client, greeting), nil
	}}
}

// configure and the functions in its result run off the loop.
func (h *handshake) configure(client *tls.ClientHelloInfo, greeting *stream.Greeting) *tls.Config {
	h.fingerprints = new(hello.Fingerprint(client))
	config := &tls.Config{MinVersion: tls.VersionTLS12, KeyLogWriter: greeting.KeyLog()}
	if proof := h.rules.proof(client); proof != nil {
		config.NextProtos, config.Certificates, config.SessionTicketsDisabled = client.SupportedProtos, []tls.Certificate{*proof}, true
		return config
	}
	config.NextProtos, config.CipherSuites = protocols, cipherSuites
	config.GetCertificate = func(client *tls.ClientHelloInfo) (*tls.Certificate, error) { return h.rules.certificate(client), nil }
	config.UnwrapSession = h.openTicket
	config.WrapSession = func(state tls.ConnectionState, session *tls.SessionState) ([]byte, error) {
		greeting.Tickets++
		return h.sealTicket(state, session)
	}
	return config
}

// sealTicket first puts a session of TLS 1.2 under the keys of this process. It holds the secret of its
// connection's traffic, so a key that lasts would undo forward secrecy.
func (h *handshake) sealTicket(state tls.ConnectionState, session *tls.SessionState) (text []byte, err error) {
	if state.Version < tls.VersionTLS13 {
		text, err = h.edge.serverTLS.EncryptTicket(state, session)
	} else {
		text, err = session.Bytes()
	}
	standing := h.standing
	standing.Settled = standing.Settled || h.calm
	return h.rules.ticketKey.Seal(state.ServerName, standing, text, h.began), err
}

// openTicket returns nil, and so asks for a full handshake, if the ticket is of no use.
func (h *handshake) openTicket(sealed []byte, state tls.ConnectionState) (*tls.SessionState, error) {
	standing, text, ok := h.rules.ticketKey.Open(state.ServerName, sealed, h.began)
	if !ok {
		return nil, nil
	}
	h.standing = standing
	if state.Version < tls.VersionTLS13 {
		return h.edge.serverTLS.DecryptTicket(text, state)
	}
	session, _ := tls.ParseSessionState(text) // another version of Go may have written it
	return session, nil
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

// proof returns nil for every client but an authority whose validation is expected.
func (r *Rules) proof(client *tls.ClientHelloInfo) *tls.Certificate {
	if r.Certify == nil || !slices.Equal(client.SupportedProtos, []string{validationProtocol}) {
		return nil
	}
	return r.Certify(client)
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
