package l7

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7/internal/accesslog"
	"seawall/l7/internal/crawler"
	"seawall/l7/internal/h2"
	"seawall/l7/internal/member"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/spool"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

// Options are what a [Proxy] works with.
type Options struct {
	Edge  *netedge.Edge
	Table *counters.Table
	Log   *slog.Logger
	// Credits is needed only by a policy that has limits in credits.
	Credits Ledger
	// AccessLog, if set, gets a JSON line for each request, from a goroutine of its own.
	AccessLog io.Writer
	// Standing is what [Proxy.Standing] returned in an earlier process. The proxy takes it over.
	Standing map[string][]byte
	// Learned is likewise what [Proxy.Learned] returned.
	Learned map[string][]byte
	// Unobserved spares requests the counting for [Proxy.Traffic] and [Proxy.Clients], where nobody will read them.
	Unobserved bool
}

// Ledger keeps the balances of credits, as a [cluster.Credits] does.
type Ledger interface {
	Debit(cluster.CreditSpec, counters.Key, counters.Instant, *cluster.Receipt, counters.Waker)
	Refund(*cluster.Receipt)
}

// Proxy is the [netedge.Protocol] of HTTP listeners. It needs a policy before it serves.
type Proxy struct {
	options Options
	spool   spool.Store
	workers []worker
	current atomic.Pointer[snapshot]
	unready atomic.Bool
	// accessLog is nil if there is none.
	accessLog   *accesslog.Log
	stopTidying context.CancelFunc

	// applying orders the changes of policy, and guards the guards.
	applying sync.Mutex
	guards   map[string]*guard
	cache    cacheState
	// checkIsLax is set while the warning about members.check holds.
	checkIsLax bool

	members  member.Table
	crawlers *crawler.Verifier
}

// New returns a proxy for the edge's loops.
func New(options Options) *Proxy {
	p := &Proxy{options: options, workers: make([]worker, options.Edge.Loops()), guards: map[string]*guard{}, crawlers: crawler.New(options.Log)}
	p.recall(learnedMembers, p.members.Load)
	p.recall(learnedCrawlers, p.crawlers.Load)
	if options.AccessLog != nil {
		p.accessLog = accesslog.New(options.AccessLog, len(p.workers), time.Now)
	}
	var tidying context.Context
	tidying, p.stopTidying = context.WithCancel(context.Background())
	go p.dropSpares(tidying)
	go p.watchLoad(tidying)
	return p
}

// Close ends the background work, and writes the rest of the access log. Call it once.
func (p *Proxy) Close() {
	p.stopTidying()
	p.crawlers.Close()
	if p.current.Load().close(); p.accessLog != nil {
		p.accessLog.Close()
	}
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

// Serve answers one request, or runs an HTTP/2 connection whose streams come back here.
func (p *Proxy) Serve(c *netedge.Conn) netedge.Next { return p.serve(c, nil) }

func (p *Proxy) serve(c *netedge.Conn, options *policy.Listener) netedge.Next {
	if c.Multiplexed() {
		return h2.Serve(c, p.current.Load().maxHead)
	}
	x := p.workers[c.Loop()].begin(p, c)
	netedge.KeepWarm(c, x)
	defer x.end()
	return x.serve(options)
}

// SlowHead returns the 408 for a head that did not come in time.
func (p *Proxy) SlowHead(c *netedge.Conn) []byte {
	reply := refusalReply{Refusal: screen.Refusal{Reason: screen.SlowHeader}}
	w := &p.workers[c.Loop()]
	w.text = reply.appendBody(w.text[:0])
	head := append(reply.appendHead(c.Scratch()[:0], len(w.text), w.dateLine(c.Now())), closeLine+"\r\n"...)
	return append(head, w.text...)
}
