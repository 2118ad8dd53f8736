package netedge

import (
	"time"

	"seawall/counters"
)

// lag is how long events wait for a loop that has more of them than one round takes. The kernel hands them out in
// their order, so the loop times a message to itself.
type lag struct {
	latest time.Duration
	// sentAt is 0 unless such a message is under way.
	sentAt counters.Instant
}

// followLag ends a round, which was full if it may have left events behind.
func (l *loop) followLag(full bool) {
	switch {
	case !full:
		l.lag.latest = 0
	case l.lag.sentAt == 0:
		l.lag.sentAt = l.edge.clock()
		l.inbox.post(message{call: func() { l.lag = lag{latest: l.now.Sub(l.lag.sentAt)} }})
	}
}

func (l *loop) presentLag() time.Duration {
	if l.lag.sentAt == 0 {
		return l.lag.latest
	}
	return max(l.lag.latest, l.now.Sub(l.lag.sentAt))
}

// TakeLag returns about how long news from upstreams has waited for a busy loop since the last call. That time is
// Seawall's own, and says nothing about the upstream.
func (c *Conn) TakeLag() time.Duration {
	// The events of an HTTP/2 upstream go to the connection that carries its streams.
	lag := max(c.task.lag, c.loop.presentLag())
	c.task.lag = 0
	return lag
}
