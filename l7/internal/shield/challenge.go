package shield

import (
	"github.com/valyala/fasthttp"

	"seawall/l7/internal/browser"
	"seawall/l7/internal/challenge"
	"seawall/l7/internal/notice"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/provenance"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// Challenge is the step that reads a pass or takes a solution, and stops those who need a pass whatever the load.
func (s *Step) Challenge(r *pipeline.Request, _ pipeline.Steps) error {
	s.route = &s.settings.routes[r.Route.Index]
	if s.settings.puzzles == nil {
		return nil
	}
	s.readPass()
	if r.IsHead() {
		if solution := r.Named("seawall-solution"); solution != nil {
			return s.takeSolution(solution)
		}
	}
	if s.settings.on {
		return s.demandWork()
	}
	mode := s.challengeMode()
	tightened := mode == policy.ChallengeAuto && s.screen.Tightened() && browser.IsPage(r.Request)
	if mode != policy.ChallengeAlways && !tightened || isRobotsFile(r.Request) || s.belongsToPage() || s.spared() {
		return nil
	}
	return s.demandPass()
}

// readPass also takes a pass for the network under the shield, which may have been switched on since.
func (s *Step) readPass() {
	puzzles, hasPass := s.settings.puzzles, s.workID != 0
	for value := range s.r.Values(wire.Cookie) {
		hasPass = hasPass || puzzles.Admits(value, s.r.Client, s.now())
	}
	if s.settings.on && hasPass && s.workID == 0 {
		s.workID = puzzles.NetworkID(s.r.Client)
	}
	s.outcome.HasPass = hasPass
}

// ChallengeInOverload is for a request that needs the upstream, as what is cached costs it nothing. It
// looks only once. Under the shield the queue decides instead.
func (s *Step) ChallengeInOverload() error {
	if p := s.settings; p.puzzles == nil || p.dryRun || p.on || s.weighed {
		return nil
	}
	s.weighed = true
	if s.challengeMode() != policy.ChallengeAuto || !browser.IsPage(s.r.Request) || s.spared() || s.Regular() {
		return nil
	}
	// A search engine takes a 403 for a page that is gone, and a monitor for an outage. They queue, as scripts do.
	if !s.route.gate.TurnsAway(s.Evidence(), s.now()) || isRobotsFile(s.r.Request) || browser.SaysRobot(s.r.Request) {
		return nil
	}
	return s.demandPass()
}

// challengeMode is a rule's, or the strictest of the routes that the request may be read as.
func (s *Step) challengeMode() policy.Challenge {
	mode := policy.ChallengeOff
	if s.action() == policy.ActionChallenge && !s.outcome.HasPass {
		return policy.ChallengeAlways
	}
	for _, route := range s.screen.Routes() {
		if !s.outcome.HasPass && !route.Exempt {
			mode = max(mode, s.settings.routes[route.Index].challenge)
		}
	}
	return mode
}

// spared finds those who meet no challenge. A CORS preflight can carry neither a pass nor a token.
func (s *Step) spared() bool {
	return s.isVouchedFor() || s.r.Route.Signature != nil || s.r.IsPreflight()
}

// demandPass sends a browser the page, and refuses anything else.
func (s *Step) demandPass() error {
	r := s.r
	if !s.settings.dryRun && !browser.IsNavigation(r.Request) {
		return r.Refuse(s.challengeRefusal())
	}
	if !s.reportChallenge() {
		return nil
	}
	puzzle := s.settings.puzzles.AppendPuzzle(r.Loop.Text[:0], r.Client, s.now())
	page := challenge.NetworkPage
	if s.comesFromAnotherSite() {
		page = challenge.ForeignNetworkPage
	}
	return s.sendPage(r.OwnHead(fasthttp.StatusForbidden), page, puzzle)
}

// comesFromAnotherSite has only the Referer to go by over plain HTTP.
func (s *Step) comesFromAnotherSite() bool {
	if site := s.r.Named("sec-fetch-site"); site != nil {
		return string(site) == "cross-site"
	}
	referer := s.r.Named("referer")
	return len(referer) > 0 && !provenance.IsAt(referer, s.publicHost())
}

func (s *Step) challengeRefusal() screen.Refusal {
	if name, action := s.screen.Rule(); action == policy.ActionChallenge {
		return screen.Refusal{Reason: screen.Challenge, Rule: name, Setting: "the rule's action"}
	}
	return screen.Refusal{Reason: screen.Challenge}
}

// reportChallenge returns false in a dry run, where the request goes on.
func (s *Step) reportChallenge() bool {
	refusal := s.challengeRefusal()
	s.r.Report(&refusal, s.settings.dryRun)
	if !s.settings.dryRun {
		s.r.Refusal = refusal
	}
	return !s.settings.dryRun
}

// sendPage takes the puzzle, which may be empty, in the loop's Text. The page goes without
// response_headers, whose Content-Security-Policy would stop its script.
func (s *Step) sendPage(head *pipeline.Head, page *challenge.Page, puzzle []byte) error {
	r := s.r
	r.Loop.Text = notice.AppendEnd(page.Append(puzzle, puzzle, r.Target), r.Refer())
	head.Added = page.AppendFields(head.Added, puzzle, r.Target)
	return s.sendCheckStep(head, r.Loop.Text[len(puzzle):])
}

// sendCheckStep answers one of a check's requests. Only the last, which gets the page that was asked
// for, is left to count against the limits.
func (s *Step) sendCheckStep(head *pipeline.Head, body []byte) error {
	s.screen.RefundCheckStep()
	return s.r.Answer(head, body)
}

// takeSolution answers 204 with a pass for a right solution, and 204 to a check that brings a pass.
func (s *Step) takeSolution(solution []byte) error {
	p, head := s.settings, s.r.OwnHead(fasthttp.StatusNoContent)
	var ok bool
	switch work, isWork := p.puzzles.CheckWork(solution, s.now()); {
	case string(solution) == "check" && s.outcome.HasPass:
	case string(solution) == "check":
		// Every page asks before it has solved anything, so this is no second refusal.
		head.Status = fasthttp.StatusForbidden
	case isWork && p.on:
		// The pass is set for this host alone too, in case the browser refuses the domain.
		head.Added = p.puzzles.AppendWorkPass(head.Added, work, "", s.r.OverHTTPS(), s.now())
		if domain := provenance.Domain(s.publicHost()); domain != "" {
			head.Added = p.puzzles.AppendWorkPass(head.Added, work, domain, s.r.OverHTTPS(), s.now())
		}
	default:
		head.Added, ok = p.puzzles.Redeem(head.Added, solution, s.passCookies(), s.r.Client, s.r.OverHTTPS(), s.now())
		if !ok {
			return s.r.RefuseFor(screen.Challenge)
		}
	}
	return s.sendCheckStep(head, nil)
}

// passCookies returns the Cookie line that has a pass for some network, or nil.
func (s *Step) passCookies() []byte {
	for line := range s.r.Values(wire.Cookie) {
		if challenge.HoldsPass(line) {
			return line
		}
	}
	return nil
}
