package netedge

import (
	"fmt"
	"iter"
	"runtime/debug"
)

// keptInput is the most memory that a spare task keeps for input.
const keptInput = 2 * headReadSize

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
	next       Next
	// awaited is what the connection was last listed as stalled for.
	awaited Awaited
	// carrier is the connection of a stream. It may be used only while the channel says that it is Held.
	carrier *Conn
	// work, if set, runs in place of the protocol.
	work func(*Conn) Next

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
		for {
			t.noteStack()
			t.serve()
			if !yield(true) {
				return
			}
		}
	})
	return t
}

func endTask(t *task) { t.stop() }

// serve handles requests for as long as whole heads are buffered.
func (t *task) serve() {
	c := t.conn
	defer func() {
		if fault := recover(); fault != nil {
			t.next = Abort
			c.home.edge.log.Error("a request crashed; its connection is reset",
				"fault", fmt.Sprint(fault), "stack", string(debug.Stack()))
		}
	}()
	switch {
	case t.work != nil:
		t.next = t.work(c)
		return
	case c.channel != nil && (c.broken || !c.open):
		t.next = Abort // cancelled before it began
		return
	}
	for {
		protocol := c.Rules().Protocol
		t.next = protocol.Serve(c)
		rest := c.Buffered()
		if t.next != KeepAlive || c.channel != nil || len(rest) == 0 || protocol.Scan(rest, 0) != HeadWhole || c.Yield() != nil {
			return
		}
		if t.offset > len(rest) {
			t.input, t.offset = append(t.input[:0], rest...), 0
		}
	}
}

func (l *loop) takeTask(c *Conn, input []byte) *task {
	t, ok := l.freeTasks.take()
	if !ok {
		t = newTask()
	}
	t.conn, t.input, t.offset, t.sentBefore = c, append(t.input[:0], input...), 0, c.sent
	return t
}

// start serves a connection whose input begins with a whole head.
func (l *loop) start(c *Conn, input []byte) {
	c.task, c.state, c.pending = l.takeTask(c, input), serving, nil
	l.victims.remove(c)
	l.resume(c)
}

func (l *loop) resume(c *Conn) {
	t := c.task
	if done, _ := t.run(); !done {
		return
	}
	if t.upstream != nil {
		t.upstream.Reset()
	}
	if t.next != KeepAlive {
		c.settle()
	}
	rest := c.Buffered()
	c.task, t.conn, t.carrier, t.work, c.standing.holdsSpool = nil, nil, nil, nil, false
	c.flushing = c.flushing || c.sent-t.sentBefore > largeReply || c.holdsUnsent()
	if c.channel != nil {
		if !c.open {
			t.next = Abort
		}
		c.channel.End(t.next)
	}
	switch {
	case !c.open:
		l.recycle(c)
	case t.next == Abort || c.channel != nil:
		l.drop(c, (*Socket).Reset)
	case t.next == KeepAlive && c.state == shakingHands:
		l.victims.remove(c)
		l.enter(c, awaitingHead, c.Rules().HeaderTimeout)
		l.examine(c, nil, 0)
		l.schedule(c)
	case t.next == KeepAlive:
		l.park(c, rest)
	case t.next == Close && !c.flushing && c.tls == nil && len(rest) == 0 && (!c.readable || c.peerClosed):
		l.drop(c, (*Socket).Close)
	default:
		l.beginClosing(c)
	}
	if cap(t.input) > keptInput {
		t.input = nil
	}
	l.freeTasks.put(t)
}
