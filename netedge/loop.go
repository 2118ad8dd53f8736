package netedge

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"seawall/counters"
	"seawall/netedge/internal/account"
	"seawall/netedge/internal/freelist"
	"seawall/netedge/internal/socket"
	"seawall/netedge/internal/stream"
)

// These generations mark the events of descriptors that are not sockets.
const inboxGeneration, listenerGeneration = socket.FirstGeneration - 2, socket.FirstGeneration - 1

// loop is one epoll instance and everything it owns.
type loop struct {
	edge  *Edge
	index int
	inbox inbox
	// now is read once for each round of the loop.
	now    counters.Instant
	pauses pauses
	lag    lag

	poller  socket.Poller
	sockets []*Socket // by descriptor
	scratch []byte
	probe   [1]byte
	tls     stream.Buffers
	// ready holds the connections to attend to next round, without an event.
	ready, spareReady []*Conn
	spareMessages     []message

	conns      atomic.Int32
	deadlines  account.Deadlines
	victims    account.Victims
	refusals   map[string]*refusalCount
	handshakes handshakes
	listeners  map[int]*Listener // by descriptor
	nextPeer   int
	// pools are those that may hold idle upstream connections.
	pools []*pool
	// branches serve the connections without a socket, and offloaded counts the tasks inside Conn.Offload.
	branches  []*task
	offloaded int
	freeConns freelist.List[*Conn]
	freeTasks freelist.List[*task]

	resumeAcceptingAt, retireIdleAt, tidyAt counters.Instant
	draining, stopped                       bool
	drained                                 chan struct{}
}

// watch starts the events of a socket that the poller has adopted.
func (l *loop) watch(s *Socket, connecting bool) error {
	if missing := int(s.stream.FD) + 1 - len(l.sockets); missing > 0 {
		l.sockets = append(l.sockets, make([]*Socket, missing)...)
	}
	l.sockets[s.stream.FD] = s
	return s.stream.Watch(connecting)
}

func (l *loop) close(s *Socket, end func(fd int)) {
	s.stream.Close(end)
	if fd := uint(s.stream.FD); fd < uint(len(l.sockets)) {
		l.sockets[fd] = nil
	}
}

func (l *loop) socketOf(event *unix.EpollEvent) *Socket {
	if int(event.Fd) < len(l.sockets) {
		if s := l.sockets[event.Fd]; s != nil && s.stream.Generation == uint32(event.Pad) {
			return s
		}
	}
	return nil
}

// clients yields the open client connections.
func (l *loop) clients(yield func(*Conn) bool) {
	for _, s := range l.sockets {
		if s != nil && s.origin == nil && !yield(s.owner) {
			return
		}
	}
}

// schedule has a connection attended to after the others have had their turn.
func (l *loop) schedule(c *Conn) {
	if c != nil && !c.scheduled {
		c.scheduled = true
		l.ready = append(l.ready, c)
	}
}

// message is work for a loop from outside it: a call, a connection to wake, or else a client that another loop admitted.
type message struct {
	call     func()
	wake     *Conn
	fd       int
	listener *Listener
	client   account.Client
}

// inbox carries messages to a loop, and wakes it through an eventfd.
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

func (in *inbox) holdsMail() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.queue) > 0
}

// take returns the waiting messages, and keeps spare for the next ones. After the last take, posts fail.
func (in *inbox) take(spare []message, last bool) []message {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.queue
	in.queue, in.closed = spare[:0], last
	return taken
}
