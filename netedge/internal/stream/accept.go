package stream

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"io"

	"seawall/netedge/internal/record"
	"seawall/netedge/internal/socket"
)

// Host runs the coroutine that makes a client's handshake.
type Host interface {
	// LeaveLoop goes on where there is time to compute, and where the stream must not be touched.
	// RejoinLoop comes back. Each does nothing if it is there already.
	LeaveLoop() error
	RejoinLoop()
	// AwaitInput is called on the loop when the socket is empty.
	AwaitInput() error
}

// Greeting is the connection beneath a client's handshake, and so the Conn of its tls.ClientHelloInfo.
type Greeting struct {
	tlsLayer
	// Host is nil once the handshake is over.
	Host Host
	// Tickets counts those that the configuration has made. Each is one record.
	Tickets uint64

	// recordLeft is how much of the input belongs to the record that crypto/tls is reading.
	recordLeft int
	secrets    trafficSecrets
}

// KeyLog must be the KeyLogWriter of the configuration, if TLS 1.3 is to succeed.
func (g *Greeting) KeyLog() io.Writer { return &g.secrets }

// trafficSecrets takes them from the lines of a key log, which is the only way that crypto/tls gives them out.
type trafficSecrets struct{ client, server []byte }

func (t *trafficSecrets) Write(line []byte) (_ int, err error) {
	label, _, _ := bytes.Cut(line, []byte(" "))
	secret := bytes.TrimSpace(line[bytes.LastIndexByte(line, ' ')+1:])
	switch string(label) {
	case "CLIENT_TRAFFIC_SECRET_0":
		t.client, err = hex.AppendDecode(nil, secret)
	case "SERVER_TRAFFIC_SECRET_0":
		t.server, err = hex.AppendDecode(nil, secret)
	}
	return len(line), err
}

// Accept puts TLS on a client's stream, whose first bytes are hello. The keys are computed off the loop.
func (s *Stream) Accept(config *tls.Config, buffers *Buffers, hello []byte, host Host) (state tls.ConnectionState, err error) {
	g := &Greeting{tlsLayer: tlsLayer{socket: &s.Socket, buffers: buffers, early: hello, mayHold: true}, Host: host}
	g.conn = tls.Server(g, config)
	defer host.RejoinLoop() // for a panic
	err = g.conn.Handshake()
	host.RejoinLoop()
	state, g.Host = g.conn.ConnectionState(), nil
	switch {
	case err != nil:
	case state.Version < tls.VersionTLS13:
		s.tls = &secured{&g.tlsLayer}
	default:
		layer := &recordLayer{socket: &s.Socket, buffers: buffers}
		if len(g.early) > 0 {
			layer.sealed = g.early
		}
		if err = layer.session.Start(state.CipherSuite, g.secrets.client, g.secrets.server, g.Tickets); err == nil {
			s.tls = &secured{layer}
		}
	}
	return state, err
}

// Read gives the handshake one record at a time, so that it takes nothing of what follows it.
func (g *Greeting) Read(p []byte) (int, error) {
	if g.Host == nil {
		return g.tlsLayer.Read(p)
	}
	for g.recordLeft == 0 {
		if g.recordLeft = record.Size(g.early); g.recordLeft > 0 {
			break
		}
		if err := g.receive(); err != nil {
			return 0, err
		}
	}
	if g.secrets.server == nil { // or else all that is left is to compare a hash
		if err := g.Host.LeaveLoop(); err != nil {
			return 0, err
		}
	}
	n := copy(p, g.early[:g.recordLeft])
	g.early, g.recordLeft = g.early[n:], g.recordLeft-n
	return n, nil
}

func (g *Greeting) receive() error {
	g.Host.RejoinLoop()
	buffer := g.buffers.forReceiving()[:socket.AheadSize]
	n, err := g.socket.Read(buffer)
	g.early = append(g.early, buffer[:n]...)
	switch {
	case errors.Is(err, socket.ErrAgain):
		return g.Host.AwaitInput()
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}

func (g *Greeting) Write(p []byte) (int, error) {
	if g.Host != nil {
		g.Host.RejoinLoop()
	}
	return g.tlsLayer.Write(p)
}
