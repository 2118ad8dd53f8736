package l7

import (
	"bytes"
	"cmp"
	"container/heap"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"seawall/counters"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

// maxOpenRequests caps the requests that a replay holds open. At the cap, the next to end does so early.
const maxOpenRequests = 1 << 14

// LoggedRequest is what a log tells of a request.
type LoggedRequest struct {
	At     counters.Instant
	Client netip.Addr
	// Method is empty for a request that could not be made out. Host and UserAgent may be empty.
	Method, Target, Host, UserAgent []byte
	BodySize                        int64
	// Status and Duration are those of the reply that it got, and Reason is why Seawall refused it, if it did.
	Status   int
	Duration time.Duration
	Reason   []byte
}

// Verdict is what becomes of a request. Reason is empty if it passes.
type Verdict struct{ Reason, Limit, Route string }

// Replay runs logged requests through the code that screens traffic, on their own clock and on counts
// of its own. It opens no socket. It is for one goroutine.
type Replay struct {
	table  *counters.Table
	screen *screen.Screen
	rules  netedge.Rules
	// readyPath is answered before all limits.
	readyPath string
	notes     []string
	parser    wire.Parser
	open      openRequests
	spare     []*openRequest
}

// openRequest holds its places under the limits on concurrency until its reply has ended.
type openRequest struct {
	head    []byte
	request wire.Request
	passage screen.Passage
	status  int
	ends    counters.Instant
}

// NewReplay screens by the policy, as on a listener with the given rules. The caller closes it.
func NewReplay(p *policy.Policy, rules netedge.Rules, maxKeys int) (*Replay, error) {
	if err := Validate(p); err != nil {
		return nil, err
	}
	quiet := slog.New(slog.DiscardHandler)
	table, err := counters.Open(counters.Options{MaxKeys: maxKeys, Log: quiet})
	if err != nil {
		return nil, err
	}
	r := &Replay{table: table, rules: rules, readyPath: p.ReadyPath}
	if r.screen, err = screen.NewOffline(r.adapt(*p), table, quiet); err != nil {
		table.Close()
		return nil, err
	}
	return r, nil
}

// Notes are sentences on the parts of the policy that a log cannot put to the test.
func (r *Replay) Notes() []string { return r.notes }

// Close frees the counts.
func (r *Replay) Close() error { return r.table.Close() }

func (r *Replay) note(names []string, format string) {
	if len(names) > 0 {
		r.notes = append(r.notes, fmt.Sprintf(format, strings.Join(names, ", ")))
	}
}

// adapt ends dry runs, and takes out what would refuse every request for lack of something that no log holds.
func (r *Replay) adapt(p policy.Policy) *policy.Policy {
	var dry, anonymous, skipped, byQuery, paid []string
	if p.DryRun {
		dry = append(dry, "the whole policy")
	}
	p.DryRun, p.Limits = false, maps.Clone(p.Limits)
	for _, name := range slices.Sorted(maps.Keys(p.Limits)) {
		limit := p.Limits[name]
		if limit.Credits > 0 {
			p.Limits[name], paid = policy.Limit{}, append(paid, name)
			continue
		}
		if limit.DryRun {
			limit.DryRun, dry = false, append(dry, name)
		}
		hidden, inQuery := keysInLog(&p, limit.By)
		if inQuery {
			byQuery = append(byQuery, name)
		}
		if hidden && limit.IfMissing == policy.CountByAddress {
			anonymous = append(anonymous, name)
		} else if hidden {
			limit.IfMissing, skipped = policy.Skip, append(skipped, name)
		} else if inQuery && limit.IfMissing == policy.Refuse {
			limit.IfMissing = policy.Skip
		}
		p.Limits[name] = limit
	}
	r.note(dry, "Dry runs were replayed as if they refused: %s.")
	r.note(anonymous, "A log has no tokens, cookies, headers or bodies, so these limits count everyone as anonymous, by address, "+
		"and may refuse users who would pass: %s.")
	r.note(skipped, "A log has no tokens, cookies, headers or bodies, so these limits were skipped: %s.")
	r.note(paid, "A log has no balances, so these limits on credits were skipped: %s.")
	r.note(byQuery, "These limits need the query, which Seawall's own log leaves out: %s.")
	p.Routes = slices.Clone(p.Routes)
	r.adaptRoutes(p.Routes)
	return &p
}

// keysInLog reports whether any of the keys is in no log, and whether any is in the query.
func keysInLog(p *policy.Policy, names []string) (hidden, inQuery bool) {
	for _, name := range names {
		key := p.Keys[name]
		partHidden, partInQuery := keysInLog(p, key.FirstOf)
		hidden = hidden || partHidden || name == "visitor" || cmp.Or(key.Claim, key.Cookie, key.Field) != "" || key.Header != "" && !isLogged(key.Header)
		inQuery = inQuery || partInQuery || key.Query != ""
	}
	return hidden, inQuery
}

func isLogged(header string) bool {
	return strings.EqualFold(header, "user-agent") || strings.EqualFold(header, "host")
}

func (r *Replay) adaptRoutes(routes []policy.Route) {
	var unchecked, byType, byHeader, byQuery, cached []string
	for i := range routes {
		route := &routes[i]
		if route.Signature != nil || route.Honeypot != nil {
			route.Signature, route.Honeypot, unchecked = nil, nil, append(unchecked, route.Name)
		}
		if len(route.MaxBodyByType) > 0 {
			caps := append(slices.Collect(maps.Values(route.MaxBodyByType)), route.MaxBody)
			if route.MaxBody = slices.Max(caps); slices.Contains(caps, 0) {
				route.MaxBody = 0
			}
			route.MaxBodyByType, byType = nil, append(byType, route.Name)
		}
		if slices.ContainsFunc(slices.Collect(maps.Keys(route.Match.Headers)), func(name string) bool { return !isLogged(name) }) {
			byHeader = append(byHeader, route.Name)
		}
		if len(route.Match.Query) > 0 {
			byQuery = append(byQuery, route.Name)
		}
		if route.Cache.MissLimit != "" {
			cached = append(cached, route.Name)
		}
	}
	r.note(unchecked, "A log has no bodies, so signatures and honeypots were taken as passed on: %s.")
	r.note(byType, "A log has no media types, so the largest body cap applied on: %s.")
	r.note(byHeader, "A log has no headers but Host and User-Agent, so nothing matched: %s.")
	r.note(byQuery, "These routes need the query, which Seawall's own log leaves out: %s.")
	r.note(cached, "The cache is not replayed, so miss_limit was skipped on: %s.")
}

// Judge screens a request. Requests come in the order of their times.
func (r *Replay) Judge(logged *LoggedRequest) Verdict {
	for len(r.open) > 0 && (r.open[0].ends <= logged.At || len(r.open) == maxOpenRequests) {
		x := heap.Pop(&r.open).(*openRequest)
		r.finish(x, min(x.ends, logged.At))
	}
	if path, _, _ := bytes.Cut(logged.Target, []byte{'?'}); r.readyPath != "" && string(path) == r.readyPath {
		return Verdict{}
	}
	if len(r.spare) == 0 {
		r.spare = append(r.spare, new(openRequest))
	}
	x := r.spare[len(r.spare)-1]
	r.spare = r.spare[:len(r.spare)-1]
	p := &x.passage

	x.head = logged.appendHead(x.head[:0])
	_, err := r.parser.Request(&x.request, x.head)
	p.Begin(&x.request, logged.Client)
	p.Arrival = screen.Arrival{Peer: logged.Client, Trusted: r.rules.Trusted, Banned: r.rules.Banned, Bans: r.rules.Bans != netedge.BansOff}
	onTheWire := reasonOnTheWire(logged.Reason)
	if err != nil {
		p.Refusal.Reason = cmp.Or(onTheWire, screen.Malformed)
	} else if r.passes(p, logged.At) {
		p.Refusal.Reason = onTheWire
	}

	verdict := Verdict{Reason: p.Refusal.Reason.String(), Limit: p.Refusal.Limit}
	if p.Route != nil {
		verdict.Route = p.Route.Name
	}
	// The status of a refusal, now or then, is not the upstream's.
	if x.status, x.ends = 0, logged.At; verdict.Reason == "" && len(logged.Reason) == 0 {
		x.status, x.ends = logged.Status, logged.At.Add(p.Delay+logged.Duration)
	}
	if x.ends > logged.At {
		heap.Push(&r.open, x)
	} else {
		r.finish(x, logged.At)
	}
	return verdict
}

// passes answers the screen's questions at once: there is no Redis, the body is empty, and a delay ends in a pass.
func (r *Replay) passes(p *screen.Passage, now counters.Instant) bool {
	p.RedisLate = true
	for {
		switch r.screen.Check(p, now) {
		case screen.Pass:
			return true
		case screen.Refuse, screen.Answer:
			return false
		}
	}
}

func (r *Replay) finish(x *openRequest, now counters.Instant) {
	r.screen.Finish(&x.passage, x.status, now)
	if cap(x.head) <= keptBuffer {
		r.spare = append(r.spare, x)
	}
}

// reasonOnTheWire finds the refusals that came of how a request was sent, which no policy would have changed.
func reasonOnTheWire(name []byte) screen.Reason {
	for _, reason := range [...]screen.Reason{screen.Malformed, screen.SlowHeader, screen.SlowBody, screen.HeaderSize} {
		if string(name) == reason.String() {
			return reason
		}
	}
	return screen.None
}

// appendHead writes the request that the line tells of. No text of the log can add a field to it.
func (l *LoggedRequest) appendHead(head []byte) []byte {
	if !wire.IsToken(l.Method) {
		return head
	}
	head = append(append(head, l.Method...), ' ')
	for _, c := range l.Target {
		if c <= ' ' || c == 0x7f {
			head = fmt.Appendf(head, "%%%02X", c)
		} else {
			head = append(head, c)
		}
	}
	if head = append(head, " HTTP/1.1\r\nHost: "...); len(l.Host) > 0 && wire.IsFieldValue(l.Host) {
		head = append(head, l.Host...)
	} else {
		head = append(head, "localhost"...)
	}
	if len(l.UserAgent) > 0 && wire.IsFieldValue(l.UserAgent) {
		head = append(append(head, "\r\nUser-Agent: "...), l.UserAgent...)
	}
	if l.BodySize > 0 {
		head = strconv.AppendInt(append(head, "\r\nContent-Length: "...), l.BodySize, 10)
	} else if string(l.Method) == "OPTIONS" {
		// Nearly every OPTIONS is a browser's preflight.
		head = append(head, "\r\nOrigin: null\r\nAccess-Control-Request-Method: POST"...)
	}
	return append(head, "\r\n\r\n"...)
}

// openRequests is a heap, with the first to end on top.
type openRequests []*openRequest

func (o openRequests) Len() int           { return len(o) }
func (o openRequests) Less(i, j int) bool { return o[i].ends < o[j].ends }
func (o openRequests) Swap(i, j int)      { o[i], o[j] = o[j], o[i] }
func (o *openRequests) Push(x any)        { *o = append(*o, x.(*openRequest)) }

func (o *openRequests) Pop() any {
	last := (*o)[len(*o)-1]
	*o = (*o)[:len(*o)-1]
	return last
}
