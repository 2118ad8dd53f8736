package l7

import (
	"cmp"
	"crypto/rand"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/challenge"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// challengePolicy is a snapshot's part. If no route challenges, it has no gate.
type challengePolicy struct {
	gate *challenge.Gate
	// modes go by the routes' indexes.
	modes  []policy.Challenge
	dryRun bool
	// standIn signs for a policy that has no secret, until the process ends.
	standIn []byte
}

func newChallengePolicy(rules *policy.Policy, routes []*screen.Route, old *snapshot) challengePolicy {
	p := challengePolicy{dryRun: rules.DryRun, standIn: []byte(rand.Text())}
	if old != nil {
		p.standIn = old.challenge.standIn
	}
	if !rules.Challenges() {
		return p
	}
	secret := rules.Secret
	if len(secret) == 0 {
		secret = p.standIn
	}
	p.gate = challenge.New(secret, min(max(cmp.Or(rules.ChallengeBits, policy.UsualChallengeBits), 1), policy.MaxChallengeBits))
	for _, route := range routes {
		p.modes = append(p.modes, rules.ChallengeOn(route.Route))
	}
	return p
}

// challenge reads a pass or takes a solution, and stops those who need a pass whatever the load.
func (x *exchange) challenge() error {
	p, r := &x.snapshot.challenge, &x.request
	if p.gate == nil {
		return nil
	}
	for i := 0; r.Has(wire.Cookie) && i < r.Len() && !x.passedChallenge; i++ {
		x.passedChallenge = r.Kind(i)&wire.Cookie != 0 && p.gate.Admits(r.Value(i), x.passage.Client, x.conn.Now())
	}
	if r.IsHead() {
		if solution := fieldNamed(r, "seawall-solution"); solution != nil {
			return x.takeSolution(solution)
		}
	}
	switch x.challengeMode() {
	case policy.ChallengeAlways:
		if !x.sparedChallenge() {
			return x.demandPass()
		}
	case policy.ChallengeAuto:
		if x.snapshot.screen.Tightened(&x.passage, x.conn.Now()) && isNavigation(r) && !x.sparedChallenge() {
			return x.demandPass()
		}
	}
	return nil
}

// challengeInOverload is for a request that needs the upstream: what is cached costs it nothing.
func (x *exchange) challengeInOverload() error {
	p := &x.snapshot.challenge
	if p.gate == nil || p.dryRun || x.weighedForChallenge {
		return nil
	}
	x.weighedForChallenge = true
	if x.challengeMode() == policy.ChallengeAuto && isNavigation(&x.request) && !x.sparedChallenge() && !x.inGoodStanding() && x.overloaded() {
		return x.demandPass()
	}
	return nil
}

// challengeMode is the strictest of the routes that the request may be read as.
func (x *exchange) challengeMode() policy.Challenge {
	mode := policy.ChallengeOff
	for _, route := range x.passage.Routes() {
		if !x.passedChallenge && !route.Exempt {
			mode = max(mode, x.snapshot.challenge.modes[route.Index])
		}
	}
	return mode
}

// sparedChallenge includes a CORS preflight, which can carry neither a pass nor a token.
func (x *exchange) sparedChallenge() bool {
	p, r := &x.passage, &x.request
	return p.Allowed() || p.Route.Signature != nil || x.snapshot.screen.Verified(p) ||
		string(r.Method) == "OPTIONS" && r.BodySize == 0 && r.Has(wire.Origin) && fieldNamed(r, "access-control-request-method") != nil
}

// isNavigation reports whether a browser will show the reply. Over plain HTTP it sends no Sec-Fetch-Mode.
func isNavigation(r *wire.Request) bool {
	if string(r.Method) != "GET" || r.BodySize != 0 || r.WebSocket || !prefersHTML(r.First(wire.Accept)) {
		return false
	}
	mode := fieldNamed(r, "sec-fetch-mode")
	// A service worker that passes a navigation on may make it same-origin.
	return mode == nil || string(mode) == "navigate" || string(mode) == "same-origin"
}

func fieldNamed(r *wire.Request, name string) []byte {
	for i := range r.Len() {
		if wire.EqualFold(r.Name(i), name) {
			return r.Value(i)
		}
	}
	return nil
}

// demandPass sends a browser the page, and refuses anything else.
func (x *exchange) demandPass() error {
	p, w, refusal := &x.snapshot.challenge, x.worker, screen.Refusal{Reason: screen.Challenge}
	if !p.dryRun && !isNavigation(&x.request) {
		return x.refuse(screen.Challenge)
	}
	if x.report(&refusal, p.dryRun); p.dryRun {
		return nil
	}
	x.passage.Refusal = refusal
	w.text = p.gate.AppendPuzzle(w.text[:0], x.passage.Client, x.conn.Now())
	puzzle := w.text
	w.text = p.gate.AppendPage(w.text, puzzle)
	page := w.text[len(puzzle):]
	// The page goes without response_headers, whose Content-Security-Policy would stop its script.
	head := p.gate.AppendPageFields(x.beginOwnHead(fasthttp.StatusForbidden), puzzle)
	return x.sendOwn(appendLength(head, int64(len(page))), page)
}

// takeSolution answers 204 with a pass for a right solution, and 204 to a check that brings a pass.
func (x *exchange) takeSolution(solution []byte) error {
	head, ok := x.beginOwnHead(fasthttp.StatusNoContent), x.passedChallenge
	if string(solution) != "check" {
		secure := x.passage.Secure || x.peerSpeaksForClient() && wire.EqualFold(x.request.First(wire.ForwardedProto), "https")
		head, ok = x.snapshot.challenge.gate.Redeem(head, solution, x.passage.Client, secure, x.conn.Now())
	}
	if !ok {
		return x.refuse(screen.Challenge)
	}
	return x.sendOwn(head, nil)
}
