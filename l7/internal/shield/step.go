package shield

import (
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/gate"
	"seawall/l7/internal/ladder"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/provenance"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// keptBuffer is the largest buffer that a step keeps for reuse.
const keptBuffer = 16 << 10

// Screen is what the shield asks of the screen's step.
type Screen interface {
	Routes() []*screen.Route
	RouteOf(side *wire.Request) *screen.Route
	Allowed() bool
	Verified() bool
	Tightened() bool
	Demoted() bool
	Rule() (name string, action policy.Action)
	Subject() *routing.Subject
	Parties() (address, client, tenant counters.Key)
	RefundCheckStep()
}

// Step is one request's state. It is reused.
type Step struct {
	r        *pipeline.Request
	settings *Settings
	screen   Screen
	progress

	ticket gate.Ticket
	// from is the record of the first request, if search has found one, and restored holds the fields made from it.
	from     provenance.Record
	restored []byte
}

// progress is the part of a step that starts from zero.
type progress struct {
	// route is set once the screen has passed the request.
	route   *route
	outcome Outcome
	cookies
	agent []byte
	// described is set once the ticket has its evidence, and weighed once ChallengeInOverload has looked.
	described, weighed bool
	// sessionSeen is set once the table of members has had the request.
	sessionSeen, sessionPending, crawlerPending bool
	// The request holds these at its upstream.
	hasTicket, hasStream, watched bool
}

// Outcome is what the accounts need to know.
type Outcome struct {
	// Rank is valid if HasRank is set.
	Rank             classifier.Rank
	HasRank, HasPass bool
	Waited           bool
	// Heavy is set if its client alone asks for much of the upstream, and HasVisits if its cookie shows a history.
	Heavy, HasVisits bool
	// DryRun is set under a shield that only reports. Rehearsed says that it let the request pass the
	// queue, and WouldEnd how the request would have left that.
	DryRun, Rehearsed bool
	WouldEnd          ladder.Step
	QueueTime         time.Duration
}

// NewStep returns the state for r.
func NewStep(r *pipeline.Request, settings *Settings, screen Screen) Step {
	return Step{r: r, settings: settings, screen: screen}
}

// Outcome is valid until End.
func (s *Step) Outcome() Outcome {
	s.outcome.DryRun, s.outcome.HasVisits = s.settings.rehearses(), s.visit.Visits > 1
	return s.outcome
}

// End readies the step for the next request.
func (s *Step) End() {
	s.progress = progress{}
	if cap(s.restored) > keptBuffer {
		s.restored = nil
	}
}

func (p *Settings) rehearses() bool { return p.on && p.dryRun }

func (s *Step) now() counters.Instant { return s.r.Conn.Now() }

func (s *Step) second() uint32 { return uint32(int64(s.now()) / int64(time.Second)) }

// publicHost is the name in the browser's address bar, without the port.
func (s *Step) publicHost() []byte {
	host := s.r.Host
	if s.r.Proxied() && s.r.Has(wire.ForwardedHost) {
		host, _ = wire.NextItem(s.r.First(wire.ForwardedHost))
	}
	return wire.WithoutPort(host)
}
