package netedge

import (
	"bytes"

	"seawall/netedge/internal/sys"
)

const (
	// postSize is the most that is cheaper to copy into the outbox than to send at once.
	postSize   = 4 << 10
	outboxSize = 64 << 10
)

// outbox holds small sends back until the loop has attended to the events in hand. Made together they
// need one system call, and wake a sleeping peer once. It is empty whenever the loop waits.
type outbox struct {
	text  []byte
	posts []posting
}

type posting struct {
	socket *Socket
	bytes  []byte
}

// post reports whether the outbox took the parts, which then count as sent. If not, it holds
// nothing of this socket's that they could overtake.
func (s *Socket) post(parts *[3][]byte, size int) bool {
	o := &s.loop.outbox
	// With a peer that may be gone, the sender wants the answer now.
	worthIt := size > 0 && size <= postSize && !s.peerClosed && !s.broken
	if s.posted && (!worthIt || o.posts[len(o.posts)-1].socket != s) || len(o.posts) == sys.BatchSize || len(o.text) > outboxSize-postSize {
		s.loop.sendPosts()
	}
	if !worthIt || !s.writable {
		return false
	}
	start := len(o.text)
	o.text = append(append(append(o.text, parts[0]...), parts[1]...), parts[2]...)
	if s.sent += int64(size); s.posted {
		last := &o.posts[len(o.posts)-1]
		last.bytes = o.text[start-len(last.bytes):]
	} else {
		s.posted, o.posts = true, append(o.posts, posting{s, o.text[start:]})
	}
	return true
}

// settle comes before anything that needs the socket's bytes to have reached the kernel, or else to be in unsent.
func (s *Socket) settle() {
	if s.posted {
		s.loop.sendPosts()
	}
}

// sendPosts only notes what went wrong, and leaves acting on it to the sockets' owners.
func (l *loop) sendPosts() {
	o := &l.outbox
	for _, p := range o.posts {
		l.batch.Send(p.socket.fd, p.bytes)
	}
	l.batch.Run()
	for i, p := range o.posts {
		s := p.socket
		s.posted = false
		if n, errno := l.batch.Result(i); n < len(p.bytes) {
			s.sent -= int64(len(p.bytes))
			if _, err := s.gave(n, len(p.bytes), errno); err != nil {
				s.fail()
			} else {
				s.unsent = bytes.Clone(p.bytes[n:])
			}
			if s.owner != nil {
				l.schedule(s.owner)
			}
		}
	}
	clear(o.posts)
	o.posts, o.text = o.posts[:0], o.text[:0]
}

// sendUnsent is called when a socket that fell short of its posting has room again.
func (s *Socket) sendUnsent() {
	n, errno := sys.Send(int(s.fd), s.unsent)
	n, err := s.gave(n, len(s.unsent), errno)
	if s.unsent = s.unsent[n:]; len(s.unsent) == 0 || err != nil || s.broken {
		if s.unsent = nil; s.shutWhenSent {
			s.shutWire()
		}
	}
}
