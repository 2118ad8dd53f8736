package socket

import (
	"bytes"

	"seawall/netedge/internal/sys"
)

const (
	// PostSize is the most that is cheaper to copy into the outbox than to send at once.
	PostSize   = 4 << 10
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
	o := &s.poller.outbox
	// If the peer may be gone, the sender needs to see the failure now.
	worthIt := size > 0 && size <= PostSize && !s.PeerClosed && !s.Broken
	if s.posted && (!worthIt || o.posts[len(o.posts)-1].socket != s) || len(o.posts) == sys.BatchSize || len(o.text) > outboxSize-PostSize {
		s.poller.Flush()
	}
	if !worthIt || !s.Writable {
		return false
	}
	start := len(o.text)
	o.text = append(append(append(o.text, parts[0]...), parts[1]...), parts[2]...)
	s.Sent += int64(size)
	if s.posted {
		last := &o.posts[len(o.posts)-1]
		last.bytes = o.text[start-len(last.bytes):]
	} else {
		s.posted, o.posts = true, append(o.posts, posting{s, o.text[start:]})
	}
	return true
}

// Flush leaves none of the socket's bytes in the outbox: they have reached the kernel, or are Unsent.
func (s *Socket) Flush() {
	if s.posted {
		s.poller.Flush()
	}
}

// Flush sends the outbox. It only notes failures, and leaves acting on them to the sockets' owners.
func (p *Poller) Flush() {
	o := &p.outbox
	for _, post := range o.posts {
		if post.socket.shutWhenSent {
			p.batch.SendLast(post.socket.FD, post.bytes)
		} else {
			p.batch.Send(post.socket.FD, post.bytes)
		}
	}
	p.batch.Run()
	for i, post := range o.posts {
		s := post.socket
		s.posted = false
		n, errno := p.batch.Result(i)
		if n == len(post.bytes) {
			continue
		}
		s.Sent -= int64(len(post.bytes))
		if _, err := s.noteSent(n, len(post.bytes), errno); err != nil {
			s.fail()
		} else {
			s.unsent = bytes.Clone(post.bytes[n:])
		}
		p.FellShort(s.FD)
	}
	clear(o.posts)
	o.posts, o.text = o.posts[:0], o.text[:0]
}
