package l7

import (
	"errors"

	"seawall/counters"
	"seawall/l7/internal/screen"
	"seawall/netedge"
)

// screen does the waiting that the screen asks for, until it has decided.
func (x *exchange) screen() error {
	redisLateAt := netedge.Never
	for {
		switch x.snapshot.screen.Check(&x.passage, x.conn.Now()) {
		case screen.Pass:
			x.reportSpared()
			return nil
		case screen.NeedRedis:
			redisLateAt = min(redisLateAt, x.conn.Now().Add(counters.SyncWait))
			x.proxy.options.Table.AwaitSync(x.conn)
			if err := x.conn.Wait(0, redisLateAt); err != nil && !errors.Is(err, netedge.ErrDeadline) {
				return err
			}
			x.passage.RedisLate = x.conn.Now() >= redisLateAt
		default:
			return errRefused
		}
	}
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
