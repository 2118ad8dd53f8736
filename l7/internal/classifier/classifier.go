package classifier

import (
	"math/bits"
	"time"

	"seawall/counters"
	"seawall/l7/internal/usage"
	"seawall/l7/policy"
)

// Rank is the first thing by which upstream time is shared.
type Rank uint8

// The ranks, in the order of policy.Ranks.
const (
	Stranger Rank = iota
	Crawler
	Returning
	Member
)

func (r Rank) String() string { return policy.Ranks()[r] }

const (
	// settlingTime is how much older than an overload a history must be, so that the first bots through the door have none.
	settlingTime = 3 * time.Second
	// keptComingBack is the number of requests that give an address and shape a history.
	keptComingBack = 3
	// A person's cookie comes from at most mostMoves new networks in movesPeriod. A fleet's comes from one with each request.
	mostMoves, movesPeriod = 2, 5 * time.Minute
)

// Cookie is what the shield's signed cookie says.
type Cookie struct {
	// ID is 0 without a cookie.
	ID uint64
	// First is when it was first set, in seconds.
	First  uint32
	Visits uint8
	// SameNetwork is set if it comes from the network in which it was last set.
	SameNetwork bool
}

// Evidence is all that is known of who sent a request. Its numbers are hashes.
type Evidence struct {
	Address, Subnet uint64
	// Cohort is the request's shape. It is 0 without the shield, where an address alone earns a history.
	Cohort uint64
	// Account names a member or a crawler; 0 leaves that to the address.
	Account         uint64
	Member, Crawler bool
	// Suspect voids a history.
	Suspect bool
	Cookie  Cookie
	// Work names the proof of work that the client holds; 0 for none.
	Work uint64
	// Session is set for an application's session cookie that has not been judged yet.
	Session bool
	// Navigation is a GET whose reply a browser will show; Unsafe is any method that may change something.
	Navigation, Unsafe bool
}

// Basis is the evidence that decided a rank.
type Basis uint8

// The bases.
const (
	NoHistory Basis = iota
	ByAccount
	ByCookie
	ByAddress
	ByPass
)

// Class is a request's place among all others.
type Class struct {
	Rank  Rank
	Basis Basis
	// Tier sets apart those of one rank who have shown different things: a length of history, or a proof.
	Tier       uint64
	TierWeight float64
	// FollowsPage is set for what a stranger asks for after a page that it has got.
	FollowsPage bool
	// Familiarity is how well the shape is known. Cohort is 0 for all shapes that are seen for the first time.
	Familiarity, Cohort uint64
	FamiliarityWeight   float64
	// Network and Client are the same for a client that has a name, so that it gains nothing by moving about.
	Network, Client uint64
}

// Classifier makes its tables when they are first written.
type Classifier struct {
	addresses, shapes history
	// recent holds the shapes and addresses of the requests that have waited, and the addresses that got a page.
	recent recent
}

// New returns a classifier that remembers 131,072 addresses for a day, and 8,192 shapes for a month.
func New() *Classifier {
	const day = 24 * time.Hour
	return &Classifier{addresses: history{size: 1 << 15, forgetAfter: day}, shapes: history{size: 1 << 11, forgetAfter: 30 * day}}
}

// Rank returns the rank alone. Only history from before the horizon counts: the start of an overload, or else now.
func (c *Classifier) Rank(e *Evidence, horizon counters.Instant) (Rank, Basis) {
	switch {
	case e.Member:
		return Member, ByAccount
	case e.Crawler:
		return Crawler, ByAccount
	case e.Work != 0 && e.Cohort == 0:
		return Returning, ByPass
	case e.Suspect:
		return Stranger, NoHistory
	case e.Cookie.Visits > 1 && isSettled(e.Cookie.First, horizon):
		return Returning, ByCookie
	case c.addressHistory(e, horizon) != nil:
		return Returning, ByAddress
	}
	return Stranger, NoHistory
}

// WithoutMemory is Rank where no addresses are remembered.
func WithoutMemory(e *Evidence, now counters.Instant) Rank {
	rank, _ := new(Classifier).Rank(e, now)
	return rank
}

func (c *Classifier) addressHistory(e *Evidence, horizon counters.Instant) *record {
	if e.Cohort == 0 {
		return c.addresses.settled(e.Address, horizon)
	}
	// A history of the address alone is from a time without the shield.
	for _, key := range [...]uint64{usage.Mix(e.Address, e.Cohort), e.Address} {
		if r := c.addresses.settled(key, horizon); r != nil && r.keptComingBack() {
			return r
		}
	}
	return nil
}

