package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"seawall/l7/internal/geo"
	"seawall/l7/internal/groups"
	"seawall/l7/internal/recent"
	"seawall/l7/internal/rulewords"
	"seawall/l7/policy"
)

// Groups answers /api/top?group=. Its counts are of this node's requests in the last Seconds.
type Groups struct {
	Group   string  `json:"group"`
	By      string  `json:"by"`
	Seconds float64 `json:"seconds"`
	Groups  []Group `json:"groups"`
	// Total is more than the list holds if that was cut short.
	Total int `json:"total"`
	// Requests and UpstreamTime are the sums over all groups.
	Requests     int64   `json:"requests"`
	UpstreamTime float64 `json:"upstream_time"`
	// Note says why the groups are not known, if they are not.
	Note       string      `json:"note,omitempty"`
	Suggestion *Suggestion `json:"suggestion"`
}

// Group is the requests that have one value in common.
type Group struct {
	// Name is empty for the requests that have none.
	Name string `json:"name"`
	// About is a cohort in words, or an ASN's owner.
	About string `json:"about,omitempty"`
	// A cohort has its commonest Agents, Paths and Networks.
	Agents   []string `json:"agents,omitempty"`
	Paths    []string `json:"paths,omitempty"`
	Networks []string `json:"networks,omitempty"`

	Requests  int64 `json:"requests"`
	Addresses int64 `json:"addresses"`
	// UpstreamTime is in seconds.
	UpstreamTime float64 `json:"upstream_time"`
	// Failed are faults of the upstream, and Left the clients that did not wait.
	Served     int64 `json:"served"`
	Challenged int64 `json:"challenged"`
	Refused    int64 `json:"refused"`
	Failed     int64 `json:"failed"`
	Left       int64 `json:"left"`
	// RefusedBy counts the refusals by the name of a limit, by rule:NAME, or else by their reason.
	RefusedBy map[string]int64 `json:"refused_by,omitempty"`
	Ranks     map[string]int64 `json:"ranks"`
	// Match selects the group, if any matcher can.
	Match *Match `json:"match,omitempty"`
}

// Suggestion is the rule that would stop what has grown in the present overload. It is never applied unasked.
type Suggestion struct {
	// Rule is a body for /api/rules.
	Rule    RuleChange `json:"rule"`
	Command string     `json:"command"`
	About   string     `json:"about"`
	// Rate is the requests that it matches each second, and Share their part of all.
	Rate      float64 `json:"rate"`
	Share     float64 `json:"share"`
	Addresses int64   `json:"addresses"`
	// Usual is the part of the usual requests that it would have matched.
	Usual float64 `json:"usual"`
}

func (s *Server) suggestion() *Suggestion {
	found := s.options.Proxy.Insight().Suggestion
	if found == nil {
		return nil
	}
	rule := Rule{Action: found.Action.String(), Match: matchOf(&found.Match)}
	return &Suggestion{
		Rule: RuleChange{rule, rulewords.SuggestedTerm}, Command: rulewords.Command(found.Action, &found.Match), About: found.Words,
		Rate: hundredths(found.Rate), Share: thousandths(found.Share), Addresses: found.Addresses, Usual: thousandths(found.Usual),
	}
}

// GroupQuery selects and orders groups.
type GroupQuery struct {
	TopQuery
	kind   string
	window time.Duration
}

// ParseGroupQuery reads the parameters of /api/top with a group. An empty one has its default.
func ParseGroupQuery(kind, by, window, limit string) (q GroupQuery, err error) {
	if q.kind = strings.ToLower(kind); !slices.Contains(groups.Kinds(), q.kind) {
		return q, problemf(http.StatusBadRequest, "group: %q: want one of %s", kind, strings.Join(groups.Kinds(), ", "))
	}
	if q.TopQuery, err = ParseTopQuery(cmp.Or(by, "requests"), "", limit); err != nil {
		return q, err
	} else if q.by == "score" {
		return q, problemf(http.StatusBadRequest, "by: a group has no score; want requests, refused or upstream_time")
	}
	q.window, _ = policy.ParseDuration(cmp.Or(window, recent.Span.String()))
	if q.window < time.Second || q.window > recent.Span {
		return q, problemf(http.StatusBadRequest, "last: %q: want a time from 1s to 5m", window)
	}
	return q, nil
}

