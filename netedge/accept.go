package netedge

import (
	"net/netip"
	"slices"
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

// gate is a listening socket, which every loop watches.
type gate struct {
	fd       int
	listener *Listener
}

// arrival is an admitted connection on its way to a loop. It already counts in Edge.open.
type arrival struct {
	fd       int
	listener *Listener
	client
}

func (l *loop) watchGate(g gate) error {
	return l.control(unix.EPOLL_CTL_ADD, g.fd, unix.EPOLLIN|unix.EPOLLEXCLUSIVE, gateGeneration)
}

func (l *loop) ignoreGate(g gate) {
	_ = l.control(unix.EPOLL_CTL_DEL, g.fd, 0, 0) // fails only if it was not being watched
}

func (l *loop) addGates(listener *Listener) error {
	for _, fd := range listener.fds {
		l.gates = append(l.gates, gate{fd, listener})
		if err := l.watchGate(gate{fd, listener}); err != nil {
			return err
		}
	}
	return nil
}

// removeGates first takes the connections that the kernel has completed, as closing would reset them.
func (l *loop) removeGates(listener *Listener) {
	for _, fd := range listener.fds {
		l.accept(fd, backlogLimit)
		l.ignoreGate(gate{fd, listener})
	}
	l.gates = slices.DeleteFunc(l.gates, func(g gate) bool { return g.listener == listener })
}

func (l *loop) accept(gateFD, limit int) {
	index := slices.IndexFunc(l.gates, func(g gate) bool { return g.fd == gateFD })
	if index < 0 {
		return
	}
	listener := l.gates[index].listener
	for attempt := range limit {
		switch fd, peer, errno := sys.Accept(gateFD); errno {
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
	for _, g := range l.gates {
		l.ignoreGate(g)
	}
	l.reopenGates = l.now.Add(acceptPause)
	if l.edge.reported.startsRun(&Refusal{Client: netip.IPv4Unspecified(), Reason: "descriptors"}, l.now) {
		l.edge.log.Warn("new connections must wait; raise the open-file limit or lower --max-conns", "error", cause.Error())
	}
}

func (l *loop) resumeAccepting() {
	l.reopenGates = Never
	for _, g := range l.gates {
		l.ignoreGate(g)
		if l.watchGate(g) != nil {
			l.reopenGates = l.now.Add(acceptPause)
		}
	}
}

func (l *loop) arrive(fd int, peer netip.AddrPort, listener *Listener) {
	rules := listener.rules.Load()
	if rules.TrustedOnly && !rules.Trusted.Contains(peer.Addr()) && !rules.Allow.Contains(peer.Addr()) {
		l.refuse(peer.Addr(), causeUntrusted)
		sys.Reset(fd)
		return
	}
	who, ok := l.admit(peer, rules)
	if !ok {
		sys.Reset(fd)
		return
	}
	a := arrival{fd, listener, who}
	if host := l.chooseHost(l.edge.overfull(l.edge.open.Add(1))); host == l || !host.inbox.post(message{arrival: a}) {
		l.seat(&a)
	}
}

func (e *Edge) overfull(open int64) bool {
	limit := e.maxConns.Load()
	return limit > 0 && open > limit
}

// chooseHost picks the loop for a newcomer: one with the best victim if slots are short, and
// otherwise a less busy one.
func (l *loop) chooseHost(full bool) *loop {
	loops := l.edge.loops
	if len(loops) == 1 {
		return l
	}
	l.nextPeer = (l.nextPeer + 1) % len(loops)
	if full {
		host, best := l, l.victims.rank(l.now)
		for i := range loops {
			if other := loops[(l.nextPeer+i)%len(loops)]; other != l {
				if rank := other.victims.publishedRank(l.now); rank > best {
					host, best = other, rank
				}
			}
		}
		return host
	}
	if other := loops[l.nextPeer]; l.conns.Load() > other.conns.Load()+imbalance {
		return other
	}
	return l
}

// seat gives an arrival its place in the waiting room.
func (l *loop) seat(a *arrival) {
	if l.stopped || l.edge.overfull(l.edge.open.Load()) && !l.makeRoomFor(a) {
		l.turnAway(a)
		return
	}
	c := l.takeConn()
	if l.watch(&c.Socket, a.fd, false) != nil {
		l.turnAway(a)
		return
	}
	l.conns.Add(1)
	c.owner, c.listener, c.client = c, a.listener, a.client
	rules := c.Rules()
	if rules.ProxyProtocol && c.trusted {
		l.enter(c, awaitingProxyHeader, rules.HeaderTimeout)
		return
	}
	l.greet(c, nil, rules.HeaderTimeout)
}

func (l *loop) turnAway(a *arrival) {
	l.refuse(a.peer.Addr(), causeFull)
	a.releaseSlots()
	l.edge.open.Add(-1)
	sys.Reset(a.fd)
}
