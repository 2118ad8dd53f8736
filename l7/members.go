package l7

import (
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/gate"
	"seawall/l7/internal/limiter"
	"seawall/l7/internal/member"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// sessionCheck is the part of an exchange that asks the upstream whether a session is signed in.
type sessionCheck struct {
	// status and said are those of the reply: its status, and its field of the name in members.header.
	status int
	said   string
}

// checkInBackground starts a check, which queues as a stranger's request of the same cohort. The request goes on without it.
func (x *exchange) checkInBackground(check *member.Check, asker *gate.Request) {
	// An application may tie a session to the browser and the address, or redirect what did not come over HTTPS.
	var lines []byte
	for i := range x.request.Len() {
		if x.request.Kind(i)&wire.Forwarding != 0 || wire.EqualFold(x.request.Name(i), "user-agent") {
			lines = append(lines, x.request.Line(i)...)
		}
	}
	evidence := classifier.Evidence{Address: asker.Address, Subnet: asker.Subnet, Cohort: asker.Cohort, Session: true}
	proxy, worker, snapshot, client := x.proxy, x.worker, x.snapshot, x.passage.Client
	x.conn.Spawn(func(c *netedge.Conn) {
		for check != nil {
			side := &exchange{proxy: proxy, worker: worker, snapshot: snapshot, conn: c}
			side.passage.Begin(&side.request, client)
			side.ticket.Evidence = evidence
			answer := side.askAbout(check, lines)
			check = proxy.members.Checked(check, answer.status, answer.said, c.Now())
		}
	})
}

// askAbout returns a zero status if the upstream was not asked, or did not answer.
func (x *exchange) askAbout(check *member.Check, lines []byte) (answer sessionCheck) {
	defer x.end()
	head := "GET " + check.Target + " HTTP/1.1\r\nHost: " + check.Host + "\r\n" + string(lines) + "Accept: */*\r\nCookie: " + check.Cookie + "\r\n\r\n"
	if _, err := x.worker.parser.Request(&x.request, []byte(head)); err != nil {
		return answer
	}
	x.requestBody.Reset(0)
	x.passage.Route = x.snapshot.screen.RouteOf(&x.request)
	x.ticket.Route, x.described, x.check = x.passage.Route.Index, true, &answer
	x.ticket.Kind = limiter.KindOf(x.ticket.Route, limiter.Other, x.request.Method, x.request.Target)
	if x.takeSeat() == nil {
		_ = x.forward() // a failure leaves the status zero
	}
	return answer
}

// showHeadToMembers takes what a reply says of sessions out of it. It reports true if the reply ends here, as it answers a check.
func (x *exchange) showHeadToMembers(reply *wire.Response, rest []byte) bool {
	shield := &x.snapshot.shield
	switch {
	case shield.members == nil:
		return false
	case x.check == nil || reply.Interim():
		x.proxy.members.Observe(shield.members, x.request.Host, &x.request, reply, x.conn.Now())
		return false
	}
	x.check.status = reply.Status
	if shield.memberHeader != "" {
		x.check.said = string(reply.Named(shield.memberHeader))
	}
	x.replyDone, x.reusable = true, reply.Persistent && reply.BodySize == int64(len(rest))
	return true
}
