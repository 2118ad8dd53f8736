package h2upstream

import (
	"slices"

	"seawall/l7/internal/pipeline"
	"seawall/netedge"
)

// usualStreams is how many requests wait for the first connection to a server, whose limit is not yet known.
const usualStreams = 100

// pool holds one loop's connections. They outlive policies, and end when they have been idle for a while.
type pool map[netedge.Server][]*conn

func poolOf(loop *pipeline.Loop) pool {
	if loop.Connections == nil {
		loop.Connections = pool{}
	}
	return loop.Connections.(pool)
}

// find returns a connection that has room for a stream, or else one that is being opened and may have.
// It prefers the oldest, so that the others retire.
func (p pool) find(task *netedge.Conn, upstream *netedge.Upstream, server netedge.Server) *conn {
	var opening *conn
	limit := usualStreams
	for _, c := range p[server] {
		switch {
		case c.hasRoom():
			return c
		case c.Greeted:
			limit = c.streamLimit()
		case opening == nil && len(c.waiting) < limit:
			opening = c
		}
	}
	if opening != nil {
		return opening
	}
	c := &conn{pool: p, server: server, nextID: 1}
	p[server] = append(p[server], c)
	task.Spawn(func(task *netedge.Conn) { c.serve(task, upstream) })
	return c
}

func (p pool) remove(c *conn) {
	p[c.server] = slices.DeleteFunc(p[c.server], func(other *conn) bool { return other == c })
	if len(p[c.server]) == 0 {
		delete(p, c.server)
	}
}
