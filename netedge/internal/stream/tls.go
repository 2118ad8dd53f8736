package stream

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"seawall/netedge/internal/record"
	"seawall/netedge/internal/socket"
)

const (
	// sealSize is the most plain text sealed at once, and so bounds the cipher text that waits in memory.
	sealSize = 64 << 10
	// maxUnsent caps the cipher text that waits. Only a peer that keeps asking for new keys, and reads
	// none of the answers, gets there; its connection then fails.
	maxUnsent = 4 * sealSize
)

var errUnreadRecords = errors.New("the peer does not read the TLS records that it asks for")

// Buffers hold the text of one Read or Send. All streams of a loop share them.
type Buffers struct{ plain, sealed, received []byte }

func (b *Buffers) forReceiving() []byte {
	if b.received == nil {
		b.received = make([]byte, record.MaxSize+sealSize)
	}
	return b.received
}

// tlsLayer is the net.Conn beneath a tls.Conn, which serves upstreams and the clients of TLS 1.2. A write takes
// all bytes, and a read that finds nothing fails with wouldBlock. Only the handshake waits.
type tlsLayer struct {
	conn    *tls.Conn
	socket  *socket.Socket
	buffers *Buffers
	early   []byte
	wait    func() error // nil after the handshake
	mayHold bool         // conn may hold input that it has not returned
	sealing bool         // records are collected, so that they leave in one system call
	failed  bool         // maxUnsent was passed
}

// wouldBlock is temporary, so crypto/tls keeps its state and lets us read again.
type wouldBlock struct{}

func (wouldBlock) Error() string   { return socket.ErrAgain.Error() }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }

// Dial puts TLS on the stream to a server, and returns the protocol that they agreed on, if any.
// It calls wait whenever the socket is empty.
func (s *Stream) Dial(config *tls.Config, buffers *Buffers, wait func() error) (protocol string, err error) {
	t := &tlsLayer{socket: &s.Socket, buffers: buffers, wait: wait, mayHold: true}
	t.conn, s.tls = tls.Client(t, config), &secured{t}
	err = t.conn.Handshake()
	t.wait = nil
	return t.conn.ConnectionState().NegotiatedProtocol, err
}

func (t *tlsLayer) holdsInput() bool { return t.mayHold }

func (t *tlsLayer) closeWrite() {
	_ = t.conn.CloseWrite() // a failure shows in the next read
}

func (t *tlsLayer) readPlain(p []byte) (n int, err error) {
	// Records may carry next to nothing, so the cipher text of one call is bounded too.
	enough := t.socket.Received + int64(len(p)) + sealSize
	for n < len(p) && err == nil && (n == 0 || t.socket.Received < enough) {
		var got int
		got, err = t.conn.Read(p[n:])
		n += got
	}
	if t.failed {
		return 0, errUnreadRecords
	}
	t.mayHold = !errors.Is(err, wouldBlock{})
	if !t.mayHold {
		err = socket.ErrAgain
	} else if err != nil {
		t.socket.PeerClosed = true
	}
	if n > 0 {
		return n, nil // a lasting error comes again
	}
	return 0, err
}

// sendPlain falls short only when the socket is full, as callers put the rest aside.
func (t *tlsLayer) sendPlain(parts [3][]byte) (n int, err error) {
	for b := t.buffers; err == nil && t.socket.Unsent() == 0 && len(parts[0])+len(parts[1])+len(parts[2]) > 0; {
		b.plain, b.sealed = b.plain[:0], b.sealed[:0]
		for i, part := range parts {
			size := min(len(part), sealSize-len(b.plain))
			b.plain, parts[i] = append(b.plain, part[:size]...), part[size:]
		}
		t.sealing = true
		sealed, sealErr := t.conn.Write(b.plain)
		t.sealing = false
		n += sealed
		err = cmp.Or(sealErr, t.socket.SendAll(b.sealed))
	}
	return n, err
}

// Read gives crypto/tls cipher text.
func (t *tlsLayer) Read(p []byte) (int, error) {
	if len(t.early) > 0 {
		n := copy(p, t.early)
		t.early = t.early[n:]
		return n, nil
	}
	t.early = nil // an empty slice would keep the hello in memory
	for {
		n, err := t.socket.Read(p)
		switch {
		case errors.Is(err, io.EOF) && t.wait != nil:
			return 0, io.ErrUnexpectedEOF
		case !errors.Is(err, socket.ErrAgain):
			return n, err
		case t.wait == nil:
			return 0, wouldBlock{}
		}
		if err := t.wait(); err != nil {
			return 0, err
		}
	}
}

// Write takes cipher text from crypto/tls.
func (t *tlsLayer) Write(p []byte) (int, error) {
	switch {
	case t.sealing:
		t.buffers.sealed = append(t.buffers.sealed, p...)
		return len(p), nil
	case t.socket.Unsent() > maxUnsent:
		t.failed, t.mayHold, t.socket.Broken = true, true, true
		return 0, errUnreadRecords
	}
	return len(p), t.socket.SendAll(p)
}

// The loop owns the socket and its deadlines, so the rest of net.Conn does nothing.

func (*tlsLayer) Close() error                     { return nil }
func (*tlsLayer) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*tlsLayer) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*tlsLayer) SetDeadline(time.Time) error      { return nil }
func (*tlsLayer) SetReadDeadline(time.Time) error  { return nil }
func (*tlsLayer) SetWriteDeadline(time.Time) error { return nil }
