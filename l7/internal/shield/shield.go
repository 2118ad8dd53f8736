package shield

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"maps"
	"sync"
	"time"

	"seawall/counters"
	"seawall/l7/internal/challenge"
	"seawall/l7/internal/crawler"
	"seawall/l7/internal/gate"
	"seawall/l7/internal/history"
	"seawall/l7/internal/limiter"
	"seawall/l7/internal/member"
	"seawall/l7/internal/provenance"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/sinking"
	"seawall/l7/policy"
	"seawall/netedge"
)

// The parts of what the shield has learned. An upstream's is named by the prefix and its name.
const (
	learnedMembers  = "members"
	learnedCrawlers = "crawlers"
	learnedUpstream = "upstream "
)

// Memory is what a shield has saved: the addresses that have a history, by upstream, and the rest by part.
type Memory struct{ History, Learned map[string][]byte }

// Shield is what outlives a policy.
type Shield struct {
	edge     *netedge.Edge
	log      *slog.Logger
	members  member.Table
	crawlers *crawler.Verifier
	// standIn signs for a policy that has no secret, until the process ends.
	standIn []byte

	// mu guards the rest, which no request touches.
	mu       sync.Mutex
	saved    Memory
	settings *Settings
	loads    map[string]*load
	// checkIsLax is set while the warning about members.check holds.
	checkIsLax bool
}

// Settings are a policy's terms for the shield.
type Settings struct {
	*Shield
	on, dryRun, setsCookie bool
	queueTimeout           time.Duration
	// routes go by their indexes.
	routes []route
	// puzzles is nil if no route challenges and the shield is off.
	puzzles *challenge.Gate
	history *history.Signer
	// provenance serves with the shield off too, for checks that began under it.
	provenance *provenance.Signer
	// memberRules are those of all sites.
	memberRules []*member.Rules
}

// route is a route's terms, and its upstream's.
type route struct {
	challenge policy.Challenge
	pool      policy.Pool
	// members serves with the shield off too, as the upstream's field about members is never passed on.
	members *member.Rules
	// gate is nil without seats, and then watch is used. Both are nil without an upstream.
	gate  *gate.Gate
	watch *sinking.Watch
}

// New takes the memory over. Close ends the shield's background work.
func New(edge *netedge.Edge, log *slog.Logger, saved Memory) *Shield {
	s := &Shield{
		edge: edge, log: log, crawlers: crawler.New(log), standIn: []byte(rand.Text()),
		saved: saved, settings: &Settings{}, loads: map[string]*load{},
	}
	s.recall(learnedMembers, s.members.Load)
	s.recall(learnedCrawlers, s.crawlers.Load)
	return s
}

// Close is called once.
func (s *Shield) Close() { s.crawlers.Close() }

// Apply returns the settings for a policy. Queues live on.
func (s *Shield) Apply(rules *policy.Policy, routes []*screen.Route) *Settings {
	s.mu.Lock()
	defer s.mu.Unlock()
	secret := rules.Secret
	if len(secret) == 0 {
		secret = s.standIn
	}
	next := &Settings{
		Shield: s, on: rules.Shield, dryRun: rules.DryRun, setsCookie: rules.Shield && !rules.NoShieldCookie, queueTimeout: rules.QueueTimeout,
		history: history.NewSigner(secret), provenance: provenance.NewSigner(secret),
	}
	if rules.Shield || rules.Challenges() {
		next.puzzles = challenge.New(secret, min(max(cmp.Or(rules.ChallengeBits, policy.UsualChallengeBits), 1), policy.MaxChallengeBits))
	}
	upstreams := map[string]route{}
	for name := range rules.Upstreams {
		upstreams[name] = s.applyUpstream(name, rules)
	}
	maps.DeleteFunc(s.loads, func(name string, _ *load) bool { return upstreams[name].watch == nil })
	compiled := map[*policy.Members]*member.Rules{}
	for _, r := range routes {
		terms, members := upstreams[r.Upstream], rules.MembersOn(r.Route)
		if members != nil && compiled[members] == nil {
			compiled[members] = member.NewRules(members)
			next.memberRules = append(next.memberRules, compiled[members])
		}
		terms.challenge, terms.members = rules.ChallengeOn(r.Route), compiled[members]
		next.routes = append(next.routes, terms)
	}
	s.crawlers.Configure(rules.Crawlers)
	s.settings = next
	return next
}

func (s *Shield) applyUpstream(name string, rules *policy.Policy) route {
	l, pool := s.loads[name], rules.Pools[name]
	if l == nil {
		l = &load{watch: sinking.New(s.edge.Loops())}
		s.loads[name] = l
	}
	l.hasSeats = pool.Seats != 0 || rules.Shield
	if !l.hasSeats {
		return route{pool: pool, watch: l.watch}
	}
	settings := gate.Settings{Seats: pool.Seats, Timeout: rules.QueueTimeout, Shield: rules.Shield, DryRun: rules.DryRun}
	if pool.Seats <= 0 {
		settings.Seats = limiter.Auto
	}
	if l.gate == nil {
		l.gate = gate.New(settings)
		l.gate.LoadAddresses(s.saved.History[name], s.edge.Now())
		delete(s.saved.History, name)
		s.recall(learnedUpstream+name, l.gate.Load)
	}
	l.gate.Configure(settings, s.edge.Now())
	return route{pool: pool, watch: l.watch, gate: l.gate}
}

// recall loads one part, once.
func (s *Shield) recall(part string, load func([]byte, counters.Instant) error) {
	saved := s.saved.Learned[part]
	if len(saved) == 0 {
		return
	}
	delete(s.saved.Learned, part)
	if err := load(saved, s.edge.Now()); err != nil {
		s.log.Warn("part of what the shield had learned cannot be read, and will be learned again", "part", part, "error", err)
	}
}

// History returns that part of the memory, for each upstream that has had seats.
func (s *Shield) History() map[string][]byte { return s.saveGates("", (*gate.Gate).SaveAddresses) }

// Learned returns that part of the memory. It is empty if no upstream has had seats.
func (s *Shield) Learned() map[string][]byte {
	learned := s.saveGates(learnedUpstream, (*gate.Gate).Save)
	if len(learned) > 0 {
		learned[learnedMembers], learned[learnedCrawlers] = s.members.Save(s.edge.Now()), s.crawlers.Save(s.edge.Now())
	}
	return learned
}

func (s *Shield) saveGates(prefix string, save func(*gate.Gate, counters.Instant) []byte) map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := map[string][]byte{}
	for name, l := range s.loads {
		if l.gate != nil {
			saved[prefix+name] = save(l.gate, s.edge.Now())
		}
	}
	return saved
}
