package admin

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"seawall/l7/internal/reference"
	"seawall/l7/internal/screen"
)

// Refusal answers /api/refusals/{reference}.
type Refusal struct {
	Reference string `json:"reference"`
	// Time is the minute in which it happened.
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	// Why says the same in a sentence, with the rule, limit or route, and Setting what governs it.
	Why     string `json:"why"`
	Setting string `json:"setting,omitempty"`
	// Request is set if this node still has it. Otherwise Note says where to look.
	Request *Request `json:"request,omitempty"`
	Note    string   `json:"note,omitempty"`
}

func (s *Server) explainRefusal(c call) (any, error) {
	ref, err := reference.Parse(c.subject)
	if err != nil {
		return nil, badRequest(err)
	}
	reason, insight := screen.Reason(ref.Reason()), s.options.Proxy.Insight()
	if reason == screen.None || reason >= screen.Honeypot {
		return nil, badRequest(reference.ErrWrong)
	}
	refusal := Refusal{Reference: ref.String(), Time: ref.Time(time.Now()), Reason: reason.String(), Why: reason.Words(), Setting: reason.Setting()}
	if names := namesIn(ref, c.State, insight.Screen); names != nil {
		refusal.Why, refusal.Setting = refusal.Why+", under "+strings.Join(names, " or "), ""
	} else if !ref.Names(reference.Route, "") {
		refusal.Why, refusal.Setting = refusal.Why+", under a rule, limit or route that this node no longer has", ""
	}
	r, isKept := insight.Recent.Find(ref, s.options.Edge.Now())
	if !isKept {
		refusal.Note = "this node has not kept the request itself; an access log has this client's refusals for that reason " +
			"under references that end in " + ref.Ending()
		return refusal, nil
	}
	refusal.Request, refusal.Setting = new(s.describeRequest(&r, insight.Screen.Atlas)), cmp.Or(r.Refusal.Setting, reason.Setting())
	return refusal, nil
}

// namesIn returns what a reference may name. It has a short hash, so among thousands of names two may fit.
func namesIn(ref reference.Reference, state *State, inForce *screen.Screen) (found []string) {
	try := func(kind reference.Kind, label, name string) {
		if name != "" && ref.Names(kind, name) {
			found = append(found, label+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inForce.Matches())) {
		try(reference.Rule, "the rule ", name)
	}
	for _, name := range slices.Sorted(maps.Keys(termsOf(state.InForce))) {
		try(reference.Limit, "the limit ", name)
	}
	for i := range state.InForce.Routes {
		try(reference.Route, "the route ", state.InForce.Routes[i].Name)
	}
	return found
}
