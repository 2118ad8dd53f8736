package l7

import (
	"bytes"
	"cmp"
	"container/heap"
	"fmt"
	"log/slog"
	"net/netip"
	"strconv"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

const (
	// maxOpenRequests caps the requests that a replay holds open. At the cap, the next to end does so early.
	maxOpenRequests = 1 << 14
	// keptBuffer is the largest head that a spare request keeps.
	keptBuffer = 16 << 10
)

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

// Verdict is what becomes of a request. Reason is empty if it passes. A rule that refuses is the Limit rule:NAME.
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
	state   screen.State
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
	r.screen, err = screen.NewOffline(r.adapt(*p), table, quiet)
	if err != nil {
		table.Close()
		return nil, err
	}
	return r, nil
}

// Notes are sentences on the parts of the policy that a log cannot put to the test.
func (r *Replay) Notes() []string { return r.notes }

// Matches returns how many requests each rule has matched, by its name.
func (r *Replay) Matches() map[string]uint64 { return r.screen.Matches() }

// Close frees the counts.
func (r *Replay) Close() error { return r.table.Close() }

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
	p := &x.state

	x.head = logged.appendHead(x.head[:0])
	_, err := r.parser.Request(&x.request, x.head)
	p.Begin(&x.request, logged.Client)
	p.Arrival = screen.Arrival{Peer: logged.Client, Trusted: r.rules.Trusted, Banned: r.rules.Banned, Bans: r.rules.Bans != netedge.BansOff}
	p.SetRank(classifier.Stranger)
	onTheWire := reasonOnTheWire(logged.Reason)
	if err != nil {
		p.Refusal.Reason = cmp.Or(onTheWire, screen.Malformed)
	} else if r.passes(p, logged.At) {
		p.Refusal.Reason = onTheWire
	}

	verdict := Verdict{Reason: p.Refusal.Reason.String(), Limit: p.Refusal.Limit}
	if p.Refusal.Rule != "" {
		verdict.Limit = screen.RulePrefix + p.Refusal.Rule
	}
	if p.Route != nil {
		verdict.Route = p.Route.Name
	}
	// The status of a refusal, now or then, is not the upstream's.
	x.status, x.ends = 0, logged.At
	if verdict.Reason == "" && len(logged.Reason) == 0 {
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
func (r *Replay) passes(p *screen.State, now counters.Instant) bool {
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
	r.screen.Finish(&x.state, x.status, now)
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
	head = append(head, " HTTP/1.1\r\nHost: "...)
	if len(l.Host) > 0 && wire.IsFieldValue(l.Host) {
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
