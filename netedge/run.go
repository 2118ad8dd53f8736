package netedge

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/recent"
	"seawall/netedge/internal/resolve"
	"seawall/netedge/internal/socket"
	"seawall/netedge/internal/sys"
	"seawall/netedge/internal/ticket"
	"seawall/netedge/offload"
)

const (
	eventBatch  = 256
	scratchSize = 128 << 10
	// tidyEvery is how often a loop gives back spare memory, and so the longest it sleeps.
	tidyEvery = 30 * time.Second
)

// Start runs the event loops until [Edge.Shutdown].
func Start(options Options) (*Edge, error) {
	e := &Edge{
		table: options.Table, log: options.Log, clock: options.Clock, socketQueue: options.SocketQueue,
		lookUp: resolve.LookUp, lookUps: offload.Pool{Workers: 64, Queue: 1024}, servers: map[string]weak.Pointer[server]{},
		refused: make(recent.Set, 1<<14), serverTLS: newServerTLS(), evidence: newEvidence(options.Table), ticketKey: ticket.NewKey(nil),
	}
	if e.clock == nil {
		e.clock, options.watchPauses = e.table.Now, true
	}
	e.SetMaxConns(options.MaxConns)
	options.Loops = cmp.Or(options.Loops, runtime.GOMAXPROCS(0))
	for range options.Loops {
		if err := e.addLoop(&options); err != nil {
			for _, l := range e.loops {
				l.release()
			}
			return nil, fmt.Errorf("starting an event loop: %w", err)
		}
	}
	for _, l := range e.loops {
		e.running.Go(l.run)
	}
	return e, nil
}

func (e *Edge) addLoop(options *Options) (err error) {
	l := &loop{
		edge: e, index: len(e.loops), now: e.clock(), scratch: make([]byte, scratchSize),
		resumeAcceptingAt: Never, listeners: map[int]*Listener{}, refusals: map[string]*refusalCount{}, drained: make(chan struct{}, 1),
	}
	l.victims.Loops, l.poller.KeepProcessor = options.Loops, options.KeepProcessors
	l.handshakes.prepare(options.Loops)
	l.pauses.watched = options.watchPauses
	l.poller.FellShort = func(fd int32) { l.schedule(l.sockets[fd].owner) }
	e.loops = append(e.loops, l)
	l.inbox.fd, err = unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err = cmp.Or(err, l.poller.Open(!options.withoutRing)); err != nil {
		return err
	}
	return l.poller.Control(unix.EPOLL_CTL_ADD, l.inbox.fd, unix.EPOLLIN|unix.EPOLLET, inboxGeneration)
}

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

func (l *loop) run() {
	defer l.release()
	buffer := make([]unix.EpollEvent, eventBatch)
	for !l.stopped || l.offloaded > 0 {
		before, millis := l.now, l.sleepMillis()
		events := l.poller.Wait(buffer, millis)
		l.now = l.edge.clock()
		l.pauses.note(before, l.now, time.Duration(millis)*time.Millisecond)
		hasMail := l.dispatch(events)
		l.fireDeadlines()
		// Twice, so that streams and the connection that carries them can answer each other within a round.
		l.runReady()
		l.runReady()
		l.poller.Flush()
		if hasMail {
			l.readMail(false)
		}
		l.followLag(len(events) == eventBatch)
		l.giveTurns()
		l.tidy()
		l.poller.Flush()
	}
}

func (l *loop) sleepMillis() int {
	if len(l.ready) > 0 {
		return 0
	}
	wait := min(l.deadlines.Earliest(), l.resumeAcceptingAt, l.retireIdleAt, l.tidyAt).Sub(l.now)
	if len(l.deadlines) > 0 {
		wait = min(wait, pauseCheck)
	}
	return int((max(wait, 0) + time.Millisecond - 1) / time.Millisecond)
}

// dispatch notes all events before it acts on any, so that a request never picks a pooled upstream
// connection whose stray bytes or closure came in the same batch.
func (l *loop) dispatch(events []unix.EpollEvent) (hasMail bool) {
	lag := l.presentLag()
	for i := range events {
		s := l.socketOf(&events[i])
		if s == nil {
			continue
		}
		s.stream.Note(events[i].Events)
		if lag > 0 && s.origin != nil && s.owner != nil && s.owner.task != nil {
			s.owner.task.lag += lag
		}
	}
	for group := range slices.Chunk(events, socket.EventsAtOnce) {
		l.readAhead(group)
		hasMail = l.act(group, min(len(events), acceptBatch)) || hasMail
		l.poller.KeepUnread()
		l.poller.Flush()
	}
	return hasMail
}