// Classify is for a request that may have to wait. It notes the request's shape and address as recent.
func (c *Classifier) Classify(e *Evidence, horizon, now counters.Instant) Class {
	class := Class{TierWeight: 1, FamiliarityWeight: 1, Network: e.Subnet, Client: e.Address}
	class.Rank, class.Basis = c.Rank(e, horizon)
	if c.movesTooOften(e, now) && class.Basis == ByCookie {
		class.Rank, class.Basis = Stranger, NoHistory
	}
	if name := e.name(class.Basis); name != 0 {
		// Copies of a cookie are one client, but one that is not its owner at home.
		class.Client = usage.Mix(name, flag(e.Cookie.SameNetwork && class.Basis != ByAccount))
		class.Network = usage.Mix(class.Client, 1)
	}
	switch class.Basis {
	case ByAccount:
		return class
	case ByPass:
		class.Tier, class.TierWeight = uint64(ByPass), 2
	case ByCookie:
		// The gaps between the visits that count grow, so their number is an order of magnitude already.
		class.setHistory(e.Cookie.First, min(int(e.Cookie.Visits), 8), !e.Cookie.SameNetwork, horizon)
	case ByAddress:
		r := c.addressHistory(e, horizon)
		class.setHistory(r.first, bits.Len32(r.requests), false, horizon)
	case NoHistory:
		c.setProof(&class, e)
	}
	c.setCohort(&class, e.Cohort, horizon)
	return class
}

// movesTooOften notes the network that a cookie with a history comes from. It is false in the cookie's own
// network and in any that it has come from before, so copies take nothing from an owner who stays put.
func (c *Classifier) movesTooOften(e *Evidence, now counters.Instant) bool {
	if e.Cookie.Visits == 0 || e.Cookie.SameNetwork || c.recent.note(usage.Mix(e.Cookie.ID, e.Subnet)) {
		return false
	}
	period := usage.Mix(e.Cookie.ID, uint64(time.Duration(now)/movesPeriod))
	for move := range uint64(mostMoves) {
		if !c.recent.note(usage.Mix(period, move)) {
			return false
		}
	}
	return true
}

// name is what a client cannot change without losing what it has shown; 0 if that is only its address.
func (e *Evidence) name(basis Basis) uint64 {
	switch {
	case basis == ByAccount:
		return e.Account
	case basis == ByCookie:
		return e.Cookie.ID
	case basis != NoHistory:
		return 0
	case e.Work != 0:
		return e.Work
	}
	return e.Cookie.ID
}

// setHistory groups histories by their order of magnitude. A fleet that settled in an hour before its flood is thus
// in another tier than last week's readers, and a lighter one.
func (c *Class) setHistory(first uint32, visits int, moved bool, horizon counters.Instant) {
	age := uint64(bits.Len32(seconds(horizon)-first)) / 2
	c.Tier = uint64(c.Basis) | age<<8 | uint64(visits)<<16 | flag(moved)<<24
	c.TierWeight = float64(1 + age)
}

// setProof groups strangers by what they have shown. A fleet that differs from a visitor in any of this is in another tier.
func (c *Classifier) setProof(class *Class, e *Evidence) {
	if e.Cohort == 0 {
		return
	}
	hasCookie := e.Cookie.ID != 0
	cameBack := c.recent.note(e.Address)
	gotPage := e.Cookie.Visits > 0 || c.recent.has(pageKey(e.Address))
	if gotPage && !e.Navigation {
		// A page is wasted without its assets.
		class.Tier, class.TierWeight, class.FollowsPage = 1, 4, true
		return
	}
	if e.Session || !e.Navigation {
		class.TierWeight = 4 // it may be a member, or a tool that can climb no rung
	}
	stayed := e.Cookie.SameNetwork || !hasCookie && cameBack
	for _, shown := range [...]bool{true, e.Navigation, e.Unsafe, e.Session, hasCookie, stayed, gotPage, e.Work != 0} {
		class.Tier = class.Tier<<1 | flag(shown)
	}
}

// setCohort gives one share to all new shapes, and one to all that have come up only lately, or else a fleet would invent
// shapes to gain shares. The latter are told apart within their share, as after a cold start all shapes are such.
func (c *Classifier) setCohort(class *Class, cohort uint64, horizon counters.Instant) {
	if cohort == 0 {
		return
	}
	known := c.shapes.settled(cohort, horizon)
	switch {
	case known != nil && known.keptComingBack():
		class.Familiarity, class.FamiliarityWeight, class.Cohort = 2+uint64(bits.Len32(known.requests))/4, 4, cohort
	case c.recent.note(cohort):
		class.Familiarity, class.FamiliarityWeight, class.Cohort = 1, 2, cohort
	}
}

// Served notes a request that got its reply. Only calm times make history.
func (c *Classifier) Served(e *Evidence, calm bool, now counters.Instant) {
	if e.Cohort != 0 && e.Navigation {
		c.recent.note(pageKey(e.Address))
	}
	switch {
	case !calm:
	case e.Cohort == 0:
		c.addresses.note(e.Address, now)
	default:
		c.addresses.note(usage.Mix(e.Address, e.Cohort), now)
		c.shapes.note(e.Cohort, now)
		c.movesTooOften(e, now)
	}
}

func pageKey(address uint64) uint64 { return usage.Mix(address, 0) }

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
