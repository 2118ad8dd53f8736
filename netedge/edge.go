package netedge

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"seawall/counters"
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
	// Clock is the table's clock if nil.
	Clock func() counters.Instant
	// KeepProcessors lets a busy loop hold on to its Go processor while it waits. The program must have one to spare.
	KeepProcessors bool

	withoutRing bool
}

// Edge is a set of event loops and the listeners that feed them.
type Edge struct {
	table    *counters.Table
	log      *slog.Logger
	clock    func() counters.Instant
	lookUp   func(address string) ([]netip.AddrPort, error)
	loops    []*loop
	running  sync.WaitGroup
	maxConns atomic.Int64
	open     atomic.Int64
	ended    atomic.Bool
	reported recentRefusals
	quitters quitters

	socketQueue                 int
	keepProcessors, withoutRing bool

	mu        sync.Mutex
	listeners []*Listener
	// servers last for as long as an Upstream or a socket leads to them.
	servers map[string]weak.Pointer[server]
}

// Start runs the event loops until [Edge.Shutdown].
func Start(options Options) (*Edge, error) {
	e := &Edge{table: options.Table, log: options.Log, clock: options.Clock, lookUp: lookUp, servers: map[string]weak.Pointer[server]{}}
	e.socketQueue, e.keepProcessors, e.withoutRing = options.SocketQueue, options.KeepProcessors, options.withoutRing
	if e.clock == nil {
		e.clock = e.table.Now
	}
	e.SetMaxConns(options.MaxConns)
	count := options.Loops
	if count == 0 {
		count = runtime.GOMAXPROCS(0)
	}
	for index := range count {
		l, err := newLoop(e, index)
		if err != nil {
			for _, made := range e.loops {
				made.release()
			}
			return nil, fmt.Errorf("starting an event loop: %w", err)
		}
		e.loops = append(e.loops, l)
	}
	for _, l := range e.loops {
		e.running.Go(l.run)
	}
	return e, nil
}

// Loops returns the number of event loops, which bounds [Conn.Loop].
func (e *Edge) Loops() int { return len(e.loops) }

// Now reads the edge's clock.
func (e *Edge) Now() counters.Instant { return e.clock() }

// SetMaxConns changes [Options.MaxConns].
func (e *Edge) SetMaxConns(limit int) { e.maxConns.Store(int64(limit)) }

// Shutdown stops accepting and lets open requests finish. When ctx ends it resets the connections
// that remain, and returns their number. Call it once.
func (e *Edge) Shutdown(ctx context.Context) (cut int) {
	e.mu.Lock()
	listeners := e.listeners
	e.mu.Unlock()
	for _, listener := range listeners {
		listener.Close()
	}
	e.onEachLoop((*loop).drain)
	for _, l := range e.loops {
		select {
		case <-l.drained:
		case <-ctx.Done():
		}
	}
	e.onEachLoop(func(l *loop) { cut += l.stop() })
	e.running.Wait()
	e.ended.Store(true)
	return cut
}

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
	if e.loops[loop].inbox.post(message{call: func() { work(); close(done) }}) {
		<-done
	}
}
