package l7

import (
	"errors"
	"net/netip"
	"time"

	"seawall/counters"
	"seawall/l7/internal/screen"
	"seawall/netedge"
)

func (x *exchange) beginPassage(client netip.Addr) {
	c, rules := x.conn, x.conn.Rules()
	x.passage.Begin(&x.request, client)
	x.passage.Arrival = screen.Arrival{
		Peer: c.Peer(), PeerTrusted: c.Trusted(), Trusted: rules.Trusted, Banned: rules.Banned,
		Waker: c, Loop: c.Loop(), Secure: c.Secure(), Bans: rules.Bans != netedge.BansOff,
	}
	x.begun = true
}

// screen runs a check, and does what that asks for until it has decided.
func (x *exchange) screen(check func(*screen.Screen, *screen.Passage, counters.Instant) screen.Step) (err error) {
	redisLateAt := netedge.Never
	for err == nil {
		switch check(x.snapshot.screen, &x.passage, x.conn.Now()) {
		case screen.Pass:
			x.reportSpared()
			return nil
		case screen.NeedRedis:
			redisLateAt = min(redisLateAt, x.conn.Now().Add(counters.SyncWait))
			err = x.awaitSync(redisLateAt)
		case screen.Await:
			err = x.conn.Wait(0, netedge.Never)
		case screen.Delay:
			redisLateAt, err = netedge.Never, x.pause(x.passage.Delay)
		case screen.NeedBody:
			redisLateAt, err = netedge.Never, x.showBody()
		default:
			err = errRefused
		}
	}
	return err
}

func (x *exchange) awaitSync(lateAt counters.Instant) error {
	x.proxy.options.Table.AwaitSync(x.conn)
	if err := x.conn.Wait(0, lateAt); err != nil && !errors.Is(err, netedge.ErrDeadline) {
		return err
	}
	x.passage.RedisLate = x.conn.Now() >= lateAt
	return nil
}

// pause lets the given time pass, or with none lets the loop's other connections run.
func (x *exchange) pause(d time.Duration) (err error) {
	if d == 0 {
		return x.conn.Yield()
	}
	for until := x.conn.Now().Add(d); err == nil && x.conn.Now() < until; {
		err = x.wait(netedge.Queued, until)
	}
	if err == nil && x.conn.Broken() {
		return errLeft
	}
	return err
}

func (x *exchange) showBody() error {
	if x.inlineBody != nil {
		x.inlineReader.Reset(x.inlineBody)
		x.passage.Body, x.passage.BodySize = &x.inlineReader, int64(len(x.inlineBody))
		return nil
	}
	err := x.receiveBody()
	x.passage.Body, x.passage.BodySize = &x.toUpstream, x.toUpstream.Len()
	return err
}

func (x *exchange) report(refusal *screen.Refusal, dryRun bool) {
	report := netedge.Refusal{
		Client: x.passage.Client, Reason: refusal.Reason.String(), Limit: refusal.Limit,
		Setting: refusal.Setting, DryRun: dryRun,
	}
	if report.Setting == "" {
		report.Setting = refusal.Reason.Setting()
	}
	if x.passage.Route != nil {
		report.Route = x.passage.Route.Name
	}
	x.conn.Report(&report)
}

func (x *exchange) reportSpared() {
	for i := range x.passage.Spared {
		x.report(&x.passage.Spared[i], true)
	}
	x.passage.Spared = x.passage.Spared[:0]
}
