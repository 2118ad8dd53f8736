package screen

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"seawall/l7/internal/advice"
)

// firstFetchWait is how long a new policy waits for its token keys before it serves without them.
const firstFetchWait = 3 * time.Second

// background is the work beside the requests, which alone reads the clock. It outlives policies:
// if each one began its timers anew, frequent reloads would keep them from ever firing.
type background struct {
	current atomic.Pointer[Screen]
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start turns the background work to this screen. The first call among a screen and its successors begins that work.
func (s *Screen) Start() {
	s.readClock()
	before := s.current.Load()
	if !s.takeOverKeys(before) {
		first, cancel := context.WithTimeout(context.Background(), firstFetchWait)
		defer cancel()
		s.refreshKeys(first)
	}
	for _, rate := range s.rates {
		rate.KeepLevels(s.table.Now())
	}
	s.current.Store(s)
	if before != nil {
		return
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.repeat(ctx, advice.Round, (*Screen).review)
	s.repeat(ctx, time.Second, func(s *Screen) { s.refreshKeys(ctx) })
}

// takeOverKeys reports whether the screen has the token keys of the one before, or shares their fetching.
func (s *Screen) takeOverKeys(before *Screen) bool {
	if before == nil || before.tokens == nil || s.tokens == nil {
		return false
	}
	return s.tokens == before.tokens || s.tokens.Keys.Inherit(&before.tokens.Keys)
}

func (s *Screen) refreshKeys(ctx context.Context) {
	if s.tokens != nil && s.tokens.Keys.Remote() {
		s.tokens.Keys.Refresh(ctx, time.Now(), s.log)
	}
}

func (b *background) repeat(ctx context.Context, every time.Duration, work func(*Screen)) {
	b.running.Go(func() {
		for ticks := time.Tick(every); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				work(b.current.Load())
			}
		}
	})
}

// Close ends the background work, for successors too. Requests that have begun may still be checked and finished.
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
