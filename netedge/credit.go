package netedge

import (
	"time"

	"seawall/counters"
	"seawall/netedge/internal/sys"
)

const (
	// ackStep is how much a slow reader may take before its kernel acknowledges any of it.
	ackStep = 128 << 10
	// settleEvery is how much waiting passes between two looks at a reader's acknowledgements.
	settleEvery = time.Second
)

// earned returns the time that moving n bytes buys, up to limit.
func earned(n int64, limit time.Duration, rules *Rules) time.Duration {
	return time.Duration(min(float64(n)/float64(rules.MinRate)*float64(time.Second), float64(limit)))
}

// senderCredit is the time for which a client may still keep us waiting for a body. It starts at the
// grace, grows by a second for every MinRate bytes and never exceeds the grace: a steady upload lasts
// for ever, and a burst buys no long silence. The zero value is a full credit.
type senderCredit struct {
	spent    time.Duration
	credited int64 // received bytes that have been paid for
}

func (s *senderCredit) spend(waited time.Duration) { s.spent += waited }

func (s *senderCredit) left(received int64, rules *Rules) time.Duration {
	s.spent -= earned(received-s.credited, s.spent, rules)
	s.credited = received
	return max(rules.MinRateGrace, time.Second) - s.spent
}

// readerCredit is the same for a client that takes a reply, counted in acknowledged bytes. As those
// come in large steps, its cap is higher by the time that one step may take.
type readerCredit struct {
	spent, unsettled time.Duration
	acknowledged     int64
	// movingUntil is how long its latest steps last at the pace that counts as progress.
	movingUntil counters.Instant
}

// noteStep leaves out the first bytes, which a receiver's kernel takes though nobody reads them.
func (r *readerCredit) noteStep(acknowledged int64, now counters.Instant) {
	const longest = ackStep / progressStep * stallAge
	if gained := acknowledged - max(r.acknowledged, 2*ackStep); gained > 0 {
		lasts := time.Duration(min(gained, ackStep)) * stallAge / progressStep
		r.movingUntil = min(max(r.movingUntil, now).Add(lasts), now.Add(longest))
	}
}

func (r *readerCredit) settle(acknowledged int64, rules *Rules) (solvent bool) {
	gained, waited := acknowledged-r.acknowledged, r.unsettled
	r.acknowledged, r.unsettled = acknowledged, 0
	if rules.MinRate <= 0 {
		return true
	}
	r.spent += waited
	r.spent -= earned(gained, r.spent, rules)
	return r.spent < rules.MinRateGrace+ackStep*time.Second/time.Duration(rules.MinRate)
}

// hasLargeUnread reports whether the client has yet to take much of what was sent.
func (c *Conn) hasLargeUnread() bool {
	if c.sent-c.reader.acknowledged <= largeReply && !c.holdsUnsent() {
		return false
	}
	unread, solvent := c.settleReader()
	if !solvent {
		c.reader.unsettled = settleEvery // so that the Wait that follows acts on it
	}
	return unread > 0
}

// settleReader asks the kernel how far the client has read, and returns the bytes it has yet to take.
func (c *Conn) settleReader() (unread int64, solvent bool) {
	if c.settle(); c.channel == nil {
		unread = sys.Unacknowledged(int(c.fd))
	}
	acknowledged := max(c.sent-unread, c.reader.acknowledged)
	c.reader.noteStep(acknowledged, c.home.now)
	solvent = c.reader.settle(acknowledged, c.Rules())
	return unread + int64(c.unsentSize()), solvent
}
