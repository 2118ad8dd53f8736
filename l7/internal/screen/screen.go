package screen

import (
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"seawall/counters"
	"seawall/l7/internal/advice"
	"seawall/l7/internal/geo"
	"seawall/l7/internal/params"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/vet"
	"seawall/l7/internal/visitor"
	"seawall/l7/policy"
	"seawall/netedge"
)

// Screen is a policy bound to the counter table.
type Screen struct {
	// Routes ends with the default route.
	Routes []*Route
	// Atlas is nil without files.
	Atlas *geo.Atlas

	// policy lacks Allow and Deny, which are in lists, and Rules.
	policy *policy.Policy
	// rules is nil if there are none.
	rules atomic.Pointer[ruleSet]
	// editsFields is set if some request loses fields on its way, and so would seem to be of another cohort.
	editsFields bool

	table  *counters.Table
	log    *slog.Logger
	router *routing.Router
	score  *counters.Score
	// effort is a second bucket at the default rate; see affords.
	effort *counters.Limit
	// checkSteps rations refunds; see RefundCheckStep.
	checkSteps *counters.Limit

	keys   map[string]*key
	limits map[string]*limit
	// rates are the counters of all the policy's rates.
	rates []*counters.Limit
	// claimKeys are the keys whose values are kept with a remembered token.
	claimKeys []*key
	// listedKeys are those in the head whose values are known.
	listedKeys []*key
	tenant     *key
	tokens     *tokens
	visitors   *visitor.Signer
	fields     fieldRules
	buffers    sync.Pool

	*memory
}

// memory is what outlives a policy.
type memory struct {
	tallies     tallies
	ruleTallies ruleTallies
	advice      advice.Watcher
	ledger      Ledger
	// secret stands in for a policy's.
	secret []byte
	lists  atomic.Pointer[lists]
	// clockLag is how far the table's clock, which never jumps, is behind the wall's.
	clockLag atomic.Int64
	background
}

type lists struct{ allow, deny *netedge.AddrSet }

// SetLists replaces the allow and deny lists, for this screen and its successors.
func (s *Screen) SetLists(allow, deny *netedge.AddrSet) { s.lists.Store(&lists{allow, deny}) }

// NewOffline binds a policy to the table. Counts carry over from any earlier policy with the same limits.
// Until Start, it fetches no keys and takes the time it is given for Unix time. An error is a *policy.Error.
func NewOffline(p *policy.Policy, table *counters.Table, log *slog.Logger) (*Screen, error) {
	blank := &Screen{table: table, log: log, memory: &memory{secret: []byte(rand.Text())}}
	blank.SetLists(p.Allow, p.Deny)
	return bind(p, blank)
}

// Successor binds the policy that is to replace this one, and changes nothing. It shares the tallies, the warnings and
// the allow and deny lists, and where their settings are the same the remembered tokens and the lists of keys.
func (s *Screen) Successor(p *policy.Policy) (*Screen, error) { return bind(p, s) }

func bind(p *policy.Policy, before *Screen) (*Screen, error) {
	if err := vet.Check(p); err != nil {
		return nil, err
	}
	terms, table := *p, before.table
	terms.Allow, terms.Deny, terms.Rules = nil, nil, nil
	s := &Screen{
		policy: &terms, table: table, log: before.log, memory: before.memory, fields: newFieldRules(p),
		score: table.Score(counters.ScoreSpec{BanTime: p.BanTime, DryRun: p.DryRun, Outage: 10 * time.Second}),
		keys:  map[string]*key{}, limits: map[string]*limit{},
	}
	s.checkSteps = table.Limit(checkSteps)
	s.buffers.New = func() any { return new([params.BufferSize]byte) }
	s.visitors = visitor.NewSigner(s.secret)
	if len(p.Secret) > 0 {
		s.visitors = visitor.NewSigner(p.Secret)
	}
	s.Atlas, _ = geo.Open(p.Geo) // it has been checked
	s.editsFields = s.fields.protected != nil
	s.SetRules(p.Rules)
	s.bindTenant()
	s.bindLimits()
	s.bindRoutes()
	for name, k := range s.keys {
		k.bindList(before.keys[name])
	}
	if err := s.bindTokens(before.tokens); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Screen) unixSeconds(now counters.Instant) int64 {
	return (int64(now) + s.clockLag.Load()) / int64(time.Second)
}

// Warnings returns what the traffic has shown to be wrong with the set-up.
func (s *Screen) Warnings() []string { return s.advice.Warnings() }
