package l7

import (
	"cmp"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/classifier"
	"seawall/l7/internal/recent"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/shield"
)

// sample shows a request that has ended to the sample of recent ones, and to those who follow them live.
func (x *request) sample(o *shield.Outcome) {
	log, loop := x.proxy.recent, x.Conn.Loop()
	isKnown := x.mayBeKnown(o)
	if isKnown && x.Refusal.Reason != screen.None {
		isKnown = x.shield.Rank() != classifier.Stranger // a flood may bring cookies too
	}
	isAdmitted, taps := log.Admits(loop, isKnown), log.Tapped()
	if !isAdmitted && len(taps) == 0 {
		return
	}
	subject := x.screen.Subject()
	subject.SetRank(x.shield.Rank())
	subject.Atlas = x.proxy.current.Load().screen.Atlas // the request has let go of its own
	if isAdmitted {
		log.Put(loop, isKnown, x.copyTo)
	}
	for _, tap := range taps {
		if tap.Selects(&x.worker.tapping, subject, x.Parsed) {
			tap.Put(x.copyTo)
		}
	}
}

func (x *request) copyTo(place *recent.Request) {
	outcome := recent.Outcome{
		At: x.Conn.Now(), Upstream: x.UpstreamTime, Refusal: x.Refusal, Reference: x.Reference,
		Status: int16(cmp.Or(x.Status, x.OwnStatus, statusLeft)), Verdict: x.verdict(), Floods: x.floods,
	}
	outcome.Rule, outcome.Action = x.screen.Rule()
	if x.Route != nil {
		outcome.Route = x.Route.Name
	}
	subject := *x.screen.Subject()
	if !x.Parsed {
		subject.Request = nil
	}
	place.Set(&subject, &outcome)
}

func (x *request) verdict() recent.Verdict {
	switch reason := x.Refusal.Reason; {
	case reason == screen.Challenge:
		return recent.Challenged
	case reason.UpstreamFault(), x.Status >= fasthttp.StatusInternalServerError:
		return recent.Failed
	case reason != screen.None:
		return recent.Refused
	case x.Status == 0 && x.OwnStatus == 0:
		return recent.Left
	}
	return recent.Served
}
