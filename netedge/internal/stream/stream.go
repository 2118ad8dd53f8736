// Package stream is the bytes that a request reads and writes: those of a socket, of TLS over a socket,
// or of one channel of a multiplexed connection.
package stream

import (
	"errors"
	"net"

	"seawall/netedge/internal/socket"
)

// Channel takes the place of a descriptor.
type Channel interface {
	Read(p []byte) (int, error)
	Send(parts [3][]byte) (int, error)
}

// cipherLayer is TLS after its handshake.
type cipherLayer interface {
	// holdsInput reports whether readPlain may have something to say although the socket is empty.
	holdsInput() bool
	readPlain(p []byte) (int, error)
	sendPlain(parts [3][]byte) (int, error)
	closeWrite()
}

// secured costs a plain stream one word, where the interface would cost two.
type secured struct{ cipherLayer }

// Stream keeps its readiness and its counts of bytes in the Socket, even if it has no descriptor.
type Stream struct {
	socket.Socket
	tls     *secured
	Channel Channel
}

func (s *Stream) OpenChannel(channel Channel) {
	*s = Stream{Socket: socket.Socket{FD: -1, Open: true, Readable: true, Writable: true}, Channel: channel}
}

// Plain reports whether the bytes are the socket's own, so that the kernel can move them.
func (s *Stream) Plain() bool { return s.tls == nil && s.Channel == nil }

// HasInput reports whether a Read is worth trying.
func (s *Stream) HasInput() bool { return s.Readable || s.tls != nil && s.Open && s.tls.holdsInput() }

func (s *Stream) Read(p []byte) (int, error) {
	switch {
	case s.Plain() || !s.HasInput():
		return s.Socket.Read(p)
	case s.tls != nil:
		return s.tls.readPlain(p)
	case s.Broken:
		return 0, net.ErrClosed
	}
	n, err := s.Channel.Read(p)
	s.Received += int64(n)
	s.Readable = !errors.Is(err, socket.ErrAgain)
	return n, err
}

func (s *Stream) Send(parts *[3][]byte) (int, error) {
	switch {
	case s.Plain() || !s.Writable:
		return s.Socket.Send(parts)
	case s.tls != nil:
		return s.tls.sendPlain(*parts)
	case s.Broken:
		return 0, net.ErrClosed
	}
	n, err := s.Channel.Send(*parts)
	s.Sent += int64(n)
	s.Writable = n == len(parts[0])+len(parts[1])+len(parts[2])
	return n, err
}

func (s *Stream) CloseWrite() {
	if s.tls != nil {
		s.tls.closeWrite()
	}
	s.Socket.CloseWrite()
}
