// Package screening is the step that puts a request through package screen, and does the waiting that it asks for.
package screening

import (
	"errors"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

// Step is one request's state. It is reused.
type Step struct {
	r     *pipeline.Request
	table *counters.Table
	// screen is the one that the request began with, until the reply's head has passed. A long reply
	// would keep an old policy in memory, so what comes later takes the current one.
	screen  *screen.Screen
	current func() *screen.Screen
	ranker  Ranker
	state   screen.State
}

// Ranker is the shield's step, for the rules and routes that go by rank.
type Ranker interface {
	AwaitRank() (classifier.Rank, error)
}

// NewStep returns the state for r.
func NewStep(r *pipeline.Request, table *counters.Table, current func() *screen.Screen, ranker Ranker) Step {
	return Step{r: r, table: table, current: current, ranker: ranker}
}

func (s *Step) anyScreen() *screen.Screen {
	if s.screen == nil {
		return s.current()
	}
	return s.screen
}

// Begin is called for every request, even one whose head is unreadable, and Finish at its end.
func (s *Step) Begin(inForce *screen.Screen) {
	c, rules := s.r.Conn, s.r.Conn.Rules()
	s.screen = inForce
	s.state.Begin(s.r.Request, s.r.Client)
	s.state.TLS, s.state.Proxied = c, s.r.Proxied()
	s.state.Arrival = screen.Arrival{
		Peer: c.Peer(), PeerTrusted: c.Trusted(), Trusted: rules.Trusted, Banned: rules.Banned,
		Waker: c, Loop: c.Loop(), Secure: c.ClientUsesTLS(), Bans: rules.Bans != netedge.BansOff,
	}
}

// Finish frees what the request holds under the limits, and weighs how it has ended.
func (s *Step) Finish() {
	s.reportSpared()
	s.state.Refusal, s.state.Forwarded = s.r.Refusal, s.r.Forwarded
	s.anyScreen().Finish(&s.state, s.r.Status, s.r.Conn.Now())
	s.screen = nil
}

// Check is the step. It sets the request's route.
func (s *Step) Check(r *pipeline.Request, _ pipeline.Steps) error {
	r.Body.Check = s
	if err := s.run((*screen.Screen).Check); err != nil {
		return err
	}
	r.Added = s.state.AppendRequestFields(r.Added)
	r.AddHeadFilter(s)
	return nil
}

// CheckMiss spends the route's miss limit, once.
func (s *Step) CheckMiss() error { return s.run((*screen.Screen).CheckMiss) }

// run does what a check asks for until it has decided.
func (s *Step) run(check func(*screen.Screen, *screen.State, counters.Instant) screen.Step) (err error) {
	r, redisLateAt := s.r, netedge.Never
	for err == nil {
		next := check(s.screen, &s.state, r.Conn.Now())
		r.SetRoute(s.state.Route)
		r.BodyCap = s.state.BodyCap()
		switch next {
		case screen.Pass:
			s.reportSpared()
			return nil
		case screen.NeedRedis:
			redisLateAt = min(redisLateAt, r.Conn.Now().Add(counters.SyncWait))
			err = s.awaitSync(redisLateAt)
		case screen.Await:
			err = r.Conn.Wait(0, netedge.Never)
		case screen.Delay:
			redisLateAt, err = netedge.Never, s.pause(s.state.Delay)
		case screen.NeedRank:
			var rank classifier.Rank
			rank, err = s.ranker.AwaitRank()
			s.state.SetRank(rank)
		case screen.NeedBody:
			redisLateAt, err = netedge.Never, r.ReceiveBody()
			s.state.Body, s.state.BodySize = &r.Body, r.Body.Size()
		default:
			r.CannedReply = s.state.Reply
			err = r.Refuse(s.state.Refusal)
		}
	}
	return err
}

func (s *Step) awaitSync(lateAt counters.Instant) error {
	c := s.r.Conn
	s.table.AwaitSync(c)
	if err := c.Wait(0, lateAt); err != nil && !errors.Is(err, netedge.ErrDeadline) {
		return err
	}
	s.state.RedisLate = c.Now() >= lateAt
	return nil
}

// pause lets the given time pass, or with none lets the loop's other connections run.
func (s *Step) pause(d time.Duration) error {
	c := s.r.Conn
	if d == 0 {
		return c.Yield()
	}
	for until := c.Now().Add(d); c.Now() < until; {
		if err := s.r.Wait(netedge.Queued, until); err != nil {
			return err
		}
	}
	if c.Broken() {
		return pipeline.ErrLeft
	}
	return nil
}

func (s *Step) reportSpared() {
	for i := range s.state.Spared {
		s.r.Report(&s.state.Spared[i], true)
	}
	s.state.Spared = s.state.Spared[:0]
}

// CheckBody holds a body of unknown length to the caps, and trailers to strip_headers.
func (s *Step) CheckBody(r *pipeline.Request, size int64, trailers *wire.Fields) error {
	if trailers != nil {
		s.anyScreen().RemoveProtected(trailers)
	}
	if r.BodySize == wire.Chunked && s.anyScreen().CheckSize(&s.state, size, r.Conn.Now()) != screen.Pass {
		return r.Refuse(s.state.Refusal)
	}
	return nil
}

// FilterHead applies response_headers, and tells the client of its limits.
func (s *Step) FilterHead(r *pipeline.Request, head *pipeline.Head) error {
	s.state.Route.EditReply(&head.Response)
	head.Added = s.screen.AppendReplyFields(head.Added, &s.state, false)
	s.state.Detach()
	s.screen, r.Route = nil, s.state.Route
	return nil
}

// AppendRefusalFields writes the policy's lines for a refusal.
func (s *Step) AppendRefusalFields(lines []byte) []byte {
	return s.screen.AppendReplyFields(lines, &s.state, true)
}

// What follows answers the questions of later steps, about a request that has passed.

// Routes returns all the routes whose terms apply.
func (s *Step) Routes() []*screen.Route { return s.state.Routes() }

// Allowed reports whether the client is on the allow list.
func (s *Step) Allowed() bool { return s.state.Allowed() }

// HasToken reports a token that has been verified. It may be asked of a request that was refused.
func (s *Step) HasToken() bool { return s.state.HasToken() }

// Verified reports a good token or a listed key.
func (s *Step) Verified() bool { return s.anyScreen().Verified(&s.state) }

// Rule returns the rule that acts on the request, or no action.
func (s *Step) Rule() (name string, action policy.Action) { return s.state.Rule, s.state.Action }

// Demoted reports whether a rule leaves the request only the upstream's spare time.
func (s *Step) Demoted() bool { return s.state.Demoted }

// Subject returns the request as matchers see it. It may be asked of any request whose head was read.
func (s *Step) Subject() *routing.Subject { return &s.state.Subject }

// Tightened reports whether the client's risk holds it back.
func (s *Step) Tightened() bool { return s.anyScreen().Tightened(&s.state, s.r.Conn.Now()) }

// Parties returns whom the request is charged to. Once its reply has begun it has no tenant, as the policy's keys may be others by then.
func (s *Step) Parties() (address, client, tenant counters.Key) {
	if s.screen != nil {
		tenant = s.screen.Tenant(&s.state, s.r.Conn.Now())
	}
	address, client = s.state.Senders()
	return address, client, tenant
}

// RefundCheckStep gives back what the request took from rate limits.
func (s *Step) RefundCheckStep() { s.screen.RefundCheckStep(&s.state, s.r.Conn.Now()) }

// RouteOf returns the route of a side request.
func (s *Step) RouteOf(head *wire.Request) *screen.Route { return s.screen.RouteOf(&s.state, head) }
