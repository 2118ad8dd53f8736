package admin

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/valyala/fasthttp"
)

// Past this many connections, a new one takes the place of another. Refusing it would let anyone lock the operator out.
const maxConns = 48

// callers is the open connections.
type callers struct {
	mu    sync.Mutex
	open  map[net.Conn]caller
	turns int
}

type caller struct {
	conn net.Conn
	host string
	// tokens is 1 once it has shown the token.
	tokens   int
	lastTurn int
}

func (c *callers) follow(conn net.Conn, state fasthttp.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case fasthttp.StateNew:
		if c.open == nil {
			c.open = map[net.Conn]caller{}
		}
		if len(c.open) >= maxConns {
			c.evict()
		}
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
		c.turns++
		c.open[conn] = caller{conn: conn, host: host, lastTurn: c.turns}
	case fasthttp.StateClosed:
		delete(c.open, conn)
	}
}

// note is told of each whole request.
func (c *callers) note(conn net.Conn, hasToken bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, isOpen := c.open[conn]
	if !isOpen {
		return
	}
	c.turns++
	known.lastTurn = c.turns
	if hasToken {
		known.tokens = 1
	}
	c.open[conn] = known
}

// evict closes a connection without the token, of the address that has the most, and of those the longest silent.
func (c *callers) evict() {
	held := map[string]int{}
	for _, open := range c.open {
		held[open.host]++
	}
	victim := slices.MinFunc(slices.Collect(maps.Values(c.open)), func(a, b caller) int {
		return cmp.Or(a.tokens-b.tokens, held[b.host]-held[a.host], a.lastTurn-b.lastTurn)
	})
	victim.conn.Close()
	delete(c.open, victim.conn)
}
