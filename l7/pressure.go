package l7

// underPressure reports whether the request's upstream is overloaded.
func (x *exchange) underPressure() bool {
	target := x.target()
	return target != nil && target.gate != nil && target.gate.Load(x.conn.Now()).Overloaded
}

// rankSparesChallenge reports whether the request's rank keeps every rung from it.
func (x *exchange) rankSparesChallenge() bool { return false }

// ladderInOverload puts the next rung before a stranger's page while the upstream is overloaded.
func (x *exchange) ladderInOverload() error {
	if !x.mayMeetRung() || x.rankSparesChallenge() || x.inGoodStanding() || !x.overloaded() {
		return nil
	}
	if x.browser.hasCookie {
		return x.sendWorkRung()
	}
	return x.sendCookieRung()
}
