package netedge

import (
	"seawall/netedge/internal/account"
	"seawall/netedge/internal/sys"
)

// evict closes the least useful connection: a stalled one of the largest holder, oldest first; else
// the longest queued; else the longest idle; else one of the young. It reports false if all are at work.
func (l *loop) evict() bool {
	if l.evictOverdue() {
		return true
	}
	if a := l.victims.Idle(hasNoInput); a != nil {
		l.drop(connOf(a), sys.Close)
		return true
	}
	return l.expel(l.victims.Queued(0, l.now), causeEvicted) || l.expelStalled(l.victims.Young(hasNoRequest))
}

func hasNoInput(a *account.Account) bool { return !connOf(a).stream.HasInput() }

func hasNoRequest(a *account.Account) bool {
	c := connOf(a)
	return (c.task == nil || c.state == shakingHands) && !c.flushing && hasNoInput(a)
}

// evictOverdue is evict without the idle and the young. It also spares a request that has only just queued:
// with idle connections in all other slots, each arrival would push out the one before, and none would be served.
func (l *loop) evictOverdue() bool {
	return l.evictStalled() || l.expel(l.victims.Queued(account.StallAge, l.now), causeEvicted)
}

// makeRoomFor admits a thick flood only as fast as its members stall. Evicting the young instead would
// let nobody finish a request, and an honest crowd would then look like a flood by itself.
func (l *loop) makeRoomFor(c *Conn) bool {
	if l.victims.SparesIdle(l.conns.Load(), l.now) && !c.account.Allowed {
		return l.evictOverdue()
	}
	return l.evict()
}

// freeDescriptor is evict for a process that is out of descriptors, which idle upstream connections hold too.
func (l *loop) freeDescriptor() bool {
	if l.evictStalled() {
		return true
	}
	for _, p := range l.pools {
		if s := p.oldest(); s != nil {
			s.Close()
			return true
		}
	}
	return l.evict()
}

func (l *loop) evictStalled() bool {
	for range account.Candidates {
		a := l.victims.OverdueStalled(l.now)
		if a == nil {
			return false
		}
		// It may have read on, or finished, since the last look.
		c := connOf(a)
		if c.flushing && c.task == nil {
			l.checkFlush(c)
		} else {
			l.checkReader(c)
		}
		if !c.stream.Open || a.Overdue(l.now) && l.expelStalled(a) {
			return true
		}
	}
	return false
}

// checkReader takes a fresh look at a connection that is being served and seems stalled, since a reader's
// progress wakes nobody until much of the kernel's buffer is free. One that has moved is stalled no longer.
func (l *loop) checkReader(c *Conn) (moved bool) {
	defer l.contain(c)
	switch {
	case c.task == nil || c.task.awaited&Reading == 0:
	case c.stream.Channel == nil:
		unread, hasGrace := c.settleReader()
		moved = hasGrace && (unread == 0 || c.account.HasMoved(c.bytesMoved()))
	case c.held(Reading):
		moved = !c.task.carrier.account.Overdue(l.now) || l.checkReader(c.task.carrier)
	default:
		_, hasGrace := c.settleReader()
		moved = hasGrace && c.account.HasMoved(c.bytesMoved())
	}
	if moved {
		l.victims.Remove(&c.account)
		l.schedule(c)
	}
	return moved
}

// expel reports false if there is no victim.
func (l *loop) expel(victim *account.Account, why cause) bool {
	if victim == nil {
		return false
	}
	c := connOf(victim)
	if c.state != closing || c.flushing {
		c.refuse(why)
	}
	l.drop(c, sys.Reset)
	return true
}

func (l *loop) expelStalled(victim *account.Account) bool {
	if victim != nil {
		l.victims.NoteEvicted(l.conns.Load(), l.now)
	}
	return l.expel(victim, causeEvicted)
}

// nextLoop returns each loop in turn, this one too.
func (l *loop) nextLoop() *loop {
	l.nextPeer = (l.nextPeer + 1) % len(l.edge.loops)
	return l.edge.loops[l.nextPeer]
}

// loopWithVictim returns the loop whose best victim has the lowest priority.
func (l *loop) loopWithVictim() *loop {
	host, lowest := l, l.victims.Lowest(l.now)
	l.nextLoop() // so that equals take turns
	for range l.edge.loops {
		other := l.nextLoop()
		if priority := other.victims.Published(l.now); other != l && priority < lowest {
			host, lowest = other, priority
		}
	}
	return host
}

// HoldSpool marks whether the connection holds disk space that evicting it would free.
func (c *Conn) HoldSpool(holds bool) { c.loop.victims.HoldSpool(&c.account, holds) }

// ReclaimSpool evicts another holder of disk space that has stalled in one of the given ways, here or else
// on the other loops. The space comes free a moment later.
func (c *Conn) ReclaimSpool(among Awaited) {
	l := c.loop
	if !l.evictHolder(among, c) && len(l.edge.loops) > 1 {
		other := l.nextLoop()
		other.inbox.post(message{call: func() { other.evictHolder(among, nil) }})
	}
}

func (l *loop) evictHolder(among Awaited, spared *Conn) bool {
	return l.expel(l.victims.WithSpool(l.now, func(a *account.Account) bool {
		c := connOf(a)
		return c != spared && c.task != nil && c.task.awaited&among != 0 && !l.checkReader(c)
	}), causeSpoolFull)
}
