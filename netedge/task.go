package netedge

import (
	"iter"
	"time"

	"seawall/netedge/internal/sys"
)

const (
	headReadSize = 32 << 10
	// keptInput is the most memory that a spare task keeps for input.
	keptInput = 2 * headReadSize
)

// task is a coroutine that serves one connection at a time, and the buffer of its input.
type task struct {
	conn           *Conn
	input          []byte
	offset         int
	readFromBuffer bool
	// upstream is the socket that the connection is using, so that it cannot outlive the task.
	upstream *Socket
	// sentBefore is the connection's count of sent bytes when the task began.
	sentBefore int64
	// lag is how long the events of its upstream sockets have waited for the loop.
	lag  time.Duration
	next Next
	// awaited is what the connection was last listed as stalled for.
	awaited Awaited
	// carrier is the connection of a stream. It may be used only while the channel says that it is Held.
	carrier *Conn
	branch  int // a stream's index in loop.branches
	// work, if set, runs in place of the protocol.
	work func(*Conn) Next
	// away is set while the coroutine is with the worker for handshakes.
	away bool

	// stack and state are what the coroutine will touch when it next runs.
	stack, state region

	// run continues the coroutine until it suspends; it yields true when a connection is done.
	run     func() (done, alive bool)
	suspend func(done bool) bool
	stop    func()
}

func newTask() *task {
	t := &task{}
	t.run, t.stop = iter.Pull(func(yield func(bool) bool) {
		t.suspend = yield
		for more := true; more; more = yield(true) {
			t.noteStack()
			t.serve()
		}
	})
	return t
}

// serve handles requests for as long as whole heads are buffered.
func (t *task) serve() {
	c := t.conn
	defer c.loop.contain(c)
	isStream := c.stream.Channel != nil
	switch {
	case t.work != nil:
		t.next = t.work(c)
		return
	case isStream && (c.Broken() || !c.stream.Open):
		t.next = Abort // cancelled before it began
		return
	}
	for {
		protocol := c.Rules().Protocol
		t.next = protocol.Serve(c)
		rest := c.Buffered()
		if t.next != KeepAlive || isStream || len(rest) == 0 || protocol.Scan(rest, 0) != HeadWhole || c.Yield() != nil {
			return
		}
		if t.offset > len(rest) {
			t.input, t.offset = append(t.input[:0], rest...), 0
		}
	}
}

// giveTask readies a task for the connection, which resume then runs.
func (l *loop) giveTask(c *Conn, state connState, input []byte) {
	t, ok := l.freeTasks.Take()
	if !ok {
		t = newTask()
	}
	t.conn, t.input, t.offset, t.sentBefore = c, append(t.input[:0], input...), 0, c.stream.Sent
	c.task, c.state = t, state
}

// resume runs the connection's task until it waits. Once the task is done, resume acts on its Next.
func (l *loop) resume(c *Conn) {
	if c.task.away {
		return
	}
	if done, _ := c.task.run(); !done {
		if c.task.away {
			l.sendAway(c)
		}
		return
	}
	s, next, rest := &c.stream, c.task.next, c.Buffered()
	if !s.Open {
		next = Abort
	}
	switch {
	case next == Abort:
		s.Flush()
	case next != KeepAlive && s.Channel == nil:
		s.CloseWrite()
	}
	c.flushing = c.flushing || s.Sent-c.task.sentBefore > largeReply || s.Unsent() > 0
	l.retireTask(c)
	if s.Channel != nil {
		c.Channel().End(next)
	}
	switch {
	case !s.Open:
		l.recycle(c)
	case next == Abort || s.Channel != nil:
		l.drop(c, sys.Reset)
	case next == KeepAlive && c.state == shakingHands:
		l.victims.Remove(&c.account)
		l.enter(c, awaitingHead, c.Rules().HeaderTimeout)
		l.schedule(c)
		l.examine(c, nil, 0)
	case next == KeepAlive:
		l.park(c, rest)
	case next == Close && !c.flushing && s.Plain() && len(rest) == 0 && (!s.Readable || s.PeerClosed):
		l.drop(c, sys.Close)
	default:
		l.beginClosing(c)
	}
}

// retireTask leaves the task's input in place until the next giveTask.
func (l *loop) retireTask(c *Conn) {
	t := c.task
	if t.upstream != nil {
		t.upstream.Reset()
	}
	if t.carrier != nil {
		last := len(l.branches) - 1
		l.branches[t.branch], l.branches[last].branch = l.branches[last], t.branch
		l.branches[last], l.branches = nil, l.branches[:last]
	}
	if cap(t.input) > keptInput {
		t.input = nil
	}
	c.HoldSpool(false)
	c.task, t.conn, t.carrier, t.work = nil, nil, nil, nil
	l.freeTasks.Put(t)
}