func (l *loop) readAhead(events []unix.EpollEvent) {
	if len(events) < 2 {
		return
	}
	for i := range events {
		if s := l.socketOf(&events[i]); s != nil && events[i].Events&unix.EPOLLIN != 0 && s.owner != nil && s.owner.state != closing {
			s.stream.WantAhead()
		}
	}
	l.poller.ReadAhead()
}

func (l *loop) act(events []unix.EpollEvent, accepts int) (hasMail bool) {
	for i := range events {
		event := &events[i]
		l.warm(events[i+1:])
		switch s := l.socketOf(event); {
		case s != nil && s.owner != nil:
			l.attend(s.owner)
		case s != nil && s.stream.HasInput():
			s.Close() // it is pooled
		case event.Pad == listenerGeneration:
			l.accept(int(event.Fd), accepts)
		case event.Pad == inboxGeneration:
			hasMail = true
		}
	}
	return hasMail
}

// attend lets a connection make what progress it can.
func (l *loop) attend(c *Conn) {
	defer l.contain(c)
	if c.task == nil {
		c.stream.Flush()
		if c.stream.Unsent() > 0 && !c.flushing {
			l.checkFlush(c) // its last reply fell short after it had been parked
		}
	}
	switch {
	case c.task != nil:
		l.resume(c)
	case c.state == closing:
		l.linger(c)
	case c.state == awaitingTurn && c.PeerClosed():
		l.drop(c, sys.Close)
	case c.state != unused && c.state != awaitingTurn:
		l.listen(c)
	}
}

func (l *loop) fireDeadlines() {
	for a := l.deadlines.PopDue(l.now); a != nil; a = l.deadlines.PopDue(l.now) {
		switch c, later := connOf(a), l.pauses.postpone(a.Deadline()); {
		case c.task != nil:
			l.attend(c)
		case later > l.now:
			l.deadlines.Set(a, later)
		default:
			l.expire(c)
		}
	}
	if l.now >= l.retireIdleAt {
		l.retireIdle()
	}
}

func (l *loop) runReady() {
	due := l.ready
	l.ready = l.spareReady[:0]
	for _, c := range due {
		c.scheduled = false
		l.attend(c)
	}
	clear(due)
	l.spareReady = due
}

func (l *loop) readMail(last bool) {
	messages := l.inbox.take(l.spareMessages, last)
	for i := range messages {
		l.handle(&messages[i])
	}
	clear(messages)
	l.spareMessages = messages
}

func (l *loop) handle(m *message) {
	defer l.contain(nil)
	switch {
	case m.call != nil:
		m.call()
	case m.wake != nil:
		l.attend(m.wake)
	default:
		c := l.newcomer(m.fd, m.listener)
		c.account.Client = m.client
		l.enterRoom(c)
	}
}

func (l *loop) tidy() {
	if len(l.edge.loops) > 1 {
		l.victims.Publish(l.now)
	}
	if l.now >= l.resumeAcceptingAt {
		l.resumeAccepting()
	}
	if l.now >= l.tidyAt {
		l.tidyAt = l.now.Add(tidyEvery)
		l.trimSpares(false)
	}
	if l.draining && l.conns.Load() == 0 && len(l.drained) == 0 {
		l.drained <- struct{}{}
	}
}

func (l *loop) trimSpares(all bool) {
	l.freeConns.Trim(all, func(*Conn) {})
	l.freeTasks.Trim(all, func(t *task) { t.stop() })
	l.poller.TrimPipes(all)
}

// Shed frees memory. It evicts up to n stalled connections, and gives back the spare buffers and stacks.
func (e *Edge) Shed(n int) (evicted int) {
	// Each loop gives an even share, and then makes up for those that could not.
	for _, share := range []int{n / len(e.loops), n} {
		e.onEachLoop(func(l *loop) {
			for goal := min(evicted+share, n); evicted < goal && l.evictStalled(); {
				evicted++
			}
		})
	}
	// By now the requests of those connections have ended.
	e.onEachLoop(func(l *loop) { l.trimSpares(true) })
	return evicted
}

// stop resets every connection and ends the loop.
func (l *loop) stop() (cut int) {
	l.stopped = true
	for c := range l.clients {
		cut++
		l.drop(c, sys.Reset)
	}
	for _, t := range l.branches {
		l.drop(t.conn, sys.Reset)
	}
	for len(l.ready) > 0 {
		l.runReady()
	}
	return cut
}

func (l *loop) release() {
	l.readMail(true)
	for _, s := range l.sockets {
		if s != nil {
			s.Close()
		}
	}
	l.trimSpares(true)
	l.poller.Close()
	sys.Close(l.inbox.fd)
}
