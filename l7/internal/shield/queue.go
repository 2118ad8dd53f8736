package shield

import (
	"errors"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/ladder"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// longestHold caps how long a seat is kept for a request whose client has left. Under the shield it is higher,
// since a fleet that hangs up on slow pages would otherwise get several through each seat.
const longestHold, longestShieldedHold = time.Second, 10 * time.Second

// Queue is the step that waits for the request's turn at the upstream, and runs the rest in that seat.
func (s *Step) Queue(r *pipeline.Request, rest pipeline.Steps) error {
	if err := s.ChallengeInOverload(); err != nil {
		return err
	}
	defer s.releaseAll()
	if err := s.takeSeat(); err != nil {
		return err
	}
	r.AddHeadFilter(s)
	err := rest.Run(r)
	if s.hasTicket && r.Sent && !s.outcome.Rehearsed && !errors.Is(err, pipeline.ErrRefused) {
		s.holdSeat()
	}
	return err
}

// SideQueue returns Queue for a side request that waits as this one would, but meets no rung.
func (s *Step) SideQueue(side *pipeline.Request) pipeline.Step {
	step := s.sideStep(side)
	step.ticket.Request = *s.Evidence()
	step.ticket.Challengeable, step.ticket.Agent = false, nil
	return step.Queue
}

// sideStep leaves the ticket's evidence to the caller.
func (s *Step) sideStep(side *pipeline.Request) *Step {
	return &Step{r: side, settings: s.settings, progress: progress{route: &s.settings.routes[side.Route.Index], described: true, weighed: true}}
}

// takeSeat gives long polls no seat, and streams one only to begin. Both take a place in a budget of their own.
func (s *Step) takeSeat() error {
	r, g, o := s.r, s.route.gate, &s.outcome
	if r.Upstream == nil || r.Route.Exempt && (s.screen == nil || !s.screen.Demoted()) {
		return nil
	}
	r.Conn.TakeLag() // that of earlier requests
	isLong := r.Route.LongPoll || r.Upgrades || !r.Body.Received() || wire.IsEventStream(r.First(wire.Accept))
	if g == nil {
		s.watched = !isLong
		if s.watched {
			s.route.watch.Sent(r.Conn.Loop())
		}
		return nil
	}
	evidence := s.Evidence()
	if err := s.awaitCrawler(evidence); err != nil {
		return err
	}
	o.Rehearsed = s.settings.rehearses() && s.route.pool.Seats == 0
	if isLong && !o.Rehearsed {
		s.Regular() // for the accounts
		s.hasStream = g.EnterStream(evidence, s.route.pool.Streams, s.now())
		if !s.hasStream {
			return s.refuseOverload("--upstream-streams")
		}
	}
	switch {
	case r.Route.LongPoll:
		return nil
	case o.Rehearsed:
		s.rehearse()
		return nil
	}
	s.hasTicket, s.ticket.Waker = true, r.Conn
	o.Waited = !g.Enter(&s.ticket, s.now())
	s.setRank(s.ticket.Rank())
	o.Heavy = s.ticket.Heavy()
	if !o.Waited {
		return nil
	}
	since := s.now()
	err := s.awaitSeat(since)
	o.QueueTime = s.now().Sub(since)
	return err
}

func (s *Step) rehearse() {
	s.hasTicket = true
	s.outcome.Waited, s.outcome.WouldEnd = s.route.gate.Rehearse(&s.ticket, s.now())
	s.setRank(s.ticket.Rank())
	switch s.outcome.WouldEnd {
	case ladder.Wait:
	case ladder.Refuse:
		s.r.Report(&screen.Refusal{Reason: screen.Overload, Setting: "--shield"}, true)
	default:
		s.reportChallenge()
	}
}

func (s *Step) awaitSeat(since counters.Instant) (err error) {
	r, awaited := s.r, netedge.Awaited(0)
	if s.outcome.Rank == classifier.Stranger {
		awaited = netedge.Queued
	}
	for err == nil {
		switch hasSeat, step, again := s.route.gate.Review(&s.ticket, s.now()); {
		case r.Conn.Broken():
			return pipeline.ErrLeft
		case r.MayHaveLeft():
			// The answer to the probe needs a turn of the loop.
			if err := r.Reply.Probe(); err != nil {
				return err
			}
			err = r.Conn.Yield()
		case hasSeat:
			return nil
		case step == ladder.Wait:
			err = r.WaitUntil(awaited, again)
		case s.now() < r.Conn.PatientUntil(since):
			err = r.WaitUntil(awaited, r.Conn.PatientUntil(since))
		case step == ladder.Cookie, step == ladder.Work:
			// In a dry run the request waits on.
			err = s.SendRung(step)
			s.outcome.WouldEnd, s.ticket.Challengeable = step, false
		case s.route.pool.Seats == 0:
			return s.refuseOverload("--shield and --queue-timeout")
		default:
			return s.refuseOverload("--upstream-concurrency and --queue-timeout")
		}
	}
	return err
}

func (s *Step) refuseOverload(setting string) error {
	refusal := screen.Refusal{Reason: screen.Overload, Setting: setting, RetryAfter: max(s.settings.queueTimeout, time.Second)}
	if s.ticket.Demoted && s.screen != nil {
		refusal.Rule, _ = s.screen.Rule()
	}
	return s.r.Refuse(refusal)
}

// holdSeat keeps the seat of a request whose client has left, as most upstreams work on regardless. Clients
// that hang up at once could otherwise send the upstream any number of requests through one seat.
func (s *Step) holdSeat() {
	longest := longestHold
	if s.settings.on {
		longest = longestShieldedHold
	}
	for {
		end := s.route.gate.UsualEnd(&s.ticket, longest, s.now())
		if s.now() >= end || s.r.Conn.Wait(0, end) != nil {
			return
		}
	}
}

// FilterHead frees the seat, as the upstream has done its work.
func (s *Step) FilterHead(r *pipeline.Request, head *pipeline.Head) error {
	s.releaseSeat(true)
	s.FilterInterim(r, head)
	return nil
}

// Stalled frees the seat of an upstream that waits for the client's body, as that time is not its own.
func (s *Step) Stalled(_ *pipeline.Request, on netedge.Awaited) {
	if on == netedge.Sending {
		s.releaseSeat(false)
	}
}

func (s *Step) releaseSeat(answered bool) {
	if s.hasTicket {
		s.hasTicket, s.ticket.Lag = false, s.r.Conn.TakeLag()
		s.route.gate.Leave(&s.ticket, answered, s.now())
	}
	if s.watched {
		s.watched = false
		s.route.watch.Ended(s.r.Conn.Loop(), answered, max(s.now().Sub(max(s.r.SentAt, s.r.Began))-s.r.Conn.TakeLag(), 0))
	}
}

func (s *Step) releaseAll() {
	s.releaseSeat(false)
	if s.hasStream {
		s.hasStream = false
		s.route.gate.LeaveStream()
	}
}
