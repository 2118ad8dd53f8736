package l7

import (
	"seawall/l7/internal/screen"
	"seawall/netedge"
)

// Crowded is a proxy whose every page meets the next rung, up to a given one, whatever the load.
type Crowded struct {
	*Proxy
	TopRung int
}

// Serve is the way of a request, with the ladder's decision made for it.
func (c Crowded) Serve(conn *netedge.Conn) netedge.Next {
	x := c.workers[conn.Loop()].begin(c.Proxy, conn)
	defer x.end()
	steps := []func() error{
		x.parse, x.readBrowser, func() error { return x.screen((*screen.Screen).Check) }, x.challenge,
		func() error { return c.meetRung(x) }, x.receiveBody, x.answer,
	}
	for _, step := range steps {
		if err := step(); err == errRefused { //nolint:errorlint // the steps do not wrap it
			return x.sendRefusal()
		} else if err != nil {
			break
		}
	}
	x.leaveGate()
	x.account()
	return x.finishReply()
}

func (c Crowded) meetRung(x *exchange) error {
	switch {
	case !x.mayMeetRung():
		return nil
	case !x.browser.hasCookie:
		return x.sendCookieRung()
	case c.TopRung == workRung:
		return x.sendWorkRung()
	}
	return nil
}
