package pipeline

import (
	"errors"
	"time"

	"seawall/counters"
	"seawall/l7/internal/spool"
	"seawall/netedge"
)

const (
	// smallReply is the largest that is spooled without a reason, as that costs little.
	smallReply = 1 << 20
	// longestHold is how long an upstream that nobody waits for follows a slow reader. Many cut a reply that takes long.
	longestHold = 5 * time.Second
)

// errUnneeded means that a reply is not spooled yet, as nobody would gain by that.
var errUnneeded = errors.New("nobody waits for the upstream")

// noteSize is called before each piece of a reply is written.
func (r *Request) noteSize() {
	if !r.large && max(r.replyLength, r.ReplySize) > smallReply && r.Reply != nil {
		r.large = true
		r.Conn.QueueLittle()
	}
}

// Room moves an excess of the backlog to the disk. It returns nil if there may be more, and otherwise why not.
// A large reply is spooled only to free an upstream that is needed, and so only if all the rest of it fits.
func (r *Request) Room() error {
	if !r.backlog.Overflows() {
		return nil
	}
	now, coming := r.Conn.Now(), r.replyLength-r.ReplySize
	if r.heldSince == 0 {
		r.heldSince = now
	}
	switch {
	case !r.large, r.backlog.OnDisk():
	case now < r.SharedUntil:
		// Those who wait for a shared fetch gain by every part.
	case coming <= r.Settings.ReplySpool && now.Sub(r.heldSince) < longestHold && !r.Upstream.Demand.waits(now):
		return errUnneeded
	case coming > 0:
		if err := r.backlog.Claim(coming); err != nil {
			return err
		}
	}
	return r.backlog.Room()
}

// SeekRoom follows a failure of Room, and returns when to try again. It takes the spool of a reader that has
// stopped, but only for the sake of requests that wait for the upstream.
func (r *Request) SeekRoom(full error) counters.Instant {
	now := r.Conn.Now()
	if errors.Is(full, errUnneeded) {
		return now.Add(demandPeriod)
	}
	r.ReportStall(netedge.Reading)
	if !spool.Starved(full) {
		return netedge.Never
	}
	if r.Upstream.Demand.waits(now) {
		r.Conn.ReclaimSpool(netedge.Reading)
	}
	return now.Add(max(spoolRetry, now.Sub(r.heldSince)/2))
}
