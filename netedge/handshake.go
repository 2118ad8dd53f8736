package netedge

import (
	"container/list"
	"errors"
	"io"
	"runtime"
	"time"

	"seawall/counters"
	"seawall/netedge/internal/hello"
	"seawall/netedge/internal/sys"
	"seawall/netedge/internal/ticket"
	"seawall/netedge/internal/turns"
	"seawall/netedge/offload"
)

const (
	// maxHandshakes caps those under way on one loop. At the cap the oldest makes room.
	maxHandshakes = 1024
	// There, the age of one with evidence from calm times is divided by this.
	knownPatience = 8
	// handedOver is how many the worker has in hand. It need not wait for the loop, and a client with evidence waits for no more.
	handedOver = 8
	// Once a loop has more than crowd waiting, the edge is flooded for floodLasts.
	crowd, floodLasts = 64, 10 * time.Second
)

// handshakes are a loop's. Each costs as much as dozens of requests, so a worker computes them.
type handshakes struct {
	waiting turns.Queue[*Conn]
	// known and others hold those under way, oldest first.
	known, others list.List
	hello         hello.Hello

	worker offload.Pool
	// away counts those that the worker has. The budget is the worker's to touch.
	away   int
	budget turns.Budget
}

// handshake is one client's, from its whole ClientHello on.
type handshake struct {
	place    turns.Place[*Conn]
	underWay *list.Element
	deadline counters.Instant
	// hasTurn lets it leave the loop once.
	hasTurn bool

	// The rest is all that may be touched off the loop.
	edge         *Edge
	rules        *activeRules
	task         *task
	began        counters.Instant
	calm         bool
	standing     ticket.Standing
	fingerprints *hello.Fingerprints
}

var errNoTurn = errors.New("the handshake's turn did not come")

func (h *handshakes) prepare(loops int) {
	h.worker.Workers, h.worker.Queue, h.budget.Percent = 1, handedOver, 75
	if runtime.NumCPU() > loops {
		// The cores are rationed, as in a container. The loop then runs beside its worker, and the kernel stops both if they take too much.
		h.budget.Percent = 50
	}
}

// Flooded reports whether handshakes have lately come faster than they could be made.
func (e *Edge) Flooded() bool { return e.floodedAt(e.clock()) }

// PauseHandshakes lets the workers take no further step while it runs work, which so competes with the loops alone.
func (e *Edge) PauseHandshakes(work func()) {
	e.handshaking.Lock()
	defer e.handshaking.Unlock()
	work()
}

func (e *Edge) floodedAt(now counters.Instant) bool { return int64(now) < e.floodedUntil.Load() }

func (h *handshakes) canBegin() bool { return h.waiting.Len() > 0 && h.away < handedOver }

// forget takes a connection off whichever list it is on.
func (h *handshakes) forget(c *Conn) {
	if c.handshake == nil {
		return
	}
	h.waiting.Remove(&c.handshake.place)
	if e := c.handshake.underWay; e != nil {
		h.known.Remove(e)
		h.others.Remove(e)
	}
	c.handshake = nil
}

// readHello keeps a connection in the room until its ClientHello is whole, and then queues it.
func (l *loop) readHello(c *Conn, data []byte) {
	whole, err := hello.Whole(data)
	if err != nil {
		l.expel(&c.account, causeHandshake)
		return
	}
	l.hold(c, data, HeadAbsent)
	if !whole {
		return
	}
	h := &l.handshakes
	if h.waiting.Len() > crowd {
		l.edge.floodedUntil.Store(int64(l.now.Add(floodLasts)))
	}
	c.state, c.handshake = awaitingTurn, &handshake{place: turns.Place[*Conn]{Item: c, Claim: l.weigh(c), Since: l.now}}
	h.waiting.Add(&c.handshake.place)
}

func (l *loop) giveTurns() {
	for l.handshakes.canBegin() {
		l.giveTurn(l.handshakes.waiting.Take(l.now).Item)
	}
}

func (l *loop) giveTurn(c *Conn) {
	defer l.contain(c)
	if c.PeerClosed() && c.task == nil {
		l.drop(c, sys.Close)
		return
	}
	if c.task == nil {
		l.beginHandshake(c)
	}
	h := c.handshake
	// The wait was ours, so it does not count against the client.
	if h.hasTurn = true; h.deadline != Never && !l.draining {
		h.deadline = h.deadline.Add(l.now.Sub(h.place.Since))
	}
	l.resume(c)
}

