package screen

import (
	"cmp"
	"errors"
	"io"
	"net/netip"
	"time"

	"seawall/counters"
	"seawall/l7/internal/params"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/signature"
	"seawall/l7/internal/visitor"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

// Step is what the caller is to do next.
type Step uint8

const (
	// Pass lets the request go on.
	Pass Step = iota
	// Refuse answers it with State.Refusal.
	Refuse
	// NeedRedis asks for another Check once the next sync has ended, or with State.RedisLate set.
	NeedRedis
	// Await asks for another Check once Arrival.Waker has been woken, which it always is.
	Await
	// Delay asks for another Check after State.Delay. If that is zero, other work is to get a turn.
	Delay
	// NeedBody asks for another Check with State.Body set, even on a route that streams.
	NeedBody
	// NeedRank asks for another Check after State.SetRank. Until then State.Route is provisional.
	NeedRank
	// Answer sends State.Reply in place of State.Refusal, which is for the log.
	Answer
)

// Refusal is what a refused client is told, and what the log says.
type Refusal struct {
	Reason Reason
	// Limit and Rule are the names of what refused, if it has one.
	Limit, Rule string
	// Setting overrides the reason's.
	Setting    string
	RetryAfter time.Duration
	// Cause, if set, tells the operator more than the reason does. It holds no text of a client's or a reply's.
	Cause error
}

// ErrNoToken is the Cause of a missing key that a token would have given.
var ErrNoToken = errors.New("no valid token")

// Culprit names the rule, or else the limit, or else the reason.
func (r *Refusal) Culprit() string {
	if r.Rule != "" {
		return RulePrefix + r.Rule
	}
	return cmp.Or(r.Limit, r.Reason.String())
}

// CauseText is empty without a Cause.
func (r *Refusal) CauseText() string {
	if r.Cause == nil {
		return ""
	}
	return r.Cause.Error()
}

// State is one request's way through the screen. It is reused from request to request.
type State struct {
	progress
	// Spared holds the refusals that dry-run let pass. The caller reports and clears them.
	Spared []Refusal

	// rules are those that match: the dry runs, and then the one that acts.
	rules   []*rule
	charges []charge
	// inquiries are spare ones.
	inquiries []*inquiry
	several   []*Route
	match     routing.Match
	search    params.Search
	// text and value are room to compose in.
	text, value []byte
}

// Arrival is how a request came in. The caller fills it after Begin.
type Arrival struct {
	Peer        netip.Addr
	PeerTrusted bool
	// Trusted are the listener's proxies, against which no evidence is kept.
	Trusted *netedge.AddrSet
	// Banned are the bans that an operator made.
	Banned *netedge.AddrSet
	Waker  counters.Waker
	// Loop keeps the tallies of different threads apart.
	Loop int
	// Bans is false on a listener that neither applies them nor gathers evidence.
	Bans   bool
	Secure bool
}

// progress is the part of a state that starts from zero.
type progress struct {
	// Of the subject, the caller sets TLS and Proxied after Begin.
	routing.Subject
	Arrival
	// RedisLate is set by the caller once it has waited counters.SyncWait.
	RedisLate bool
	// Forwarded is set by the caller once the upstream has been called.
	Forwarded bool
	// Body and BodySize are set by the caller after NeedBody.
	Body     io.ReaderAt
	BodySize int64

	// Rule names the rule that acts, if Action is not zero.
	Rule    string
	Action  policy.Action
	Demoted bool
	Route   *Route
	Refusal Refusal
	Reply   *policy.Reply
	Delay   time.Duration

	// routes are all whose terms apply; see routing.Match.
	routes []*Route
	stage  stage
	// next is the route or charge at which the stage resumes.
	next int
	// settled is how many charges are final.
	settled int
	// unlimited skips the limits and the evidence; preflight only the route's.
	unlimited, preflight bool
	allowed, tightened   bool
	bodyAsked            bool
	visitorState         visitorState
	visitor              visitor.Name

	key      counters.Key
	identity *identity
	bodyCap  int64
	// signed is the signature that is being checked, and hashed how much of the body it has seen.
	signed *signature.Check
	hashed int64
	// weighed is the route whose joint rule is to see a body of unknown length cross its baseline,
	// and riskCapped says that the rule has refused such a body in advance.
	weighed    *Route
	riskCapped bool
}

// Begin readies the state for a request.
func (p *State) Begin(request *wire.Request, client netip.Addr) {
	p.progress = progress{}
	p.Request, p.Client, p.Spared, p.charges, p.rules = request, client, p.Spared[:0], p.charges[:0], p.rules[:0]
}

func (p *State) refuse(refusal Refusal) Step {
	p.Refusal = refusal
	return Refuse
}

// turnAway refuses, with a canned reply if there is one, unless the policy is a dry run.
func (s *Screen) turnAway(p *State, refusal Refusal, reply *policy.Reply) Step {
	if s.policy.DryRun {
		p.Spared = append(p.Spared, refusal)
		return Pass
	}
	p.Refusal, p.Reply = refusal, reply
	if reply == nil {
		return Refuse
	}
	return Answer
}
