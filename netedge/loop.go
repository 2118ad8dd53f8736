package netedge

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"seawall/counters"
	"seawall/netedge/internal/sys"
)

const (
	eventBatch  = 256
	scratchSize = 128 << 10
	// tidyEvery is how often a loop gives back spare memory, and so the longest it sleeps.
	tidyEvery = 30 * time.Second
	// busyWaitMillis is the longest that a busy loop waits without telling the Go scheduler.
	busyWaitMillis = 2

	// Sockets count their generations from firstGeneration; the ones below mark other descriptors.
	inboxGeneration = 0
	gateGeneration  = 1
	firstGeneration = 2
)

// loop is one epoll instance and everything it owns.
type loop struct {
	edge  *Edge
	index int
	epoll int
	inbox inbox
	// now is read once for each round of the loop.
	now counters.Instant

	sockets    []*Socket // by descriptor
	generation uint32
	timers     timerHeap
	scratch    []byte
	batch      sys.Batch
	outbox     outbox
	ahead      readAhead
	// busy is set if the last wait brought events.
	busy  bool
	probe [1]byte
	// joined and sealed hold plain and cipher text for the length of one Send.
	joined, sealed []byte
	// ready holds the connections to attend to next round, without an event.
	ready, spareReady []*Conn
	spareMessages     []message

	gates       []gate
	reopenGates counters.Instant
	nextPeer    int
	conns       atomic.Int32
	victims     victims
	turnover    turnover
	refusals    map[string]*refusalCount
	handshakes  handshakes
	// dialled are the servers to which the loop may hold idle connections.
	dialled []weak.Pointer[server]
	// branches are the connections without a socket.
	branches     map[*Conn]struct{}
	freeConns    freeList[*Conn]
	freeTasks    freeList[*task]
	pipes        pipePool
	nextTidy     counters.Instant
	draining     bool
	drained      chan struct{}
	drainedShown bool
	stopped      bool
}

func newLoop(e *Edge, index int) (*loop, error) {
	l := &loop{
		edge: e, index: index, now: e.clock(), scratch: make([]byte, scratchSize), reopenGates: Never,
		refusals: map[string]*refusalCount{}, drained: make(chan struct{}), generation: firstGeneration,
		branches: map[*Conn]struct{}{},
	}
	l.outbox.text = make([]byte, 0, outboxSize)
	var err error
	if l.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, err
	}
	if l.inbox.fd, err = unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC); err == nil {
		err = l.control(unix.EPOLL_CTL_ADD, l.inbox.fd, unix.EPOLLIN|unix.EPOLLET, inboxGeneration)
	}
	if err != nil {
		l.release()
		return nil, err
	}
	if !e.withoutRing {
		_ = l.batch.UseRing() // it only saves system calls
	}
	return l, nil
}

func (l *loop) control(operation, fd int, events, generation uint32) error {
	return unix.EpollCtl(l.epoll, operation, fd, &unix.EpollEvent{Events: events, Fd: int32(fd), Pad: int32(generation)})
}

func (l *loop) run() {
	defer l.release()
	buffer := make([]unix.EpollEvent, eventBatch)
	for !l.stopped {
		n, err := l.wait(buffer)
		if err != nil && !errors.Is(err, unix.EINTR) {
			panic("netedge: epoll_wait: " + err.Error())
		}
		l.now = l.edge.clock()
		hasMail := l.dispatch(buffer[:max(n, 0)])
		l.fireTimers()
		l.beginHandshake()
		// Twice, so that streams and the connection that carries them can answer each other within a round.
		l.runReady()
		l.runReady()
		if l.sendPosts(); hasMail {
			l.readMail()
		}
		l.keepHouse()
		l.sendPosts()
	}
}

// wait spares a busy loop the scheduler's handling of a blocking call. That has the runtime's monitor
// take the loop's processor away every 10 ms, and then wake dozens of times.
func (l *loop) wait(buffer []unix.EpollEvent) (n int, err error) {
	if sleep := l.sleepMillis(); sleep == 0 || l.busy && l.edge.keepProcessors {
		n, err = sys.EpollWait(l.epoll, buffer, min(sleep, busyWaitMillis))
	} else {
		n, err = unix.EpollWait(l.epoll, buffer, sleep)
	}
	l.busy = n > 0 || err != nil
	return n, err
}

func (l *loop) sleepMillis() int {
	if len(l.ready) > 0 || l.handshakes.anyWaiting() {
		return 0
	}
	wait := min(l.timers.earliest(), l.reopenGates, l.nextTidy).Sub(l.now)
	return int((max(wait, 0) + time.Millisecond - 1) / time.Millisecond)
}

