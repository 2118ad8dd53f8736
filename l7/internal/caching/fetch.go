package caching

import (
	"errors"
	"strconv"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/cache"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// errUnwanted ends a fetch whose reply is of no more use.
var errUnwanted = errors.New("the cache does without the reply")

// fetch takes a request to the upstream, and stores the reply if it may.
func (s *Step) fetch() error {
	r, added := s.r, len(s.r.Added)
	s.queuedAt = r.Conn.Now()
	err := s.rest.Run(r)
	r.Added, r.UpstreamTarget = r.Added[:added], nil
	failed := s.upstreamFailed(err)
	switch {
	case s.instead != nil, failed && !s.departed && s.storedMeanwhile():
		return s.replay(s.instead, s.insteadHow)
	case failed:
		s.lookup.Fail(s.failure())
		if stale, how := s.standIn(s.failure()); stale != nil && r.Status == 0 {
			return s.replay(stale, how)
		}
	case errors.Is(err, pipeline.ErrAnswered) && r.Conn.Broken():
		return pipeline.ErrLeft
	}
	return err
}

func (s *Step) upstreamFailed(err error) bool {
	reason := s.r.Refusal.Reason
	return errors.Is(err, pipeline.ErrRefused) && (reason.UpstreamFault() || reason == screen.Overload)
}

// failure says how the upstream has failed.
func (s *Step) failure() cache.Outcome {
	if refusal := &s.r.Refusal; refusal.Reason.UpstreamFault() && !errors.Is(refusal.Cause, pipeline.ErrBadReply) {
		return cache.Disconnected
	}
	return cache.Failed
}

// standIn returns the stale reply that may hide a failure, if any, and the end of its Cache-Status.
func (s *Step) standIn(failure cache.Outcome) (stale *cache.Entry, how string) {
	now := s.r.Conn.Now()
	if stale := s.lookup.Stale(now); stale != nil || failure != cache.Disconnected {
		return stale, staleOnError
	}
	return s.lookup.StaleIfDisconnected(now), disconnected
}

// storedMeanwhile looks again, as another fetch may have ended since the cache was asked.
func (s *Step) storedMeanwhile() bool {
	now := s.r.Conn.Now()
	if s.isRefresh() || !s.lookup.Leads() && now == s.queuedAt {
		return false
	}
	if entry := s.lookup.Find(); entry != nil && entry.UsableWhileRevalidating(now) {
		s.instead, s.insteadHow = entry, collapsed
	}
	return s.instead != nil
}

// Depart is the step for a miss that has its seat. A leader asks only for news of what is stored.
func (s *Step) Depart(r *pipeline.Request, _ pipeline.Steps) error {
	if s.queuedAt == 0 {
		return nil
	}
	if s.storedMeanwhile() {
		return errUnwanted
	}
	if s.lookup.Leads() {
		r.Added = s.lookup.Revalidate(r.Added)
	}
	r.UpstreamTarget = s.lookup.Depart(r.Conn.Now())
	s.departed = true
	s.share()
	return nil
}

// share lets a fetch that others wait for outlive its own client.
func (s *Step) share() {
	switch {
	case !s.lookup.Leads():
		s.r.SharedUntil = 0
	case s.lookup.Filling():
		s.r.SharedUntil = netedge.Never
	default:
		s.r.SharedUntil = s.lookup.Deadline()
	}
}

func (s *Step) abandon() {
	s.lookup.Abandon()
	s.r.SharedUntil = 0
}

// Stalled gives up the fetch for others, who must not wait on this client.
func (s *Step) Stalled(_ *pipeline.Request, on netedge.Awaited) {
	if on == netedge.Reading {
		s.abandon()
	}
}

// FilterHead shows the upstream's reply to the cache, and drops it if a stored one is to answer in its place.
func (s *Step) FilterHead(r *pipeline.Request, head *pipeline.Head) error {
	switch {
	case s.hit, head.Status == fasthttp.StatusSwitchingProtocols:
		return nil
	case s.departed:
		s.instead = s.lookup.Head(&head.Response, &r.Loop.Parser, r.Conn.Now())
		if s.lookup.WantsFetch() {
			s.fetchPlainURL()
		}
		s.share()
	case cache.Unsafe(r.Method):
		s.lookup.Invalidate(s.settings.replies, s.settings.filters, r.Request, &head.Response)
	}
	switch {
	case s.instead != nil && head.Status == fasthttp.StatusNotModified:
		s.insteadHow = "; fwd-status=304"
		return errUnwanted
	case s.instead != nil:
		s.insteadHow = "; fwd-status=" + strconv.Itoa(head.Status) + staleOnError
		return errUnwanted
	case s.lookup.Filling():
		r.AddBodyFilter(s)
		head.Added = append(append(append(head.Added, statusField+"fwd="...), s.why...), "; stored\r\n"...)
	case s.isRefresh():
		return errUnwanted
	case s.why != "":
		head.Added = append(append(append(head.Added, statusField+"fwd="...), s.why...), "\r\n"...)
	}
	return nil
}

// FilterBody copies the body into the cache.
func (s *Step) FilterBody(r *pipeline.Request, piece wire.Piece) (wire.Piece, error) {
	if s.lookup.Filling() {
		s.lookup.Body(piece.Data, piece.Last, r.Conn.Now())
		s.share()
	} else if s.isRefresh() {
		return piece, errUnwanted
	}
	return piece, nil
}

func (s *Step) isRefresh() bool { return s.r.Reply == nil }
