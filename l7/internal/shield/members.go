package shield

import (
	"errors"

	"seawall/l7/internal/classifier"
	"seawall/l7/internal/forward"
	"seawall/l7/internal/gate"
	"seawall/l7/internal/limiter"
	"seawall/l7/internal/member"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

var errChecked = errors.New("the check needs only the head")

// addSession may start a check only the first time, as the table would take a second look for a second request.
func (s *Step) addSession(e *classifier.Evidence) {
	p, r := s.settings, s.r
	if s.route.members == nil || !r.Has(wire.Cookie) {
		return
	}
	var session member.Result
	if s.sessionSeen {
		session, s.sessionPending = p.members.Peek(s.route.members, r.Host, r.Request, s.now())
	} else {
		session, s.sessionSeen = p.members.Lookup(s.route.members, r.Host, r.Request, s.overloaded(), s.now()), true
	}
	e.Member, e.Session = session.State == member.Confirmed, session.State == member.Unconfirmed
	if e.Member {
		e.Account = session.Account.Hash()
	}
	if session.Check != nil {
		s.checkInBackground(session.Check, e)
	}
}

// FilterInterim takes what a reply says of sessions out of it.
func (s *Step) FilterInterim(r *pipeline.Request, head *pipeline.Head) {
	if rules := s.route.members; rules != nil {
		s.settings.members.Observe(rules, r.Host, r.Request, &head.Response, s.now())
	}
}

// sessionCheck is a side request that asks the upstream whether a session is signed in.
type sessionCheck struct {
	*Step
	// status and said are those of the reply: its status, and its field of the name in members.header.
	// The status stays zero if the upstream was not asked, or did not answer.
	status int
	said   string
}

// checkInBackground starts a check, which queues as a stranger's request of the same cohort. The request goes on without it.
func (s *Step) checkInBackground(check *member.Check, asker *classifier.Evidence) {
	// An application may tie a session to the browser and the address, or redirect what did not come over HTTPS.
	r, lines := s.r, []byte(nil)
	for i := range r.Len() {
		if r.Kind(i)&wire.Forwarding != 0 || wire.EqualFold(r.Name(i), "user-agent") {
			lines = append(lines, r.Line(i)...)
		}
	}
	head, companions := new(wire.Request), s.route.members.Companions(r.Request)
	if readCheck(head, check, lines, companions, r.Loop) != nil {
		s.settings.members.Checked(check, 0, "", s.now())
		return
	}
	side := s.sideStep(r.Side(head, s.screen.RouteOf(head)))
	side.ticket.Evidence = classifier.Evidence{Address: asker.Address, Subnet: asker.Subnet, Cohort: asker.Cohort, Session: true}
	side.ticket.Route = side.r.Route.Index
	side.ticket.Kind = limiter.KindOf(side.ticket.Route, limiter.Other, head.Method, head.Target)
	r.Conn.Spawn(func(c *netedge.Conn) {
		side.r.Conn = c
		for request := side.ticket.Request; check != nil; {
			side.ticket = gate.Ticket{Request: request}
			answer := sessionCheck{Step: side}
			side.r.Added = side.r.Added[:0]
			if readCheck(head, check, lines, companions, side.r.Loop) == nil {
				_ = pipeline.Steps{side.r.Settings.Rewrite, answer.queue, new(forward.Step).Fetch}.InUse().Run(side.r) // the status tells how it went
			}
			check = side.settings.members.Checked(check, answer.status, answer.said, c.Now())
		}
	})
}

func readCheck(head *wire.Request, check *member.Check, lines []byte, companions string, loop *pipeline.Loop) error {
	text := "GET " + check.Target + " HTTP/1.1\r\nHost: " + check.Host + "\r\n" + string(lines) + "Accept: */*\r\nCookie: " + check.Cookie + companions + "\r\n\r\n"
	_, err := loop.Parser.Request(head, []byte(text))
	return err
}

func (c *sessionCheck) queue(r *pipeline.Request, rest pipeline.Steps) error {
	defer c.releaseAll()
	if err := c.takeSeat(); err != nil {
		return err
	}
	r.AddHeadFilter(c)
	return rest.Run(r)
}

func (c *sessionCheck) FilterHead(_ *pipeline.Request, head *pipeline.Head) error {
	c.releaseSeat(true)
	c.status = head.Status
	if name := c.route.members.Header(); name != "" {
		c.said = string(head.Named(name))
	}
	return errChecked
}
