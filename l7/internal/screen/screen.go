// Package screen decides what becomes of a request, cheapest refusal first.
//
// It touches no socket and reads no clock, so tests and tools run the code that serves traffic.
// Passing and refusing allocate nothing.
package screen

import (
	"log/slog"
	"net/netip"
	"time"

	"seawall/counters"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

const addressLimit = "ip"

// Screen is a policy bound to the counter table.
type Screen struct {
	policy *policy.Policy
	log    *slog.Logger
	// Routes ends with the default route.
	Routes []*Route
}

// Route is a route of the policy with its counters.
type Route struct {
	*policy.Route
	// Index is the route's place in Screen.Routes.
	Index int
	rate  *counters.Limit
	risk  *counters.Risk
}

// New binds a policy to the table. Counts carry over from any earlier policy with the same limits.
func New(p *policy.Policy, table *counters.Table, log *slog.Logger) (*Screen, error) {
	route := &Route{Route: &p.Default}
	if route.Rate.Count > 0 {
		route.rate = table.Limit(counters.LimitSpec{
			Name: addressLimit, Algorithm: counters.TokenBucket, Rate: route.Rate, Burst: route.Burst, DryRun: p.DryRun,
		})
	}
	if route.RiskSize > 0 && route.RiskRate.Count > 0 {
		route.risk = table.Risk(counters.RiskSpec{Route: route.Name, Size: route.RiskSize, Rate: route.RiskRate, DryRun: p.DryRun})
	}
	return &Screen{policy: p, log: log, Routes: []*Route{route}}, nil
}

// Step is what the caller is to do next.
type Step uint8

const (
	// Pass lets the request go on.
	Pass Step = iota
	// Refuse answers it with Passage.Refusal.
	Refuse
	// NeedRedis asks for another Check once the next sync has ended, or with Passage.RedisLate set.
	NeedRedis
)

// Refusal is what a refused client is told, and what the log says.
type Refusal struct {
	Reason Reason
	Limit  string
	// Setting overrides the reason's.
	Setting    string
	RetryAfter time.Duration
}

// Passage is one request's way through the screen. It is reused from request to request.
type Passage struct {
	Request *wire.Request
	Client  netip.Addr
	// RedisLate is set by the caller once it has waited counters.SyncWait.
	RedisLate bool

	Route   *Route
	Refusal Refusal
	// Spared holds the refusals that dry-run let pass. The caller reports and clears them.
	Spared []Refusal

	key     counters.Key
	allowed bool
	// riskCap is the body cap that the joint rule set at the head; 0 for none.
	riskCap int64
	// weighAt is the size past which a body of unknown length is shown to the joint rule; 0 for never.
	weighAt int64
}

// Begin readies the passage for a request.
func (p *Passage) Begin(request *wire.Request, client netip.Addr) {
	*p = Passage{Request: request, Client: client, Spared: p.Spared[:0]}
}

// Check screens a request by its head.
func (s *Screen) Check(p *Passage, now counters.Instant) Step {
	p.Route = s.Routes[0]
	if p.allowed = s.policy.Allow.Contains(p.Client); !p.allowed && s.policy.Deny.Contains(p.Client) {
		return p.refuse(Refusal{Reason: Denied})
	}
	if p.Route.MaxBody > 0 && p.Request.BodySize > p.Route.MaxBody {
		return p.refuse(Refusal{Reason: Size})
	}
	if p.allowed {
		return Pass
	}
	p.key = counters.AddrKey(p.Client, s.policy.IPv6Prefix)
	step := s.checkRate(p, now)
	if step == NeedRedis || p.Route.risk == nil {
		return step
	}
	// The joint rule goes by the rate that is offered, so it sees refused requests too.
	assessment := p.Route.risk.Observe(p.key, p.Request.BodySize, now)
	if p.Request.BodySize == wire.Chunked {
		p.riskCap, p.weighAt = assessment.BodyCap, p.Route.RiskSize
	}
	assessment.Refuse = assessment.Refuse && step == Pass
	return max(step, s.applyRisk(p, assessment))
}

// CheckSize screens a body of unknown length that has grown to size.
func (s *Screen) CheckSize(p *Passage, size int64, now counters.Instant) Step {
	if p.Route.MaxBody > 0 && size > p.Route.MaxBody {
		return p.refuse(Refusal{Reason: Size})
	}
	if p.weighAt == 0 || size <= p.weighAt {
		return Pass
	}
	p.weighAt = 0
	assessment := p.Route.risk.Oversize(p.key, size, now)
	assessment.Refuse = p.riskCap > 0 || assessment.Refuse
	return s.applyRisk(p, assessment)
}

func (s *Screen) checkRate(p *Passage, now counters.Instant) Step {
	limit := p.Route.rate
	if limit == nil {
		return Pass
	}
	decision := limit.Take(p.key, now)
	if decision.Outcome == counters.Unsynced {
		if !p.RedisLate {
			return NeedRedis
		}
		decision = limit.TakeUnsynced(p.key, now)
	}
	if decision.Outcome == counters.Refuse {
		return s.limit(p, Refusal{Reason: Rate, Limit: addressLimit, RetryAfter: decision.RetryAfter})
	}
	return Pass
}

func (s *Screen) applyRisk(p *Passage, assessment counters.Assessment) Step {
	if assessment.Changed {
		s.log.Info("client is "+assessment.State.String(), "client", p.Client.String(), "setting", Joint.Setting())
	}
	if assessment.Refuse {
		return s.limit(p, Refusal{Reason: Joint, RetryAfter: assessment.RetryAfter})
	}
	return Pass
}

// limit refuses, unless the policy is a dry run.
func (s *Screen) limit(p *Passage, refusal Refusal) Step {
	if s.policy.DryRun {
		p.Spared = append(p.Spared, refusal)
		return Pass
	}
	return p.refuse(refusal)
}

func (p *Passage) refuse(refusal Refusal) Step {
	p.Refusal = refusal
	return Refuse
}
