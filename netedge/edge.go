package netedge

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"weak"

	"seawall/counters"
	"seawall/netedge/internal/account"
	"seawall/netedge/internal/recent"
	"seawall/netedge/internal/ticket"
	"seawall/netedge/offload"
)

// Options configure an [Edge].
type Options struct {
	Table *counters.Table
	Log   *slog.Logger
	// MaxConns caps the client connections of all listeners. At the cap a newcomer takes the place
	// of the least useful connection, or is reset if all are useful.
	MaxConns int
	// SocketQueue roughly caps the bytes that wait in the kernel for a client to make room, and for us to take from an upstream.
	SocketQueue int
	// Loops is the number of event loops; GOMAXPROCS if zero.
	Loops int
	// Clock is the table's clock if nil. The jumps of another are not taken for pauses of the process.
	Clock func() counters.Instant
	// KeepProcessors lets a busy loop hold on to its Go processor while it waits. The program must have one to spare.
	KeepProcessors bool

	withoutRing, watchPauses bool
}

// Edge is a set of event loops and the listeners that feed them.
type Edge struct {
	table       *counters.Table
	log         *slog.Logger
	clock       func() counters.Instant
	lookUp      func(ctx context.Context, address string) ([]netip.AddrPort, error)
	lookUps     offload.Pool
	socketQueue int
	loops       []*loop
	running     sync.WaitGroup
	ended       atomic.Bool
	slots       account.Slots
	// refused holds who was refused for what.
	refused      recent.Set
	serverTLS    *tls.Config
	evidence     evidence
	floodedUntil atomic.Int64
	handshaking  sync.RWMutex
	// ticketKey serves the listeners that have no secret.
	ticketKey ticket.Key

	mu        sync.Mutex
	listeners []*Listener
	// servers last for as long as an Upstream or a socket leads to them.
	servers map[string]weak.Pointer[server]
}

// Loops returns the number of event loops, which bounds [Conn.Loop].
func (e *Edge) Loops() int { return len(e.loops) }

// Now reads the edge's clock.
func (e *Edge) Now() counters.Instant { return e.clock() }

// SetMaxConns changes [Options.MaxConns].
func (e *Edge) SetMaxConns(limit int) { e.slots.Cap.Store(int64(limit)) }

// Open returns the number of connections and streams that count against the cap.
func (e *Edge) Open() int { return int(e.slots.Taken.Load()) }

// onEachLoop runs work on one loop after the other, and returns when all have done it.
func (e *Edge) onEachLoop(work func(*loop)) {
	for i, l := range e.loops {
		e.Visit(i, func() { work(l) })
	}
}

// Visit runs brief work on a loop, where it may touch that loop's state, and waits for it. After
// Shutdown it does nothing.
func (e *Edge) Visit(loop int, work func()) {
	done := make(chan struct{})
	if e.loops[loop].inbox.post(message{call: func() { defer close(done); work() }}) {
		<-done
	}
}
