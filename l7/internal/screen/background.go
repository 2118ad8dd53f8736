package screen

import (
	"context"
	"sync"
	"time"

	"seawall/l7/internal/advice"
)

// firstFetchWait is how long a new policy waits for its token keys before it serves without them.
const firstFetchWait = 3 * time.Second

// background is the work beside the requests, which alone reads the clock.
type background struct {
	stop    context.CancelFunc
	running sync.WaitGroup
}

func (s *Screen) start(before *Screen) {
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.readClock()
	s.repeat(ctx, advice.Round, s.review)
	if s.tokens == nil || !s.tokens.Keys.Remote() {
		return
	}
	keys := &s.tokens.Keys
	if before == nil || before.tokens == nil || !keys.Inherit(&before.tokens.Keys) {
		first, cancel := context.WithTimeout(ctx, firstFetchWait)
		defer cancel()
		keys.Refresh(first, time.Now(), s.log)
	}
	s.repeat(ctx, time.Second, func() { keys.Refresh(ctx, time.Now(), s.log) })
}

func (b *background) repeat(ctx context.Context, every time.Duration, work func()) {
	b.running.Go(func() {
		tick := time.NewTicker(every)
		defer tick.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-tick.C:
				work()
			}
		}
	})
}

// Close ends the background work. Passages that have begun may still be checked and finished.
func (s *Screen) Close() {
	if s.stop != nil {
		s.stop()
		s.running.Wait()
	}
}

func (s *Screen) readClock() { s.clockLag.Store(time.Now().UnixNano() - int64(s.table.Now())) }

func (s *Screen) review() {
	s.readClock()
	for _, warning := range s.advice.Review() {
		s.log.Warn(warning)
	}
	for ban := range s.score.Released(s.table.Now()) {
		s.log.Info("client is released", s.details("client", ban.Key.String())...)
	}
}
