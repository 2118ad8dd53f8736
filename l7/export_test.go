package l7

import (
	"slices"

	"seawall/l7/internal/ladder"
	"seawall/l7/internal/pipeline"
	"seawall/netedge"
)

// LookAtLoad spares a test the wait for the next tick.
func (p *Proxy) LookAtLoad() { p.lookAtLoad() }

// serveWith is the way of a request, with one more step between the challenge and the cache.
func (x *request) serveWith(step pipeline.Step) netedge.Next {
	const afterChallenge = 4
	usual := x.steps
	defer func() { x.steps = usual }()
	x.steps = slices.Insert(slices.Clone(usual), afterChallenge, step)
	return x.serve()
}

// Extended is a proxy with one more step.
type Extended struct {
	*Proxy
	Step pipeline.Step
}

func (e Extended) Serve(conn *netedge.Conn) netedge.Next { return e.begin(conn, nil).serveWith(e.Step) }

// Crowded is a proxy whose every page meets the next rung, up to a given one, whatever the load.
type Crowded struct {
	*Proxy
	TopRung int
}

func (c Crowded) Serve(conn *netedge.Conn) netedge.Next {
	const workRung = 2
	x := c.begin(conn, nil)
	return x.serveWith(func(*pipeline.Request, pipeline.Steps) error {
		switch evidence := x.shield.Evidence(); {
		case !evidence.Challengeable:
			return nil
		case evidence.Cookie.ID == 0:
			return x.shield.SendRung(ladder.Cookie)
		case c.TopRung == workRung:
			return x.shield.SendRung(ladder.Work)
		}
		return nil
	})
}

func (p *Proxy) SpoolUsed() int64 { return p.spool.Used() }
