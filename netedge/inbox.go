package netedge

import (
	"encoding/binary"
	"sync"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/sys"
)

// message is work for a loop from outside it: a call, a connection to wake, or else an arrival.
type message struct {
	call    func()
	wake    *Conn
	arrival arrival
}

// inbox carries messages to a loop, and rouses it through an eventfd.
type inbox struct {
	fd     int
	mu     sync.Mutex
	queue  []message
	closed bool
}

// post reports false if the loop has ended.
func (in *inbox) post(m message) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return false
	}
	in.queue = append(in.queue, m)
	if len(in.queue) == 1 {
		var one [8]byte
		binary.NativeEndian.PutUint64(one[:], 1)
		// The counter is never read, as each write is an edge of its own; 2⁶⁴ writes are out of reach.
		_, _ = unix.Write(in.fd, one[:])
	}
	return true
}

// take returns the waiting messages, and keeps spare for the next ones.
func (in *inbox) take(spare []message) []message {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.queue
	in.queue = spare[:0]
	return taken
}

// close turns later messages away.
func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	sys.Close(in.fd)
}
