package screen

import (
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"seawall/counters"
	"seawall/l7/internal/advice"
	"seawall/l7/internal/params"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/token"
	"seawall/l7/internal/vet"
	"seawall/l7/internal/visitor"
	"seawall/l7/policy"
)

// Screen is a policy bound to the counter table.
type Screen struct {
	// Routes ends with the default route.
	Routes []*Route

	policy *policy.Policy
	table  *counters.Table
	log    *slog.Logger
	router *routing.Router
	score  *counters.Score
	// effort is a second bucket at the default rate; see affords.
	effort *counters.Limit
	// stalls rations the evidence of slow bodies, since one outage ends all the uploads of an HTTP/2 connection.
	stalls *counters.Limit
	// checkSteps rations refunds; see RefundCheckStep.
	checkSteps *counters.Limit

	keys   map[string]*key
	limits map[string]*limit
	// claimKeys are the keys whose values are kept with a remembered token.
	claimKeys []*key
	// listedKeys are those in the head whose values are known.
	listedKeys []*key
	tenant     *key
	tokens     *token.Verifier[identity]
	visitors   *visitor.Signer
	fields     fieldRules
	buffers    sync.Pool
	// clockLag is how far the table's clock, which never jumps, is behind the wall's.
	clockLag atomic.Int64

	*memory
	background
}

// memory is what outlives a policy.
type memory struct {
	tallies tallies
	advice  advice.Watcher
	ledger  Ledger
	// secret stands in for a policy's.
	secret []byte
}

// New binds a policy to the table, and starts the background work that Close ends. Counts carry over
// from any earlier policy with the same limits. An error is a *policy.Error.
func New(p *policy.Policy, table *counters.Table, log *slog.Logger) (*Screen, error) {
	s, err := NewOffline(p, table, log)
	if err == nil {
		s.start(nil)
	}
	return s, err
}

// NewOffline is New with no background work: it fetches no keys, and takes the time it is given for Unix time.
func NewOffline(p *policy.Policy, table *counters.Table, log *slog.Logger) (*Screen, error) {
	return bind(p, table, log, &memory{secret: []byte(rand.Text())})
}

// Successor is New for the policy that replaces this one. It keeps the tallies, the warnings and the
// fetched keys. The caller closes whichever of the two it then gives up.
func (s *Screen) Successor(p *policy.Policy) (*Screen, error) {
	next, err := bind(p, s.table, s.log, s.memory)
	if err == nil {
		next.start(s)
	}
	return next, err
}

func bind(p *policy.Policy, table *counters.Table, log *slog.Logger, m *memory) (*Screen, error) {
	err := vet.Check(p)
	if err != nil {
		return nil, err
	}
	s := &Screen{
		policy: p, table: table, log: log, memory: m, fields: newFieldRules(p),
		score: table.Score(counters.ScoreSpec{BanTime: p.BanTime, DryRun: p.DryRun}),
		keys:  map[string]*key{}, limits: map[string]*limit{},
	}
	s.stalls = table.Limit(counters.LimitSpec{Name: "stalls:ip", Rate: counters.Rate{Count: 6, Per: 10 * time.Second}, Sync: counters.Local})
	s.checkSteps = table.Limit(checkSteps)
	s.buffers.New = func() any { return new([params.BufferSize]byte) }
	if s.visitors = visitor.NewSigner(m.secret); len(p.Secret) > 0 {
		s.visitors = visitor.NewSigner(p.Secret)
	}
	if p.JWT != nil {
		if s.tokens, err = token.New(p.JWT, s.deriveIdentity); err != nil {
			return nil, err
		}
	}
	s.bindTenant()
	s.bindLimits()
	s.bindRoutes()
	return s, nil
}

func (s *Screen) unixSeconds(now counters.Instant) int64 {
	return (int64(now) + s.clockLag.Load()) / int64(time.Second)
}

// Warnings returns what the traffic has shown to be wrong with the set-up.
func (s *Screen) Warnings() []string { return s.advice.Warnings() }
