package netedge

import (
	"time"

	"seawall/counters"
)

const turnoverWindow = time.Second

// turnover notices when stalled connections are evicted so fast that all of a loop's slots change hands
// within a second. The next ones then come too thickly to have reached stallAge, and would take the
// place of every idle connection instead.
type turnover struct {
	evicted     int32
	since, till counters.Instant
}

func (t *turnover) count(slots int32, now counters.Instant) {
	if now.Sub(t.since) > turnoverWindow {
		t.evicted, t.since = 0, now
	}
	if t.evicted++; t.evicted >= slots {
		*t = turnover{since: now, till: now.Add(turnoverWindow)}
	}
}

// makeRoomFor admits a thick flood only as fast as its members stall. Evicting the young instead would
// let nobody finish a request, and an honest crowd would then keep the turnover up by itself.
func (l *loop) makeRoomFor(a *arrival) bool {
	if l.sparesIdle() && !a.allowed {
		return l.evictOverdue()
	}
	return l.evict()
}

// sparesIdle leaves half of the slots to newcomers, or else bots could lock them out with idle connections.
func (l *loop) sparesIdle() bool {
	if l.now >= l.turnover.till || l.victims.idle.size > l.conns.Load()/2 {
		return false
	}
	stalling, _ := l.victims.stalest(l.now)
	return stalling != nil
}

func (l *loop) expelStalled(c *Conn) {
	l.turnover.count(l.conns.Load(), l.now)
	l.expel(c, causeEvicted)
}
