package shield

import (
	"time"

	"seawall/l7/internal/classifier"
	"seawall/l7/internal/gate"
	"seawall/netedge"
)

// rankPatience is how long a rule that goes by rank waits for a session's check, or a crawler's.
const rankPatience = time.Second

// AwaitRank returns the rank on the request's provisional route, before the screen has passed it. It waits for the
// checks that are under way, or a rule for strangers would meet each member's first request.
func (s *Step) AwaitRank() (classifier.Rank, error) {
	s.route = &s.settings.routes[s.r.Route.Index]
	rank := s.rankNow()
	if rank != classifier.Member && s.sessionSeen {
		rank = s.rankNow() // only a second look tells of a check
	}
	for until := s.now().Add(rankPatience); (s.sessionPending || s.crawlerPending) && s.now() < until; rank = s.rankNow() {
		if err := s.r.WaitUntil(netedge.Queued, s.now().Add(crawlerPoll)); err != nil {
			return rank, err
		}
	}
	return rank, nil
}

// Rank returns the rank of a request that has ended, whether or not it met a queue. It starts no check of a session.
func (s *Step) Rank() classifier.Rank {
	switch subject := s.screen.Subject(); {
	case s.outcome.HasRank:
		return s.outcome.Rank
	case subject.HasRank:
		return subject.Rank
	case s.r.Route == nil:
		return classifier.Stranger
	}
	s.route, s.sessionSeen = &s.settings.routes[s.r.Route.Index], true
	s.screen.Subject().SetRank(s.rankNow())
	return s.screen.Subject().Rank
}

func (s *Step) rankNow() classifier.Rank {
	var request gate.Request
	s.sessionPending, s.crawlerPending = false, false
	s.identify(&request.Evidence)
	if s.route.gate == nil {
		return classifier.WithoutMemory(&request.Evidence, s.now())
	}
	rank, _ := s.route.gate.Rank(&request, s.now())
	return rank
}