func (q GroupQuery) measure(g *groups.Group) (sum float64) {
	for _, r := range g.Requests {
		switch {
		case q.by == "upstream_time":
			sum += r.Weight * r.Upstream.Seconds()
		case q.by == "requests", r.Verdict == recent.Refused, r.Verdict == recent.Challenged:
			sum += r.Weight
		}
	}
	return sum
}

func (s *Server) groups(c call) (any, error) {
	q, err := ParseGroupQuery(string(c.query.Peek("group")), string(c.query.Peek("by")), string(c.query.Peek("last")), string(c.query.Peek("limit")))
	if err != nil {
		return nil, err
	}
	insight := s.options.Proxy.Insight()
	atlas := insight.Screen.Atlas
	reply := Groups{Group: q.kind, By: q.by, Seconds: s.secondsOf(q.window), Groups: []Group{}, Suggestion: s.suggestion()}
	if q.kind == "asn" && !atlas.HasASNs() || q.kind == "country" && !atlas.HasCountries() {
		reply.Note = "this needs a file that knows each address's " + q.kind + "; name one with --geo"
	}
	insight.Recent.Read(q.window, s.options.Edge.Now(), func(sample, _ []*recent.Request) {
		if c.query.Has("people") {
			sample = recent.WithoutFlooders(sample)
		}
		all, measures := groups.By(q.kind, sample, atlas), map[string]float64{}
		for i := range all {
			measures[all[i].Value] = q.measure(&all[i])
		}
		slices.SortStableFunc(all, func(a, b groups.Group) int { return cmp.Compare(measures[b.Value], measures[a.Value]) })
		reply.Total, reply.Requests, reply.UpstreamTime = len(all), whole(recent.Count(sample)), thousandths(recent.UpstreamSeconds(sample))
		for i := range min(len(all), q.limit) {
			reply.Groups = append(reply.Groups, describeGroup(q.kind, &all[i], atlas))
		}
	})
	return reply, nil
}

func describeGroup(kind string, g *groups.Group, atlas *geo.Atlas) Group {
	var ends [recent.Verdicts]float64
	causes := map[string]float64{}
	for _, r := range g.Requests {
		ends[r.Verdict] += r.Weight
		if r.Verdict == recent.Refused {
			causes[r.Refusal.Culprit()] += r.Weight
		}
	}
	group := Group{
		Name: g.Value, Requests: whole(g.Count), Addresses: recent.Addresses(g.Requests), UpstreamTime: thousandths(recent.UpstreamSeconds(g.Requests)),
		Served: whole(ends[recent.Served]), Challenged: whole(ends[recent.Challenged]), Refused: whole(ends[recent.Refused]),
		Failed: whole(ends[recent.Failed]), Left: whole(ends[recent.Left]), Ranks: countByRank(g.Requests), RefusedBy: map[string]int64{},
	}
	for cause, count := range causes {
		group.RefusedBy[cause] = whole(count)
	}
	if match := new(policy.Match); groups.Narrow(match, kind, g.Value) {
		group.Match = new(matchOf(match))
	}
	if kind == "cohort" {
		portrait := groups.Portray(g.Requests, atlas)
		group.About, group.Agents, group.Paths, group.Networks = portrait.Words, portrait.Agents, portrait.Paths, portrait.Networks
	} else if kind == "asn" && g.Value != "" {
		group.About = groups.Printable(atlas.Owner(g.Requests[0].Client))
	}
	return group
}
