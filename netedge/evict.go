package netedge

// candidates bounds how many connections one eviction looks at.
const candidates = 16

// evict closes the least useful connection: a stalled one of the largest holder, oldest first; else
// the longest queued; else the longest idle; else the oldest unfinished head. It reports false if all are at work.
func (l *loop) evict() bool {
	if l.evictStalled(false, causeEvicted) {
		return true
	}
	if s := l.victims.queued.oldest; s != nil {
		l.expel(s.owner, causeEvicted)
		return true
	}
	for s, n := l.victims.idle.oldest, 0; s != nil && n < candidates; s, n = s.link.newer, n+1 {
		if !s.readable {
			l.drop(s.owner, (*Socket).Close)
			return true
		}
	}
	for tier := tiers - 1; tier >= 0; tier-- {
		for s, n := l.victims.stalled[tier][0].oldest, 0; s != nil && n < candidates; s, n = s.link.newer, n+1 {
			if c := s.owner; (c.task == nil || c.state == shakingHands) && !c.flushing && !s.readable {
				l.expel(c, causeEvicted)
				return true
			}
		}
	}
	return false
}

func (l *loop) evictStalled(spoolOnly bool, why cause) bool {
	for range candidates {
		c, _ := l.victims.stalest(l.now.Add(-stallAge), spoolOnly)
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
		}
		l.expel(c, why)
		return true
	}
	return false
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

// ReclaimSpool evicts a stalled holder of disk space, here or else on the other loops. The space
// comes free a moment later.
func (c *Conn) ReclaimSpool() {
	l := c.home
	l.victims.remove(c)
	if l.evictStalled(true, causeSpoolFull) || len(l.edge.loops) == 1 {
		return
	}
	l.nextPeer = (l.nextPeer + 1) % len(l.edge.loops)
	other := l.edge.loops[l.nextPeer]
	other.inbox.post(message{call: func() { other.evictStalled(true, causeSpoolFull) }})
}
