package admin

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"time"

	"seawall/l7/internal/cohort"
	"seawall/l7/internal/geo"
	"seawall/l7/internal/groups"
	"seawall/l7/internal/recent"
	"seawall/l7/internal/screen"
	"seawall/l7/policy"
)

const (
	tailEvery = 100 * time.Millisecond
	// A reader that takes nothing for tailPatience is cut off. An idle one gets a blank line every tailPulse, which shows if it has gone.
	tailPatience, tailPulse = 10 * time.Minute, time.Second
)

// Request is a line of /api/tail: one request, or else how many were Lost. Its texts are printable ASCII.
type Request struct {
	Time   time.Time `json:"time"`
	Lost   uint64    `json:"lost,omitempty"`
	Client string    `json:"client,omitempty"`
	Rank   string    `json:"rank,omitempty"`
	Cohort string    `json:"cohort,omitempty"`
	// Verdict is served, challenged, refused, failed or left.
	Verdict string `json:"verdict,omitempty"`
	Status  int    `json:"status,omitempty"`
	// Cause says in a few words why it was not served as usual.
	Cause     string `json:"cause,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Rule      string `json:"rule,omitempty"`
	Limit     string `json:"limit,omitempty"`
	Route     string `json:"route,omitempty"`
	Reference string `json:"reference,omitempty"`

	Method string `json:"method,omitempty"`
	Host   string `json:"host,omitempty"`
	// Path lacks the query, and has a star for each part that may be a token.
	Path       string  `json:"path,omitempty"`
	Agent      string  `json:"agent,omitempty"`
	JA4        string  `json:"ja4,omitempty"`
	ASN        uint32  `json:"asn,omitempty"`
	Country    string  `json:"country,omitempty"`
	UpstreamMS float64 `json:"upstream_ms,omitempty"`
}

func (s *Server) describeRequest(r *recent.Request, atlas *geo.Atlas) Request {
	shown := Request{
		Time:   time.Now().Add(r.At.Sub(s.options.Edge.Now())).Round(time.Millisecond).UTC(),
		Client: r.Client.String(), Rank: r.Rank.String(), Verdict: r.Verdict.String(), Status: int(r.Status), Cause: causeOf(r),
		Reason: r.Refusal.Reason.String(), Rule: r.Rule, Limit: r.Refusal.Limit, Route: r.Route,
		Method: groups.Printable(r.Method()), Host: groups.Printable(r.Host()), Path: groups.ShownPath(r), Agent: groups.Printable(r.Agent()),
		JA4: groups.Printable(r.SteadyJA4()), ASN: atlas.ASN(r.Client), UpstreamMS: float64(r.Upstream.Microseconds()) / 1000,
	}
	if r.Cohort != 0 {
		shown.Cohort = cohort.Name(r.Cohort)
	}
	if r.Reference != 0 {
		shown.Reference = r.Reference.String()
	}
	if country := atlas.Country(r.Client); country != [2]byte{} {
		shown.Country = string(country[:])
	}
	return shown
}

func causeOf(r *recent.Request) string {
	refusal := &r.Refusal
	switch {
	case refusal.Reason == screen.None && r.Action != 0:
		return fmt.Sprintf("%v by the rule %s", r.Action, r.Rule)
	case refusal.Rule != "":
		return fmt.Sprintf("%v by the rule %s", refusal.Reason, refusal.Rule)
	case refusal.Limit != "":
		return fmt.Sprintf("%v by the limit %s", refusal.Reason, refusal.Limit)
	case refusal.Cause != nil:
		return fmt.Sprintf("%v: %s", refusal.Reason, groups.Printable(refusal.CauseText()))
	}
	return refusal.Reason.String()
}

// stream is an answer that is written as it comes, until the caller goes or the server closes.
type stream func(out *bufio.Writer, conn net.Conn)

func (s *Server) tail(c call) (any, error) {
	var given Match
	for name, value := range c.query.All() {
		if err := given.Add(string(name), string(value)); err != nil {
			return nil, badRequest(err)
		}
	}
	insight := s.options.Proxy.Insight()
	match, err := given.terms()
	if err = cmp.Or(err, insight.Screen.CheckMatch(&match)); err != nil {
		return nil, wrongMatcher(err)
	}
	if !c.hasToken && match.Any(func(m *policy.Match) bool { return len(m.Paths)+len(m.Query)+len(m.Headers) > 0 }) {
		return nil, problemf(http.StatusUnauthorized, "a filter on the path, the query or headers could be used to guess secrets, so it needs the admin token")
	}
	tap, err := insight.Recent.Open(match)
	if err != nil {
		return nil, problemf(http.StatusTooManyRequests, "%v", err)
	}
	return stream(func(out *bufio.Writer, conn net.Conn) {
		defer insight.Recent.Close(tap)
		s.follow(tap, out, conn)
	}), nil
}

func (s *Server) follow(tap *recent.Tap, out *bufio.Writer, conn net.Conn) {
	var taken []recent.Request
	var lost uint64
	var wroteAt time.Time
	lines := json.NewEncoder(out)
	for ticks := time.Tick(tailEvery); ; {
		taken, lost = tap.Take(taken)
		// The errors of these writes come back from Flush. A deadline fails only on a connection that has closed.
		_ = conn.SetWriteDeadline(time.Now().Add(tailPatience))
		atlas := s.options.Proxy.Insight().Screen.Atlas
		for i := range taken {
			_ = lines.Encode(s.describeRequest(&taken[i], atlas))
		}
		if lost > 0 {
			_ = lines.Encode(Request{Time: time.Now().Round(time.Millisecond).UTC(), Lost: lost})
		}
		if len(taken) > 0 {
			wroteAt = time.Now()
		} else if time.Since(wroteAt) >= tailPulse {
			_, wroteAt = out.WriteByte('\n'), time.Now()
		}
		if out.Flush() != nil {
			return
		}
		select {
		case <-s.stopped:
			return
		case <-ticks:
		}
	}
}
