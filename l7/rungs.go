package l7

import (
	"github.com/valyala/fasthttp"

	"seawall/l7/internal/challenge"
	"seawall/l7/internal/history"
	"seawall/l7/internal/provenance"
	"seawall/l7/internal/screen"
	"seawall/l7/policy"
)

// The rungs of the shield's ladder.
const (
	cookieRung = 1
	workRung   = 2
)

// mayMeetRung reports whether load may put a rung before the request, whatever its rank: it is a page
// on a route that has the ladder, and it neither holds a pass nor is spared.
func (x *exchange) mayMeetRung() bool {
	return x.snapshot.challenge.shield && x.browser.page && x.challengeMode() != policy.ChallengeOff &&
		!isRobotsFile(&x.request) && !x.sparedChallenge()
}

// sendCookieRung answers with the cookie and a refresh. In a dry run it only reports, and returns nil.
func (x *exchange) sendCookieRung() error {
	if x.browser.lastRung != 0 && !x.browser.hasCookie {
		return x.sendRung(cookieRung, challenge.NoCookiePage, challenge.CookiePageManual)
	}
	return x.sendRung(cookieRung, challenge.CookiePage, challenge.CookiePageManual)
}

// sendWorkRung answers with a puzzle. In a dry run it only reports, and returns nil.
func (x *exchange) sendWorkRung() error {
	return x.sendRung(workRung, challenge.WorkPage, challenge.WorkPageManual)
}

// sendRung sends the manual page if the request's origin matters and cannot be recorded.
func (x *exchange) sendRung(rung uint8, page, manual *challenge.Page) error {
	p, b, w := &x.snapshot.challenge, &x.browser, x.worker
	if !x.reportChallenge() {
		return nil
	}
	x.leaveGate()
	head, visit := x.beginOwnHead(fasthttp.StatusServiceUnavailable), b.visit
	if !b.hasCookie {
		visit = history.New(p.history.Network(x.passage.Client), x.second())
	}
	if !b.hasCookie && b.page {
		head = p.history.AppendField(head, visit, x.overHTTPS())
	}
	head, safe := x.appendRecord(head, rung)
	if !safe {
		page = manual
	}
	w.text = w.text[:0]
	if rung == workRung {
		w.text = p.gate.AppendWorkPuzzle(w.text, visit.ID, x.conn.Now())
	}
	return x.sendChallengePage(head, page)
}

// appendRecord notes where the request came from, and reports whether the page may repeat it.
func (x *exchange) appendRecord(head []byte, rung uint8) (_ []byte, safe bool) {
	signer, b := x.snapshot.challenge.provenance, &x.browser
	if b.search.Found {
		head = x.appendSpentRecord(head)
	} else {
		signer.Note(&b.from, &x.request, x.publicHost())
	}
	if !b.page || !b.search.Found && b.search.Full() {
		return head, !b.from.Foreign()
	}
	b.from.Rung = rung
	return signer.AppendForPage(head, &b.from, x.request.Target, x.second(), x.overHTTPS()), true
}

// demandWork stops those who need a pass under the shield whatever the load.
func (x *exchange) demandWork() error {
	mode := x.challengeMode()
	tightened := mode == policy.ChallengeAuto && x.browser.page && x.snapshot.screen.Tightened(&x.passage, x.conn.Now())
	switch {
	case mode != policy.ChallengeAlways && !tightened:
		return nil
	case isRobotsFile(&x.request) || x.belongsToPage() || x.sparedChallenge() || x.rankSparesChallenge():
		return nil
	case !x.browser.page && !x.snapshot.challenge.dryRun:
		return x.refuse(screen.Challenge)
	}
	return x.sendRung(workRung, challenge.RequiredWorkPage, challenge.WorkPageManual)
}

// appendWorkPass sets the pass twice: for the site's other hosts, and for this one alone in case the
// browser refuses the domain.
func (x *exchange) appendWorkPass(head []byte, work challenge.Work) []byte {
	gate := x.snapshot.challenge.gate
	head = gate.AppendWorkPass(head, work, "", x.overHTTPS(), x.conn.Now())
	if domain := provenance.Domain(x.publicHost()); domain != "" {
		head = gate.AppendWorkPass(head, work, domain, x.overHTTPS(), x.conn.Now())
	}
	return head
}
