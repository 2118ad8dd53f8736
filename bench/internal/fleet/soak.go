package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"seawall/bench/internal/child"
)

// Soak starts an origin and one node, which may be upgraded, and keeps them up while use runs.
// Each call of play is the plan for that long, with new visitors, and adds to got.
func Soak(ctx context.Context, front child.Front, plan Plan, use func(node child.Server, got *Result, play func(time.Duration) error) error) error {
	s, err := setStage(ctx, front, 1, plan.Workers, plan.PageTime, func(error) {})
	if err != nil {
		return err
	}
	defer s.clear()
	defer s.proxies[0].StopHeirs()
	var score scoreboard
	return use(s.proxies[0], &score.result, func(length time.Duration) error {
		plan.Duration = length
		if err := plan.check(); err != nil {
			return err
		}
		wave, abort := context.WithCancelCause(ctx)
		s.site.abort = abort
		var clients sync.WaitGroup
		defer clients.Wait()
		defer abort(nil)
		(&run{stage: s, plan: plan, bots: botnet{Fleet: plan.Fleet, site: s.site}, score: &score}).play(wave, &clients)
		return context.Cause(wave)
	})
}

// CheckSoak wants 99% of members and of returning visitors served, no visitor's request lost, and no wrong reply to anybody.
func (r *Result) CheckSoak() (err error) {
	wrong, lost := r.Fleet.missed(missWrong), 0
	for class, t := range r.Visitors {
		wrong, lost = wrong+t.missed(missWrong), lost+t.missed(missBroken)
		if c := Class(class); (c == Members || c == Returning) && 100*t.Served < 99*cmp.Or(t.Views, 1) {
			err = errors.Join(err, fmt.Errorf("%v: %d of %d views were served, which is under 99%%", c, t.Served, t.Views))
		}
	}
	if wrong+lost > 0 {
		err = errors.Join(err, fmt.Errorf("%d replies were crossed or damaged, and %d views of visitors got no whole reply", wrong, lost))
	}
	return err
}

func (t Tally) missed(cause string) int { return t.Misses[cause] + t.Misses[ofAsset+cause] }
