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
	"seawall/l7/internal/basicauth"
	"seawall/l7/internal/caching"
	"seawall/l7/internal/h1"
	"seawall/l7/internal/h2"
	"seawall/l7/internal/recent"
	"seawall/l7/internal/refusal"
	"seawall/l7/internal/shield"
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
	// Unobserved spares requests the counting for [Proxy.Traffic], [Proxy.Clients] and [Proxy.Insight], where nobody will read them.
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

	recent    *recent.Log
	adviser   adviser
	shield    *shield.Shield
	passwords func() *basicauth.Checker

	// applying orders the changes of policy, and guards the cache's store.
	applying sync.Mutex
	cache    caching.Store
}

// New returns a proxy for the edge's loops.
func New(options Options) *Proxy {
	p := &Proxy{options: options, workers: make([]worker, options.Edge.Loops())}
	p.shield = shield.New(options.Edge, options.Log, shield.Memory{History: options.Standing, Learned: options.Learned})
	p.recent = recent.New(len(p.workers), options.Edge.Now())
	p.passwords = sync.OnceValue(func() *basicauth.Checker { return basicauth.NewChecker(options.Table) })
	if options.AccessLog != nil {
		p.accessLog = accesslog.New(options.AccessLog, len(p.workers), time.Now, options.Log)
	}
	var tidying context.Context
	tidying, p.stopTidying = context.WithCancel(context.Background())
	go repeat(tidying, dropSparesEvery, p.dropSpares)
	go repeat(tidying, shield.LookEvery, p.lookAtLoad)
	return p
}

func repeat(ctx context.Context, every time.Duration, work func()) {
	for ticks := time.Tick(every); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			work()
		}
	}
}

// Standing returns, for each upstream that has had seats, the addresses that have a history, for [Options].
func (p *Proxy) Standing() map[string][]byte { return p.shield.History() }

// Learned returns the rest of what the shield knows, for [Options]: shapes, seats, members and crawlers.
// It is empty if no upstream has had seats.
func (p *Proxy) Learned() map[string][]byte { return p.shield.Learned() }

// SetReady sets the answer to the policy's ready path. A new proxy is ready.
func (p *Proxy) SetReady(ready bool) { p.unready.Store(!ready) }

// Close ends the background work, and writes the rest of the access log. Call it once.
func (p *Proxy) Close() {
	p.stopTidying()
	p.shield.Close()
	p.current.Load().close()
	if p.accessLog != nil {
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
	// Without TLS only gRPC's clients need HTTP/2, so other sites do not offer it to attackers.
	if s := p.current.Load(); c.Multiplexed() || s.hasHTTP2Upstream && !c.Secure() && h2.BeginsPreface(c.Buffered()) {
		return h2.Serve(c, s.maxHead, &p.workers[c.Loop()].streams)
	}
	return p.begin(c, options).serve()
}

func (p *Proxy) begin(c *netedge.Conn, options *policy.Listener) *request {
	s := p.current.Load()
	x := p.workers[c.Loop()].take(p, s)
	netedge.KeepWarm(c, x)
	x.begin(c, s)
	x.Listener = options
	return x
}

// SlowHead returns the 408 for a head that did not come in time.
func (p *Proxy) SlowHead(c *netedge.Conn) []byte {
	head, body := refusal.SlowHead(&p.workers[c.Loop()].loop, c.Peer(), c.Now())
	return h1.AppendLastReply(c.Scratch()[:0], head, body)
}

// listener is the proxy with what one listener answers by itself.
type listener struct {
	*Proxy
	options policy.Listener
}

// Listener returns the protocol for a listener that has options of its own.
func (p *Proxy) Listener(options policy.Listener) netedge.Protocol { return &listener{p, options} }

func (l *listener) Serve(c *netedge.Conn) netedge.Next { return l.serve(c, &l.options) }
