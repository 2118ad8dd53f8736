package netedge

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"seawall/counters"
)

// sealSize is the most plain text sealed at once, and so bounds the cipher text that waits in memory.
const sealSize = 64 << 10

// maxUnsent caps the cipher text that waits. Only a peer that keeps asking for new keys, and reads
// none of the answers, gets there; its connection then fails.
const maxUnsent = 4 * sealSize

var errUnreadRecords = errors.New("the peer does not read the TLS records that it asks for")

// tlsLayer runs crypto/tls over a non-blocking socket. It is the net.Conn beneath the tls.Conn: a write
// always succeeds, into a buffer, and a read that finds nothing fails with an error that crypto/tls
// does not hold against the connection. Only the handshake waits.
type tlsLayer struct {
	conn   *tls.Conn
	socket *Socket
	// wireReadable is the socket's own readiness; Socket.readable also covers what sits inside conn.
	wireReadable  bool
	early, unsent []byte
	// handshakeWait suspends the handshake's coroutine; nil afterwards.
	handshakeWait func() error
	shutWhenSent  bool
	overflowed    bool
}

// wouldBlock is temporary, so crypto/tls keeps its state and lets us read again.
type wouldBlock struct{}

func (wouldBlock) Error() string   { return ErrAgain.Error() }
func (wouldBlock) Timeout() bool   { return true }
func (wouldBlock) Temporary() bool { return true }

// secure shakes hands on a socket of the connection, of which early has been read already, and passes
// all further bytes through TLS.
func (c *Conn) secure(s *Socket, early []byte, open func(net.Conn) *tls.Conn, awaited Awaited, deadline counters.Instant) error {
	layer := &tlsLayer{socket: s, early: early, wireReadable: s.readable, handshakeWait: func() error { return c.Wait(awaited, deadline) }}
	layer.conn, s.tls = open(layer), layer
	err := layer.conn.Handshake()
	layer.handshakeWait, s.readable = nil, true
	return errors.Join(err, layer.flush())
}

func (t *tlsLayer) readPlain(p []byte) (n int, err error) {
	// Records may carry next to nothing, so the cipher text of one call is bounded too.
	enough := t.socket.received + int64(len(p)) + sealSize
	for n < len(p) && err == nil && (n == 0 || t.socket.received < enough) {
		var got int
		got, err = t.conn.Read(p[n:])
		n += got
	}
	if errors.Is(err, wouldBlock{}) {
		t.socket.readable, err = false, ErrAgain
	} else if err != nil {
		t.socket.peerClosed = true
	}
	if flushErr := t.flush(); flushErr != nil {
		err = flushErr
	}
	if t.overflowed {
		t.socket.readable = t.socket.open
		return 0, errUnreadRecords
	}
	if n > 0 {
		return n, nil // a lasting error comes again
	}
	return 0, err
}

// sendPlain falls short only when the socket is full, as callers put the rest aside.
func (t *tlsLayer) sendPlain(parts [3][]byte) (n int, err error) {
	for err = t.flush(); err == nil && len(t.unsent) == 0 && len(parts[0])+len(parts[1])+len(parts[2]) > 0; {
		var sealed int
		sealed, err = t.sendSome(&parts)
		n += sealed
	}
	return n, err
}

// sendSome takes what it sends off the parts.
func (t *tlsLayer) sendSome(parts *[3][]byte) (n int, err error) {
	l := t.socket.loop
	plain := l.joined[:0]
	for i, part := range parts {
		size := min(len(part), sealSize-len(plain))
		plain, parts[i] = append(plain, part[:size]...), part[size:]
	}
	t.unsent = l.sealed[:0]
	n, err = t.conn.Write(plain)
	l.joined, l.sealed = plain, t.unsent
	err = errors.Join(err, t.flush())
	t.unsent = append([]byte(nil), t.unsent...) // the loop's buffer is not ours to keep
	return n, err
}

// flush sends waiting cipher text. The loop calls it whenever the socket has room again.
func (t *tlsLayer) flush() error {
	if len(t.unsent) == 0 {
		return nil
	}
	n, err := t.socket.sendWire(t.unsent)
	if t.unsent = t.unsent[n:]; len(t.unsent) == 0 || err != nil {
		if t.unsent = nil; t.shutWhenSent {
			t.socket.shutWire()
		}
	}
	return err
}

func (t *tlsLayer) closeWrite() {
	_ = t.conn.CloseWrite() // it only fills our buffer
	if t.shutWhenSent = true; len(t.unsent) == 0 {
		t.socket.shutWire()
	}
	_ = t.flush() // a failure shows in the next read
}

// Read gives crypto/tls cipher text.
func (t *tlsLayer) Read(p []byte) (int, error) {
	if n := copy(p, t.early); n > 0 {
		if t.early = t.early[n:]; len(t.early) == 0 {
			t.early = nil
		}
		return n, nil
	}
	for s := t.socket; ; {
		s.readable = t.wireReadable
		n, err := s.readWire(p)
		t.wireReadable, s.readable = s.readable, s.open
		switch {
		case errors.Is(err, io.EOF) && t.handshakeWait != nil:
			return 0, io.ErrUnexpectedEOF
		case !errors.Is(err, ErrAgain):
			return n, err
		case t.handshakeWait == nil:
			return 0, wouldBlock{}
		}
		if err = t.flush(); err == nil {
			err = t.handshakeWait()
		}
		if err != nil {
			return 0, err
		}
	}
}

// Write takes cipher text from crypto/tls.
func (t *tlsLayer) Write(p []byte) (int, error) {
	if len(t.unsent) > maxUnsent {
		t.overflowed, t.socket.broken = true, true
		return 0, errUnreadRecords
	}
	t.unsent = append(t.unsent, p...)
	return len(p), nil
}

// The rest of net.Conn is not for crypto/tls to manage: the loop owns the socket and its deadlines.

func (*tlsLayer) Close() error                     { return nil }
func (*tlsLayer) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*tlsLayer) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*tlsLayer) SetDeadline(time.Time) error      { return nil }
func (*tlsLayer) SetReadDeadline(time.Time) error  { return nil }
func (*tlsLayer) SetWriteDeadline(time.Time) error { return nil }
