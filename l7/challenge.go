package l7

import (
	"cmp"
	"crypto/rand"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/challenge"
	"seawall/l7/internal/history"
	"seawall/l7/internal/provenance"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// challengePolicy is a snapshot's part. If no route challenges and the shield is off, it has no gate.
type challengePolicy struct {
	gate *challenge.Gate
	// modes go by the routes' indexes.
	modes  []policy.Challenge
	dryRun bool
	// standIn signs for a policy that has no secret, until the process ends.
	standIn []byte

	shield, setsCookie bool
	history            *history.Signer
	// provenance also serves with the shield off, for checks that began under it.
	provenance *provenance.Signer
}

func newChallengePolicy(rules *policy.Policy, routes []*screen.Route, old *snapshot) challengePolicy {
	p := challengePolicy{dryRun: rules.DryRun, standIn: []byte(rand.Text())}
	if old != nil {
		p.standIn = old.challenge.standIn
	}
	secret := rules.Secret
	if len(secret) == 0 {
		secret = p.standIn
	}
	p.shield, p.setsCookie = rules.Shield, rules.Shield && !rules.NoShieldCookie
	p.history, p.provenance = history.NewSigner(secret), provenance.NewSigner(secret)
	if !rules.Shield && !rules.Challenges() {
		return p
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
	x.readPass()
	if r.IsHead() {
		if solution := fieldNamed(r, "seawall-solution"); solution != nil {
			return x.takeSolution(solution)
		}
	}
	if p.shield {
		return x.demandWork()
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

// readPass also takes a pass for the network under the shield, which may have been switched on since.
func (x *exchange) readPass() {
	p, b, r := &x.snapshot.challenge, &x.browser, &x.request
	x.passedChallenge = b.workID != 0
	for i := 0; r.Has(wire.Cookie) && i < r.Len() && !x.passedChallenge; i++ {
		x.passedChallenge = r.Kind(i)&wire.Cookie != 0 && p.gate.Admits(r.Value(i), x.passage.Client, x.conn.Now())
	}
	if p.shield && x.passedChallenge && b.workID == 0 {
		b.workID = p.gate.NetworkID(x.passage.Client)
	}
}

// challengeInOverload is for a request that needs the upstream: what is cached costs it nothing.
// Under the shield the queue decides instead.
func (x *exchange) challengeInOverload() error {
	p := &x.snapshot.challenge
	if p.gate == nil || p.dryRun || p.shield || x.weighedForChallenge {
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

func fieldNamed(r *wire.Request, name string) []byte { return r.Named(name) }

// demandPass sends a browser the page, and refuses anything else.
func (x *exchange) demandPass() error {
	p, w := &x.snapshot.challenge, x.worker
	if !p.dryRun && !isNavigation(&x.request) {
		return x.refuse(screen.Challenge)
	}
	if !x.reportChallenge() {
		return nil
	}
	w.text = p.gate.AppendPuzzle(w.text[:0], x.passage.Client, x.conn.Now())
	return x.sendChallengePage(x.beginOwnHead(fasthttp.StatusForbidden), challenge.NetworkPage)
}

// reportChallenge returns false in a dry run, where the request goes on.
func (x *exchange) reportChallenge() bool {
	refusal, dryRun := screen.Refusal{Reason: screen.Challenge}, x.snapshot.challenge.dryRun
	x.report(&refusal, dryRun)
	if !dryRun {
		x.passage.Refusal = refusal
	}
	return !dryRun
}

// sendChallengePage takes the puzzle, if any, in the worker's text buffer. The page goes without
// response_headers, whose Content-Security-Policy would stop its script.
func (x *exchange) sendChallengePage(head []byte, page *challenge.Page) error {
	w := x.worker
	puzzle := w.text
	w.text = page.Append(w.text, puzzle, x.request.Target)
	body := w.text[len(puzzle):]
	return x.sendCheckStep(appendLength(page.AppendFields(head, puzzle, x.request.Target), int64(len(body))), body)
}

// sendCheckStep answers one of a check's requests. Only the last, which gets the page that was asked
// for, is left to count against the limits.
func (x *exchange) sendCheckStep(head, body []byte) error {
	x.snapshot.screen.RefundCheckStep(&x.passage, x.conn.Now())
	return x.sendOwn(head, body)
}

// takeSolution answers 204 with a pass for a right solution, and 204 to a check that brings a pass.
func (x *exchange) takeSolution(solution []byte) error {
	p, now := &x.snapshot.challenge, x.conn.Now()
	if string(solution) == "check" {
		return x.answerCheck()
	}
	head := x.beginOwnHead(fasthttp.StatusNoContent)
	if work, ok := p.gate.CheckWork(solution, now); ok && p.shield {
		return x.sendCheckStep(x.appendWorkPass(head, work), nil)
	}
	head, ok := p.gate.Redeem(head, solution, x.passage.Client, x.overHTTPS(), now)
	if !ok {
		return x.refuse(screen.Challenge)
	}
	return x.sendCheckStep(head, nil)
}

func (x *exchange) answerCheck() error {
	switch {
	case x.passedChallenge:
		return x.sendCheckStep(x.beginOwnHead(fasthttp.StatusNoContent), nil)
	case x.snapshot.challenge.shield:
		// Every rung's page asks before it has solved anything, so this is no second refusal.
		return x.sendCheckStep(appendLength(x.beginOwnHead(fasthttp.StatusForbidden), 0), nil)
	}
	return x.refuse(screen.Challenge)
}
