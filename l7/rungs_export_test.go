package l7

import (
	"slices"

	"seawall/l7/internal/ladder"
	"seawall/l7/internal/pipeline"
	"seawall/netedge"
)

// Crowded is a proxy whose every page meets the next rung, up to a given one, whatever the load.
type Crowded struct {
	*Proxy
	TopRung int
}

// Serve is the way of a request, with one more step that makes the ladder's decision for it.
func (c Crowded) Serve(conn *netedge.Conn) netedge.Next {
	const afterChallenge, workRung = 4, 2
	x := c.begin(conn, nil)
	usual := x.steps
	defer func() { x.steps = usual }()
	x.steps = slices.Insert(slices.Clone(usual), afterChallenge, func(*pipeline.Request, pipeline.Steps) error {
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
	return x.serve()
}
