package recent

import (
	"bytes"
	"net/netip"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/geo"
	"seawall/l7/internal/reference"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// Longer texts are cut, and the fields that find no room after them are left out.
const (
	longestMethod, longestHost, longestTarget = 16, 96, 256
	// LongestAgent holds the browsers' and the crawlers'.
	LongestAgent = 224
	room         = 704
	agentLine    = "User-Agent: "
)

// Verdict is how a request ended.
type Verdict uint8

// The verdicts. Failed is a fault of the upstream, and Left a client that did not wait.
const (
	Served Verdict = iota
	Challenged
	Refused
	Failed
	Left
	Verdicts // their number
)

func (v Verdict) String() string {
	return [...]string{"served", "challenged", "refused", "failed", "left"}[v]
}

// Outcome is all that is known of a request beside its head.
type Outcome struct {
	At       counters.Instant
	Upstream time.Duration
	Refusal  screen.Refusal
	// Rule names the one that took Action.
	Route, Rule string
	Reference   reference.Reference
	Status      int16
	Action      policy.Action
	Verdict     Verdict
	// Floods is set if its client alone asks for much of the upstream, or goes on although it is refused.
	Floods bool
}

// Request is a copy of one request. It shares no memory with it.
type Request struct {
	Outcome
	Client netip.Addr
	Cohort uint64
	// Weight is the number of requests that it stands for. stride is the part of that which comes of thinning.
	Weight, stride float64
	Rank           classifier.Rank
	// IsCut is set if part of the head found no room.
	IsCut bool

	hasTLS        bool
	exact, steady [36]byte
	// text holds the method, the host, the target and then field lines, with any agent first.
	text                                         [room]byte
	methodEnd, hostEnd, targetEnd, agentEnd, end uint16
}

// Set copies a request. The subject has its rank, and no Request if the head could not be read.
func (r *Request) Set(subject *routing.Subject, outcome *Outcome) {
	*r = Request{Outcome: *outcome, Client: subject.Client, Rank: subject.Rank, Weight: 1, stride: 1}
	exact, steady := subject.JA4()
	r.hasTLS = copy(r.exact[:], exact)+copy(r.steady[:], steady) > 0
	head := subject.Request
	if head == nil {
		return
	}
	r.Cohort = subject.Cohort()
	r.methodEnd, r.hostEnd, r.targetEnd = r.add(head.Method, longestMethod), r.add(head.Host, longestHost), r.add(head.Target, longestTarget)
	r.agentEnd = r.end
	if agent := head.Named("user-agent"); agent != nil {
		r.add([]byte(agentLine), room)
		r.agentEnd = r.add(agent, LongestAgent)
		r.add([]byte("\r\n"), room)
	}
	for i := range head.Len() {
		r.addField(head, i)
	}
	r.add([]byte("\r\n"), room)
}

func (r *Request) add(text []byte, longest int) (end uint16) {
	r.IsCut = r.IsCut || len(text) > longest
	r.end += uint16(copy(r.text[r.end:], text[:min(len(text), longest)]))
	return r.end
}

func (r *Request) addField(head *wire.Request, i int) {
	name, value := head.Name(i), head.Value(i)
	if head.Kind(i)&(wire.Cookie|wire.Authorization) != 0 || wire.EqualFold(name, "proxy-authorization") {
		value = nil
	}
	switch {
	case head.Kind(i)&wire.Framing != 0, wire.IsOneOf(name, "user-agent", "connection"):
	case int(r.end)+len(name)+len(value)+len(":\r\n\r\n") > room:
		r.IsCut = true
	default:
		r.end = uint16(len(append(append(append(append(r.text[:r.end], name...), ':'), value...), "\r\n"...)))
	}
}

// Method is empty if the head could not be read. Here and below the text is the client's.
func (r *Request) Method() []byte { return r.text[:r.methodEnd] }

// Host is as it was sent.
func (r *Request) Host() []byte { return r.text[r.methodEnd:r.hostEnd] }

// Path is as it was sent, without the query.
func (r *Request) Path() []byte {
	path, _, _ := bytes.Cut(r.text[r.hostEnd:r.targetEnd], []byte{'?'})
	return path
}

// Agent is empty if none was sent.
func (r *Request) Agent() []byte {
	return r.text[min(r.targetEnd+uint16(len(agentLine)), r.agentEnd):r.agentEnd]
}

// JA4 returns the exact fingerprint, or nil.
func (r *Request) JA4() []byte { return r.fingerprint(&r.exact) }

// SteadyJA4 returns the one that is the same on all of a client's connections, or nil.
func (r *Request) SteadyJA4() []byte { return r.fingerprint(&r.steady) }

func (r *Request) fingerprint(text *[36]byte) []byte {
	if !r.hasTLS {
		return nil
	}
	return text[:]
}

// Subject returns the request for matchers. It uses head for room, and is valid while that and r are unchanged.
func (r *Request) Subject(head *wire.Request, atlas *geo.Atlas) routing.Subject {
	head.Clear()
	if r.end > 0 {
		_ = head.ReplaceFields(r.text[r.targetEnd:r.end]) // they were read once
	}
	head.Method, head.Host, head.Target = r.Method(), r.Host(), r.text[r.hostEnd:r.targetEnd]
	// A cohort of 0 would be worked out anew.
	return routing.Subject{Request: head, Client: r.Client, TLS: r, Atlas: atlas, KnownCohort: max(r.Cohort, 1), Rank: r.Rank, HasRank: true}
}
