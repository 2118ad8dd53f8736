package caching

import (
	"errors"
	"slices"

	"seawall/l7/internal/cache"
	"seawall/l7/internal/forward"
	"seawall/l7/internal/pipeline"
	"seawall/netedge"
)

// maxRefreshes caps the fetches in the background. At the cap the cache is left as it is.
const maxRefreshes = 256

// refreshStale starts the fetch that lets a stale reply be sent at once, unless one is under way or the miss limit is spent.
func (s *Step) refreshStale(stale *cache.Entry) (err error) {
	if !s.leadInBackground() {
		return nil
	}
	if !stale.Popular() {
		err = s.screen.CheckMiss()
	}
	if err == nil {
		s.handOver()
	} else if !errors.Is(err, pipeline.ErrRefused) {
		return err
	}
	return nil
}

// fetchPlainURL follows a reply to a range, or to parameters that do not count, with one that can be stored.
func (s *Step) fetchPlainURL() {
	if s.leadInBackground() {
		s.handOver()
	}
	s.lookup.Abandon()
}

func (s *Step) leadInBackground() bool {
	return s.settings.refreshing.Load() < maxRefreshes && s.r.Upstream != nil && !s.screen.Demoted() &&
		(s.lookup.Leads() || s.lookup.Enter(cache.Entrant{MayLead: true, Regular: s.shield.Regular()}, s.r.Conn.Now()) == cache.Leader)
}

// handOver gives the flight that the request leads to a side request.
func (s *Step) handOver() {
	r := s.r
	side := r.Side(r.Clone(), r.Route)
	side.Method, side.Added, side.Rewritten = []byte("GET"), slices.Clone(r.Added), r.Rewritten
	refresh := &Step{r: side, settings: s.settings}
	refresh.queuedAt, refresh.rest = side.Began, pipeline.Steps{s.shield.SideQueue(side), refresh.Depart, new(forward.Step).Fetch}
	s.lookup.HandOver(&refresh.lookup, side.Request, side.Added)
	s.settings.refreshing.Add(1)
	r.Conn.Spawn(refresh.refresh)
}

func (s *Step) refresh(c *netedge.Conn) {
	defer s.settings.refreshing.Add(-1)
	defer s.End()
	s.r.Conn = c
	s.r.AddHeadFilter(s)
	if s.upstreamFailed(s.rest.Run(s.r)) {
		s.lookup.Fail(s.failure())
	}
}
