package netedge

// candidates bounds how many connections one eviction looks at.
const candidates = 16

// evict closes the least useful connection: a stalled one of the largest holder, oldest first; else
// the longest queued; else the longest idle; else one of the young. It reports false if all are at work.
func (l *loop) evict() bool {
	if l.evictOverdue() {
		return true
	}
	for s, n := l.victims.idle.oldest, 0; s != nil && n < candidates; s, n = s.link.newer, n+1 {
		if !s.readable {
			l.drop(s.owner, (*Socket).Close)
			return true
		}
	}
	if s := l.victims.queued.oldest; s != nil {
		l.expel(s.owner, causeEvicted)
		return true
	}
	for tier := tiers - 1; tier >= 0; tier-- {
		for s, n := l.victims.stalled[tier][0].oldest, 0; s != nil && n < candidates; s, n = s.link.newer, n+1 {
			if c := s.owner; (c.task == nil || c.state == shakingHands) && !c.flushing && !s.readable {
				l.expelStalled(c)
				return true
			}
		}
	}
	return false
}

// evictOverdue is evict without the idle and the young.
func (l *loop) evictOverdue() bool {
	if l.evictStalled() {
		return true
	}
	if !l.victims.queuedLong(l.now) {
		return false
	}
	l.expel(l.victims.queued.oldest.owner, causeEvicted)
	return true
}

// freeDescriptor is evict for a process that is out of descriptors, which idle upstream connections hold too.
func (l *loop) freeDescriptor() bool {
	if l.evictStalled() {
		return true
	}
	for _, dialled := range l.dialled {
		if s := dialled.Value(); s != nil && s.idle[l.index].oldest != nil {
			s.idle[l.index].oldest.Close()
			return true
		}
	}
	return l.evict()
}

func (l *loop) evictStalled() bool {
	for range candidates {
		c, _ := l.victims.stalest(l.now.Add(-stallAge))
		if c == nil {
			return false
		}
		if c.flushing && c.task == nil {
			// It may have read on, or finished, since the last look.
			if l.checkFlush(c); !c.open {
				return true
			}
			if !c.standing.stalled || c.link.since == l.now {
				continue
			}
		} else if l.readsOn(c) {
			continue
		}
		l.expelStalled(c)
		return true
	}
	return false
}

// readsOn takes a fresh look at a connection that is being served and seems stalled, since a reader's
// progress wakes nobody until much of the kernel's buffer is free. One that has moved waits anew.
func (l *loop) readsOn(c *Conn) (moved bool) {
	switch {
	case c.task == nil || c.task.awaited&Reading == 0:
	case c.channel == nil:
		unread, solvent := c.settleReader()
		moved = solvent && (unread == 0 || c.hasMoved())
	case c.channel.Held(Reading):
		carrier := c.task.carrier
		moved = !carrier.standing.stalled || l.now.Sub(carrier.link.since) < stallAge || l.readsOn(carrier)
	}
	if moved {
		l.victims.remove(c)
		l.schedule(c)
	}
	return moved
}

func (l *loop) expel(c *Conn, why cause) {
	if c.state != closing || c.flushing {
		l.refuse(c.Peer(), why)
	}
	l.drop(c, (*Socket).Reset)
}

// HoldSpool marks whether the connection holds disk space that evicting it would free.
func (c *Conn) HoldSpool(holds bool) {
	if c.standing.holdsSpool != holds {
		c.home.victims.remove(c)
		c.standing.holdsSpool = holds
	}
}

// ReclaimSpool evicts a holder of disk space that has stalled in one of the given ways, here or else
// on the other loops. The space comes free a moment later.
func (c *Conn) ReclaimSpool(among Awaited) {
	l := c.home
	l.victims.remove(c)
	if l.evictHolder(among) || len(l.edge.loops) == 1 {
		return
	}
	l.nextPeer = (l.nextPeer + 1) % len(l.edge.loops)
	other := l.edge.loops[l.nextPeer]
	other.inbox.post(message{call: func() { other.evictHolder(among) }})
}

// evictHolder spares a reader between two steps, as a few honest downloads can fill the spool.
func (l *loop) evictHolder(among Awaited) bool {
	const lookedAt = 4 * candidates
	for tier := tiers - 1; tier >= 0; tier-- {
		next := l.victims.stalled[tier][1].oldest
		for n := 0; next != nil && n < lookedAt && l.now.Sub(next.link.since) >= stallAge; n++ {
			c := next.owner
			next = next.link.newer
			if c.task != nil && c.task.awaited&among != 0 && l.now >= c.reader.movingUntil && !l.readsOn(c) {
				l.expel(c, causeSpoolFull)
				return true
			}
		}
	}
	return false
}
