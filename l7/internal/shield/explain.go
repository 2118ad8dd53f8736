package shield

import (
	"fmt"
	"strings"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/cohort"
	"seawall/l7/internal/crawler"
	"seawall/l7/internal/gate"
	"seawall/l7/internal/history"
	"seawall/l7/internal/member"
	"seawall/l7/internal/params"
	"seawall/l7/internal/screen"
	"seawall/l7/policy"
)

// rankInquiry works out a request's rank with no proxy running, and notes each piece of evidence in words.
type rankInquiry struct {
	policy *policy.Policy
	state  *screen.State
	memory Memory
	now    counters.Instant

	request gate.Request
	text    strings.Builder
}

func (q *rankInquiry) line(label, format string, args ...any) {
	fmt.Fprintf(&q.text, "%-10s %s\n", label+":", fmt.Sprintf(format, args...))
}

// Explain says what rank a request has that the screen has described. The text is empty for one that meets no queue.
func Explain(rules *policy.Policy, s *screen.Screen, p *screen.State, memory Memory, now counters.Instant) (classifier.Rank, string) {
	q := &rankInquiry{policy: rules, state: p, memory: memory, now: now}
	r := &q.request
	if p.Route == nil {
		return classifier.Stranger, ""
	}
	r.Address, r.Member = counters.AddrKey(p.Client, q.policy.IPv6Prefix).Hash(), p.Allowed()
	why := "its address is on the allow list"
	if !r.Member && p.Action == policy.ActionTrust {
		r.Member, why = true, "the rule "+p.Rule+" trusts it"
	}
	if !r.Member && s.Vouches(p, q.now) {
		r.Member, why = true, "it has a verified token or a listed key"
	}
	if q.policy.Shield {
		r.Cohort = p.Cohort()
		q.line("cohort", "%s, if it comes with just these fields over plain HTTP", cohort.Name(r.Cohort))
		q.readCookie()
		q.readCrawler()
		if q.readSession() && !r.Member {
			r.Member, why = true, "the application has confirmed its session"
		}
	}
	g := gate.New(gate.Settings{Seats: 1})
	g.LoadAddresses(q.memory.History[p.Route.Upstream], q.now)
	rank, basis := g.Rank(r, q.now)
	switch {
	case rank == classifier.Member:
	case rank == classifier.Crawler:
		why = "its address is one of that search engine's"
	case basis == classifier.ByCookie:
		why = "its cookie shows separate visits; they count in an overload that begins later"
	case basis == classifier.ByAddress:
		why = "its address was served in calm times"
	default:
		why = "nothing shows that it is a member, a returning visitor or a crawler"
	}
	q.line("rank", "%s: %s", rank, why)
	if p.Route.Exempt || !q.policy.Shield && q.policy.Pools[p.Route.Upstream].Seats == 0 {
		return rank, ""
	}
	return rank, q.text.String()
}

func (q *rankInquiry) readCookie() {
	value := params.Cookie(&q.state.Request.Fields, history.CookieName)
	if len(value) == 0 {
		q.line("cookie", "no %s", history.CookieName)
		return
	}
	second := uint32(time.Duration(q.now) / time.Second)
	visit, ok := history.NewSigner(q.policy.Secret).Read(value, second)
	if !ok || len(q.policy.Secret) == 0 {
		q.line("cookie", "not signed with the secret of these settings, or over a year old")
		return
	}
	q.request.Cookie = classifier.Cookie{ID: visit.ID, First: visit.First, Visits: visit.Visits}
	q.line("cookie", "first set %v ago; separate visits: %d, where 2 make a history", time.Duration(int32(second-visit.First))*time.Second, visit.Visits)
}

func (q *rankInquiry) readCrawler() {
	agent, client := q.state.Request.Named("user-agent"), q.state.Client
	name, verdict, why := crawler.Explain(q.policy.Crawlers, agent, client)
	if verdict != crawler.NoClaim {
		q.request.Crawler = verdict == crawler.Verified
		q.line("crawler", "%s: %s", name, why)
	}
}

func (q *rankInquiry) readSession() (confirmed bool) {
	var sessions member.Table
	_ = sessions.Load(q.memory.Learned[learnedMembers], q.now) // then no session is known, which is what the proxy would find too
	request := q.state.Request
	switch sessions.Lookup(member.NewRules(q.policy.MembersOn(q.state.Route.Route)), request.Host, request, false, q.now).State {
	case member.NoCookie:
	case member.Confirmed:
		q.line("session", "confirmed when the proxy last saved its state")
		return true
	default:
		q.line("session", "not confirmed when the proxy last saved its state; it is a member's once the application says so")
	}
	return false
}
