package shield

import (
	"github.com/valyala/fasthttp"

	"seawall/l7/internal/browser"
	"seawall/l7/internal/challenge"
	"seawall/l7/internal/history"
	"seawall/l7/internal/ladder"
	"seawall/l7/internal/provenance"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// The rungs of the ladder, as records store them.
const cookieRung, workRung = 1, 2

// mayMeetRung reports whether load may put a rung before the request, whatever its rank: it is a page
// on a route that has the ladder, and it neither holds a pass nor is spared.
func (s *Step) mayMeetRung() bool {
	return s.page && s.challengeMode() != policy.ChallengeOff && !isRobotsFile(s.r.Request) && !s.spared()
}

func isRobotsFile(r *wire.Request) bool {
	return string(r.Path()) == "/robots.txt" && (string(r.Method) == "GET" || r.IsHead())
}

// SendRung answers with the cookie and a refresh, or with a puzzle. In a dry run it only reports, and returns nil.
func (s *Step) SendRung(step ladder.Step) error {
	switch {
	case step == ladder.Work:
		return s.sendRung(workRung, challenge.WorkPage, challenge.WorkPageManual)
	case s.repeated && !s.hasCookie:
		// A browser that has not climbed the rung by now cannot, and is told so.
		return s.sendRung(cookieRung, challenge.NoCookiePage, challenge.CookiePageManual)
	}
	return s.sendRung(cookieRung, challenge.CookiePage, challenge.CookiePageManual)
}

// sendRung sends the manual page if the request's origin matters and cannot be recorded.
func (s *Step) sendRung(rung uint8, page, manual *challenge.Page) error {
	if !s.reportChallenge() {
		return nil
	}
	p, r := s.settings, s.r
	head, visit := r.OwnHead(fasthttp.StatusServiceUnavailable), s.visit
	if !s.hasCookie {
		visit = history.New(p.history.Network(r.Client), s.second())
	}
	if !s.hasCookie && s.page {
		head.Added = p.history.AppendField(head.Added, visit, s.r.OverHTTPS())
	}
	if s.search.Found {
		head.Added = s.appendSpentRecord(head.Added)
	} else {
		p.provenance.Note(&s.from, r.Request, s.publicHost())
	}
	if s.page && (s.search.Found || !s.search.Full()) {
		s.from.Rung = rung
		head.Added = p.provenance.AppendForPage(head.Added, &s.from, r.Target, s.second(), s.r.OverHTTPS())
	} else if s.from.Foreign() {
		page = manual
	}
	puzzle := r.Loop.Text[:0]
	if rung == workRung {
		puzzle = p.puzzles.AppendWorkPuzzle(puzzle, visit.ID, s.now())
	}
	return s.sendPage(head, page, puzzle)
}

// demandWork stops those who need a pass under the shield whatever the load.
func (s *Step) demandWork() error {
	mode := s.challengeMode()
	tightened := mode == policy.ChallengeAuto && s.page && s.screen.Tightened()
	switch {
	case mode != policy.ChallengeAlways && !tightened:
		return nil
	case isRobotsFile(s.r.Request) || s.belongsToPage() || s.spared():
		return nil
	case s.action() != policy.ActionChallenge && s.route.gate != nil && (s.Regular() || s.crawlerPending):
		// The budget for verifying crawlers bounds the number that are spared meanwhile.
		return nil
	case !s.page && !s.settings.dryRun:
		return s.r.Refuse(s.challengeRefusal())
	}
	return s.sendRung(workRung, challenge.RequiredWorkPage, challenge.WorkPageManual)
}

// belongsToPage reports a request that a browser makes for a page which it shows already: a form, a
// frame, an asset, a script's call. No challenge can be shown in its place.
func (s *Step) belongsToPage() bool {
	r := s.r.Request
	switch {
	case browser.IsPage(r):
		return false
	case browser.IsNavigation(r), browser.IsForm(r):
		return true
	}
	if site := r.Named("sec-fetch-site"); site != nil {
		return string(site) == "same-origin" || string(site) == "same-site"
	}
	return provenance.IsAt(r.Named("referer"), s.publicHost()) || provenance.IsAt(r.First(wire.Origin), s.publicHost())
}
