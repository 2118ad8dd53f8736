package l7

import (
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"seawall/counters"
	"seawall/l7/internal/clientaddr"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/spool"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

// maxHeadSize holds even with the header cap off, as a head is kept in memory.
const maxHeadSize = 1 << 20

// Options are what a [Proxy] works with.
type Options struct {
	Edge  *netedge.Edge
	Table *counters.Table
	Log   *slog.Logger
}

// Proxy is the [netedge.Protocol] of HTTP listeners. It needs a policy before it serves.
type Proxy struct {
	options Options
	spool   spool.Store
	workers []worker
	current atomic.Pointer[snapshot]
}

// snapshot is a policy made ready to serve. A request keeps the one it began with.
type snapshot struct {
	screen       *screen.Screen
	upstreams    []upstream // by route
	clientHeader clientaddr.Header
	maxHead      int
	replySpool   int64
}

type upstream struct {
	*netedge.Upstream
	// host stands in for the Host that an HTTP/1.0 client may leave out.
	host string
}

// New returns a proxy for the edge's loops.
func New(options Options) *Proxy {
	return &Proxy{options: options, workers: make([]worker, options.Edge.Loops())}
}

// Apply puts a policy in force for the requests that follow. On an error the old one stays.
func (p *Proxy) Apply(rules *policy.Policy) error {
	next := &snapshot{
		clientHeader: clientaddr.NewHeader(rules.ClientIPHeader),
		maxHead:      maxHeadSize,
		replySpool:   replySpoolSize(rules.SpoolSize),
	}
	if rules.MaxHeader > 0 {
		next.maxHead = int(min(rules.MaxHeader, maxHeadSize))
	}
	var err error
	if next.screen, err = screen.New(rules, p.options.Table, p.options.Log); err != nil {
		return err
	}
	if next.upstreams, err = p.routeUpstreams(rules, next.screen.Routes); err != nil {
		return err
	}
	if err = p.spool.Configure(rules.SpoolDir, rules.SpoolSize); err != nil {
		return err
	}
	p.current.Store(next)
	return nil
}

func (p *Proxy) routeUpstreams(rules *policy.Policy, routes []*screen.Route) ([]upstream, error) {
	byName := map[string]upstream{}
	for name, options := range rules.Upstreams {
		if len(options.Servers) == 0 {
			return nil, fmt.Errorf("upstream %q has no servers", name)
		}
		host := options.Servers[0]
		if strings.HasPrefix(host, "unix:") {
			host = "localhost"
		}
		byName[name] = upstream{p.options.Edge.Upstream(options), host}
	}
	upstreams := make([]upstream, len(routes))
	for _, route := range routes {
		upstreams[route.Index] = byName[route.Upstream]
	}
	return upstreams, nil
}

// Scan says how far a request head has come.
func (p *Proxy) Scan(data []byte, seen int) netedge.HeadState {
	start := wire.SkipBlankLines(data)
	switch {
	case start == len(data):
		return netedge.HeadAbsent
	case wire.HeadEnds(data[start:], seen-start) || len(data) >= p.current.Load().maxHead:
		return netedge.HeadWhole
	}
	return netedge.HeadPartial
}

// Serve answers one request.
func (p *Proxy) Serve(c *netedge.Conn) netedge.Next {
	x := p.workers[c.Loop()].begin(p, c)
	defer x.end()
	return x.serve()
}

// SlowHead returns the 408 for a head that did not come in time.
func (p *Proxy) SlowHead(c *netedge.Conn) []byte {
	reply := refusalReply{Refusal: screen.Refusal{Reason: screen.SlowHeader}}
	w := &p.workers[c.Loop()]
	w.text = reply.appendBody(w.text[:0])
	head := append(reply.appendHead(c.Scratch()[:0], len(w.text), w.dateLine(c.Now())), closeLine+"\r\n"...)
	return append(head, w.text...)
}
