package netedge

import (
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/sys"
)

const (
	// acceptBatch keeps a flood of connections from starving the open ones, and the reverse.
	acceptBatch = 64
	// backlogLimit bounds the connections taken from a listener that is closing.
	backlogLimit = 4096
	acceptPause  = 50 * time.Millisecond
	// imbalance is how many more connections than another a loop may hold before it passes one on.
	imbalance = 2
)

func (l *loop) watchListener(fd int) error {
	return l.poller.Control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN|unix.EPOLLEXCLUSIVE, listenerGeneration)
}

func (l *loop) ignoreListener(fd int) {
	_ = l.poller.Control(unix.EPOLL_CTL_DEL, fd, 0, 0) // fails only if it was not being watched
}

func (l *loop) addListener(listener *Listener) (err error) {
	for _, fd := range listener.fds {
		l.listeners[fd] = listener
		err = errors.Join(err, l.watchListener(fd))
	}
	return err
}

// removeListener first takes the connections that the kernel has completed, as closing would reset them.
func (l *loop) removeListener(listener *Listener) {
	for _, fd := range listener.fds {
		l.accept(fd, backlogLimit)
		l.ignoreListener(fd)
		delete(l.listeners, fd)
	}
}

func (l *loop) accept(listenerFD, limit int) {
	listener := l.listeners[listenerFD]
	if listener == nil {
		return
	}
	for attempt := range limit {
		fd, peer, errno := sys.Accept(listenerFD)
		switch errno {
		case 0:
			l.arrive(fd, peer, listener)
		case unix.EAGAIN:
			return
		case unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM:
			// Only the first attempt is known to have a connection waiting.
			if attempt == 0 && !l.freeDescriptor() {
				l.pauseAccepting(errno)
			}
			return
		}
	}
}

// pauseAccepting leaves newcomers in the kernel's backlog, where they would wake us without end.
func (l *loop) pauseAccepting(cause unix.Errno) {
	for fd := range l.listeners {
		l.ignoreListener(fd)
	}
	l.resumeAcceptingAt = l.now.Add(acceptPause)
	if l.startsRun(&Refusal{Client: netip.IPv4Unspecified(), Reason: "descriptors"}) {
		l.edge.log.Warn("new connections must wait; raise the open-file limit or lower --max-conns", "error", cause.Error())
	}
}

func (l *loop) resumeAccepting() {
	l.resumeAcceptingAt = Never
	for fd := range l.listeners {
		l.ignoreListener(fd)
		if l.watchListener(fd) != nil {
			l.resumeAcceptingAt = l.now.Add(acceptPause)
		}
	}
}

func (l *loop) newcomer(fd int, listener *Listener) *Conn {
	c := l.takeConn(listener)
	l.poller.Adopt(&c.stream.Socket, fd)
	return c
}

func (l *loop) arrive(fd int, peer netip.AddrPort, listener *Listener) {
	c := l.newcomer(fd, listener)
	defer l.contain(c)
	if !c.admit(peer) {
		l.drop(c, sys.Reset)
		return
	}
	l.edge.slots.Take(&c.account.Client)
	if host := l.chooseHost(); host != l && host.inbox.post(message{fd: fd, listener: listener, client: c.account.Client}) {
		l.recycle(c) // the descriptor and the slots are the host's now
		return
	}
	l.enterRoom(c)
}

// chooseHost picks the loop for a newcomer: one with the best victim if slots are short, and
// otherwise a less busy one.
func (l *loop) chooseHost() *loop {
	if l.edge.slots.OverCap() {
		return l.loopWithVictim()
	}
	if other := l.nextLoop(); l.conns.Load() > other.conns.Load()+imbalance {
		return other
	}
	return l
}

// enterRoom gives an admitted newcomer its place in the waiting room.
func (l *loop) enterRoom(c *Conn) {
	defer l.contain(c)
	if l.stopped || l.edge.slots.OverCap() && !l.makeRoomFor(c) || l.watch(&c.Socket, false) != nil {
		l.expel(&c.account, causeFull)
		return
	}
	l.conns.Add(1)
	if rules := c.Rules(); rules.ProxyProtocol && c.Trusted() {
		l.enter(c, awaitingProxyHeader, rules.HeaderTimeout)
	} else {
		l.greet(c, nil, rules.HeaderTimeout)
	}
}