// dispatch notes all events before it acts on any, so that a request never picks a pooled upstream
// connection whose stray bytes or closure came in the same batch.
func (l *loop) dispatch(events []unix.EpollEvent) (hasMail bool) {
	for i := range events {
		if s := l.socketOf(&events[i]); s != nil {
			s.note(events[i].Events)
		}
	}
	for group := range slices.Chunk(events, eventsAtOnce) {
		l.readAhead(group)
		hasMail = l.act(group, min(len(events), acceptBatch)) || hasMail
		l.ahead.keepUntaken()
		l.sendPosts()
	}
	return hasMail
}

func (l *loop) act(events []unix.EpollEvent, accepts int) (hasMail bool) {
	for i := range events {
		event := &events[i]
		l.warm(events[i+1:])
		switch s := l.socketOf(event); {
		case s != nil && s.owner != nil:
			l.attend(s.owner)
		case s != nil && s.readable:
			s.Close()
		case event.Pad == gateGeneration:
			l.accept(int(event.Fd), accepts)
		case event.Pad == inboxGeneration:
			hasMail = true
		}
	}
	return hasMail
}

func (l *loop) socketOf(event *unix.EpollEvent) *Socket {
	if int(event.Fd) < len(l.sockets) {
		if s := l.sockets[event.Fd]; s != nil && s.generation == uint32(event.Pad) {
			return s
		}
	}
	return nil
}

// attend lets a connection make what progress it can.
func (l *loop) attend(c *Conn) {
	if c.task == nil {
		if c.settle(); c.unsent != nil && !c.flushing {
			l.checkFlush(c) // its last reply fell short after it had been parked
		}
	}
	switch {
	case c.task != nil:
		l.resume(c)
	case c.state == closing:
		l.linger(c)
	case c.state != unused && c.state != awaitingTurn:
		l.listen(c)
	}
}

func (l *loop) fireTimers() {
	for s := l.timers.popDue(l.now); s != nil; s = l.timers.popDue(l.now) {
		switch c := s.owner; {
		case c == nil:
			s.Close()
		case c.task != nil:
			l.resume(c)
		default:
			l.expire(c)
		}
	}
}

// schedule has a connection attended to after the others have had their turn.
func (l *loop) schedule(c *Conn) {
	if !c.scheduled {
		c.scheduled = true
		l.ready = append(l.ready, c)
	}
}

func (l *loop) runReady() {
	if len(l.ready) == 0 {
		return
	}
	due := l.ready
	l.ready = l.spareReady[:0]
	for _, c := range due {
		c.scheduled = false
		l.attend(c)
	}
	clear(due)
	l.spareReady = due
}

func (l *loop) readMail() {
	messages := l.inbox.take(l.spareMessages)
	for i := range messages {
		switch m := &messages[i]; {
		case m.call != nil:
			m.call()
		case m.wake != nil:
			l.attend(m.wake)
		default:
			l.seat(&m.arrival)
		}
	}
	clear(messages)
	l.spareMessages = messages
}

func (l *loop) keepHouse() {
	if len(l.edge.loops) > 1 {
		l.victims.publish(l.now)
	}
	if l.now >= l.reopenGates {
		l.resumeAccepting()
	}
	if l.now >= l.nextTidy {
		l.nextTidy = l.now.Add(tidyEvery)
		l.freeConns.trim(func(*Conn) {})
		l.freeTasks.trim(endTask)
		l.pipes.free.trim(pipe.close)
	}
	if l.draining && !l.drainedShown && l.conns.Load() == 0 {
		l.drainedShown = true
		close(l.drained)
	}
}

// clients yields the open client connections.
func (l *loop) clients(yield func(*Conn) bool) {
	for _, s := range l.sockets {
		if s != nil && s.owner != nil && s == &s.owner.Socket && !yield(s.owner) {
			return
		}
	}
}

// stop resets every connection and ends the loop.
func (l *loop) stop() (cut int) {
	l.stopped = true
	for c := range l.clients {
		cut++
		l.drop(c, (*Socket).Reset)
	}
	for c := range l.branches {
		l.drop(c, nil)
	}
	for len(l.ready) > 0 {
		l.runReady()
	}
	return cut
}

func (l *loop) release() {
	l.inbox.close()
	l.readMail()
	for _, s := range l.sockets {
		if s != nil {
			s.Close()
		}
	}
	l.freeTasks.empty(endTask)
	l.pipes.free.empty(pipe.close)
	l.batch.Close()
	sys.Close(l.epoll)
}
