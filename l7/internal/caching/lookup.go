package caching

import (
	"errors"
	"strconv"

	"seawall/counters"
	"seawall/l7/internal/cache"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

const (
	// maxFlights caps the fetches of others that one request waits for, before it makes its own. The first
	// may only show what the reply varies by.
	maxFlights = 2
	// copiedBody is the largest stored body that is copied for a slow reader, who borrows a larger one.
	copiedBody = 32 << 10

	// Parts of Cache-Status (RFC 9211).
	statusField  = "Cache-Status: Seawall; "
	collapsed    = "; collapsed"
	staleOnError = "; detail=stale-if-error"
	disconnected = "; detail=disconnected"
)

// Screen is what the cache asks of the screen's step.
type Screen interface {
	Routes() []*screen.Route
	Verified() bool
	Demoted() bool
	CheckMiss() error
}

// Shield is what the cache asks of the shield's step.
type Shield interface {
	Regular() bool
	ChallengeInOverload() error
	CreditHit()
	SideQueue(side *pipeline.Request) pipeline.Step
}

// Step is one request's state. It is reused.
type Step struct {
	r        *pipeline.Request
	settings *Settings
	screen   Screen
	shield   Shield
	progress
	lookup cache.Lookup
}

// progress is the part of a step that starts from zero.
type progress struct {
	// rest are the steps that lead to the upstream.
	rest pipeline.Steps
	// why the request goes to the upstream, in the words of Cache-Status.
	why string
	// queuedAt is set once a request that the cache could answer is on its way, and departed once it has a seat.
	queuedAt counters.Instant
	departed bool
	hit      bool
	// instead answers in place of the upstream, with insteadHow at the end of its Cache-Status.
	instead    *cache.Entry
	insteadHow string
	borrowed   *cache.Entry
}

// NewStep returns the state for r.
func NewStep(r *pipeline.Request, settings *Settings, screen Screen, shield Shield) Step {
	return Step{r: r, settings: settings, screen: screen, shield: shield}
}

// Status returns "hit", or why the request went to the upstream, or nothing if its route is not cached.
func (s *Step) Status() string {
	if s.hit {
		return "hit"
	}
	return s.why
}

// End gives back what the request holds, once its client has the reply.
func (s *Step) End() {
	if s.borrowed != nil {
		s.settings.replies.Return(s.borrowed)
	}
	s.lookup.End()
	s.progress = progress{}
}

// Lookup is the step. It answers with a stored reply or another request's fetch, or else runs the rest.
func (s *Step) Lookup(r *pipeline.Request, rest pipeline.Steps) error {
	if s.settings.replies == nil {
		return nil
	}
	r.AddHeadFilter(s)
	rules := s.settings.rules[r.Route.Index]
	if rules == nil {
		return nil
	}
	if string(r.Method) != "GET" && !r.IsHead() {
		s.why = "method"
		return nil
	}
	s.rest = rest
	way := cache.Way{Secure: r.OverHTTPS(), Proxied: r.Proxied(), Verified: s.screen.Verified(), Added: r.Added}
	// A path that can be read in several ways may be that of a route with other terms.
	if len(s.screen.Routes()) > 1 || !s.lookup.Begin(s.settings.replies, rules, r.Request, way) {
		return s.bypass()
	}
	defer s.abandon()
	return s.answer()
}

// bypass spends the miss limit too, or an invented cookie would be a way round that.
func (s *Step) bypass() error {
	s.lookup.End()
	s.progress = progress{rest: s.rest, why: "bypass"}
	if err := s.admit(true); err != nil {
		return err
	}
	return s.rest.Run(s.r)
}

func (s *Step) answer() error {
	lookup := &s.lookup
	for admitted, flights := false, 0; ; {
		entry, now := lookup.Find(), s.r.Conn.Now()
		if entry != nil && entry.UsableWhileRevalidating(now) {
			return s.answerAtOnce(entry)
		}
		s.why = "uri-miss"
		if entry != nil {
			s.why = "stale"
		}
		if lookup.Uncacheable(now) {
			return s.fetchAlone()
		}
		// Nobody is to wait for a request that goes last.
		isPrompt := !s.screen.Demoted()
		who := cache.Entrant{MayLead: admitted && isPrompt && lookup.CanLead(), Regular: s.shield.Regular() && isPrompt}
		if flights < maxFlights {
			who.Waker = s.r.Conn
		}
		switch role := lookup.Enter(who, now); {
		case role == cache.Leader:
			return s.fetch()
		case role == cache.Waiter:
			if err := s.awaitFlight(who.Regular); err != nil {
				return err
			}
			flights++
		case admitted || !lookup.CanLead():
			return s.fetchAlone()
		default:
			// A request earns its way before it leads, so that nobody waits for one that is refused. The
			// refresh of a popular reply is free, so that a flood of misses cannot let it lapse.
			if err := s.admit(entry == nil || !entry.Popular()); err != nil {
				return s.unlessStale(err)
			}
			admitted = true
		}
	}
}

func (s *Step) answerAtOnce(entry *cache.Entry) error {
	if !entry.Fresh(s.r.Conn.Now()) {
		if err := s.refreshStale(entry); err != nil {
			return err
		}
	}
	return s.replay(entry, "")
}

// unlessStale lets a stale reply stand in for a refusal by the miss limit, as it would for an error.
func (s *Step) unlessStale(err error) error {
	stale := s.lookup.Stale(s.r.Conn.Now())
	if stale == nil || !errors.Is(err, pipeline.ErrRefused) || s.r.Refusal.Limit == "" {
		return err
	}
	return s.replay(stale, staleOnError)
}

// admit may be called again, and then spends nothing more.
func (s *Step) admit(spend bool) error {
	if err := s.shield.ChallengeInOverload(); err != nil || !spend {
		return err
	}
	return s.screen.CheckMiss()
}

func (s *Step) fetchAlone() error {
	if err := s.admit(true); err != nil {
		return s.unlessStale(err)
	}
	return s.fetch()
}

// awaitFlight ends the request by the outcome of another's fetch, or returns nil if it is to start again.
func (s *Step) awaitFlight(regular bool) error {
	c, awaited := s.r.Conn, netedge.Queued
	if regular {
		awaited = 0
	}
	for {
		switch outcome, entry := s.lookup.Outcome(c.Now()); outcome {
		case cache.Pending:
			if err := s.r.WaitUntil(awaited, s.lookup.Deadline()); err != nil {
				return err
			}
		case cache.Stored:
			return s.replay(entry, collapsed)
		case cache.Failed, cache.Disconnected:
			if stale, how := s.standIn(outcome); stale != nil {
				return s.replay(stale, how)
			}
			return nil
		case cache.Unshared:
			if c.Broken() {
				return pipeline.ErrLeft
			}
			return s.fetchAlone()
		default:
			return nil
		}
	}
}

// replay answers from the cache. how ends the Cache-Status of a request that was no plain hit.
func (s *Step) replay(entry *cache.Entry, how string) error {
	r, now := s.r, s.r.Conn.Now()
	s.abandon()
	r.Refusal, r.CannedReply = screen.Refusal{}, nil
	head := r.Loop.NewHead(0)
	answer := s.lookup.Answer(head.Added, entry, s.settings.replaced[r.Route.Index], now)
	if len(answer.Body) > copiedBody {
		if !s.settings.replies.Borrow(entry) {
			return s.bypass()
		}
		s.borrowed = entry
	}
	lines := append(answer.Lines, statusField...)
	if how == "" {
		lines = strconv.AppendInt(append(lines, "hit; ttl="...), entry.TTL(now), 10)
	} else {
		lines = append(append(append(lines, "fwd="...), s.why...), how...)
	}
	head.Status, head.StatusLine, head.BodySize = answer.Status, answer.StatusLine, int64(len(answer.Body))
	head.Added, s.hit = append(lines, "\r\n"...), true
	r.StoredBody = entry.BodyID()
	s.shield.CreditHit()
	return r.WriteHead(head, wire.Piece{Data: answer.Body, Last: true, Lent: s.borrowed != nil})
}