func (l *loop) beginHandshake(c *Conn) {
	all, h := &l.handshakes, c.handshake
	if all.known.Len()+all.others.Len() >= maxHandshakes {
		l.expel(&all.stalest(l.now).account, causeEvicted)
	}
	if h.place.Claim.Lane <= turns.Known {
		h.underWay = all.known.PushBack(h)
	} else {
		h.underWay = all.others.PushBack(h)
	}
	l.giveTask(c, shakingHands, nil)
	c.task.work = (*Conn).shakeHands
	h.deadline, h.began, h.calm, h.standing.Line = c.account.Deadline(), l.now, !l.edge.floodedAt(l.now), c.account.Key.Hash()
	h.edge, h.rules, h.task = l.edge, c.listener.rules.Load(), c.task
}

// stalest returns the connection that is to make room for another handshake.
func (h *handshakes) stalest(now counters.Instant) *Conn {
	var victim *Conn
	longest := time.Duration(-1)
	for _, each := range [...]struct {
		oldest   *list.Element
		patience time.Duration
	}{{h.others.Front(), 1}, {h.known.Front(), knownPatience}} {
		if each.oldest == nil {
			continue
		}
		if oldest := each.oldest.Value.(*handshake); now.Sub(oldest.began)/each.patience > longest {
			victim, longest = oldest.place.Item, now.Sub(oldest.began)/each.patience
		}
	}
	return victim
}

func (c *Conn) shakeHands() Next {
	l, h, first := c.loop, c.handshake, c.pending
	c.pending = nil
	state, err := c.stream.Accept(l.edge.serverTLS, &l.tls, first, h)
	l.handshakes.forget(c)
	c.fingerprints, h.rules, h.task = h.fingerprints, nil, nil // TLS 1.2 keeps its configuration, and so h
	if err == nil && state.NegotiatedProtocol == validationProtocol {
		return Linger
	}
	if err == nil {
		l.noteFinished(c, h)
		c.multiplexed = state.NegotiatedProtocol == "h2"
		return KeepAlive
	}
	if errors.Is(err, errNoTurn) {
		return Abort
	}
	l.noteAbandoned(c)
	switch {
	case errors.Is(err, ErrDeadline):
		c.refuseSlow(causeSlowHead)
		return Abort
	case c.stream.Open && !c.PeerClosed():
		c.refuse(causeHandshake)
	}
	return Linger
}

// AwaitInput, LeaveLoop and RejoinLoop make it a stream.Host.
func (h *handshake) AwaitInput() error { return h.place.Item.Wait(expendable, h.deadline) }

// LeaveLoop queues again for each step after the first, or a fleet could begin many cheaply and then have all go on at once.
func (h *handshake) LeaveLoop() error {
	t := h.task
	if t.away {
		return nil
	}
	for c := h.place.Item; !h.hasTurn; {
		if !h.place.Waits() && c.handshake == h {
			h.place.Since = c.Now()
			c.loop.handshakes.waiting.Add(&h.place)
		}
		if c.Broken() {
			return io.ErrUnexpectedEOF
		}
		if h.AwaitInput() != nil {
			return errNoTurn
		}
	}
	h.hasTurn, t.away = false, true
	t.suspend(false)
	return nil
}

func (h *handshake) RejoinLoop() {
	if t := h.task; t.away {
		t.suspend(false)
	}
}

// sendAway has the worker continue a task that has left the loop, until it asks to come back.
func (l *loop) sendAway(c *Conn) {
	h, t := &l.handshakes, c.task
	h.away++
	l.offloaded++
	h.worker.Submit(func() { // there is room, as no more turns are given
		l.edge.handshaking.RLock()
		l.edge.handshaking.RUnlock() //nolint:staticcheck // it only waits for a pause to end
		began, before := time.Now(), sys.ThreadTime()
		t.run()
		// The goroutine may have moved to another thread, whose clock is not comparable.
		now := time.Now()
		rest := h.budget.Spend(min(max(sys.ThreadTime()-before, 0), now.Sub(began)), now)
		loopIsBehind := l.inbox.holdsMail()
		l.inbox.post(message{call: func() {
			t.away = false
			h.away--
			l.offloaded--
			l.attend(c)
		}})
		if rest > 0 {
			time.Sleep(rest)
		} else if loopIsBehind {
			sys.Yield() // it may be waiting for this core, which the kernel would hand over only at its next tick
		}
	})
}
