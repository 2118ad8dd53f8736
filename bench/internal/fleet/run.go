package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/load"
)

// run is a plan being played.
type run struct {
	*stage
	plan  Plan
	bots  botnet
	start time.Time // of the flood
	score *scoreboard
}

// Run starts an origin and the nodes before it, plays the plan, and stops them all. A nil front leaves the origin bare.
func Run(ctx context.Context, front child.Front, plan Plan) (Result, error) {
	if err := plan.check(); err != nil {
		return Result{}, err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s, err := setStage(ctx, front, plan.Nodes, plan.Workers, plan.PageTime, abort)
	if err != nil {
		return Result{}, err
	}
	s.site.marks = plan.Marked
	r := &run{stage: s, plan: plan, bots: botnet{Fleet: plan.Fleet, site: s.site}, score: &scoreboard{}}
	var clients sync.WaitGroup
	r.play(ctx, &clients)
	peak, err := s.peakMemory()
	err = cmp.Or(context.Cause(ctx), err)
	abort(nil)
	s.clear()
	clients.Wait()

	result := r.score.result
	result.PeakMemory = peak
	result.Busy = float64(r.score.useful.Load()) / float64(plan.Workers) / float64(plan.length()-plan.growth())
	return result, err
}

// play returns when the last visitor's view has ended, or ctx has. The flood goes on until ctx ends.
func (r *run) play(ctx context.Context, clients *sync.WaitGroup) {
	visits := r.preparations()
	for class := range Classes {
		visits = append(visits, r.schedule(class)...)
	}
	slices.SortFunc(visits, func(a, b visit) int { return cmp.Compare(a.due, b.due) })
	r.start = time.Now()
	if r.plan.Start != Before {
		r.start = r.start.Add(r.plan.WarmUp)
	}
	measured := span{r.start.Add(r.plan.growth()), r.start.Add(r.plan.length())}
	r.site.received = func(work span) { r.score.useful.Add(int64(work.overlap(measured))) }
	clients.Go(func() {
		r.bots.flood(ctx, flood{r.start, r.plan.Rate(), r.plan.growth(), r.plan.Patience(), deepPage, r.score.bot})
	})
	visiting, done := context.WithCancel(ctx)
	clients.Go(func() {
		defer done()
		load.OnTime(ctx, len(visits), func(i int) time.Time { return r.start.Add(visits[i].due) }, func(i int, due time.Time) { r.visit(ctx, visits[i], due) })
	})
	<-visiting.Done()
	// Work that was booked within the measured time may still be on its way to a bot.
	sleepUntil(ctx, measured.to.Add(2*r.plan.PageTime))
}

func (r *run) visit(ctx context.Context, v visit, due time.Time) {
	lag := time.Since(due)
	result := r.site.view(ctx, v.client, v.target, due.Add(r.plan.Patience()))
	if v.counts {
		r.score.visitor(v, result, lag)
	}
	if v.target == landingPath {
		r.bots.gather(v.client)
	}
}

// preparations are the visits by which a fleet comes by real cookies.
func (r *run) preparations() []visit {
	var visits []visit
	if r.bots.hoards && r.plan.Start != Before {
		for i := range hoardSize {
			visits = append(visits, visit{due: r.plan.warmUpSlot(i, hoardSize), client: r.bots.newBot(), target: landingPath})
		}
	}
	if !r.bots.forges {
		return visits
	}
	for _, class := range []Class{Members, Returning, Members, Returning} {
		r.bots.accomplices = append(r.bots.accomplices, r.newVisitor(class))
	}
	// Each comes as often as an honest one does. With no warm-up, each comes once, as the flood starts.
	accomplices, rounds := r.bots.accomplices, classes[Returning].visits
	for i := range rounds * len(accomplices) {
		v := visit{client: accomplices[i%len(accomplices)], target: deepPage()}
		if r.plan.Start != Before {
			v.due = r.plan.warmUpSlot(i, rounds*len(accomplices))
		} else if i >= len(accomplices) {
			break
		}
		visits = append(visits, v)
	}
	return visits
}
