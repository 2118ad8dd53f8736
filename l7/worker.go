package l7

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/l7/internal/top"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

const (
	// spareExchanges caps the exchanges that a worker keeps for reuse; others are left to the collector.
	spareExchanges = 4096
	// dropSparesEvery is how long a spare exchange may go unused, with the buffers that it has grown.
	dropSparesEvery = 30 * time.Second
)

// worker is the proxy's state on one event loop, which needs no lock.
type worker struct {
	parser   wire.Parser
	response wire.Response
	spare    []*exchange
	// unused is the fewest spares held since they were last dropped.
	unused int
	// head and text are room to compose in. Their content lasts until the next wait.
	head, text []byte

	traffic Traffic
	top     top.Table

	// wallLead is how far the wall's clock is ahead of the loop's.
	wallLead  time.Duration
	date      []byte
	dateUntil counters.Instant
	_         [64]byte // keeps the next worker off this one's cache line
}

func (w *worker) begin(p *Proxy, c *netedge.Conn) *exchange {
	var x *exchange
	if last := len(w.spare) - 1; last >= 0 {
		x, w.spare[last] = w.spare[last], nil
		w.spare, w.unused = w.spare[:last], min(w.unused, last)
	} else {
		x = &exchange{proxy: p, worker: w}
	}
	x.conn, x.snapshot, x.progress = c, p.current.Load(), progress{}
	x.began = c.Now()
	return x
}

func (w *worker) keep(x *exchange) {
	if len(w.spare) < spareExchanges {
		w.spare = append(w.spare, x)
	}
}

// dropSpares gives back what a busy time has left behind, until ctx ends.
func (p *Proxy) dropSpares(ctx context.Context) {
	for ticks := time.Tick(dropSparesEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		for i := range p.workers {
			p.options.Edge.Visit(i, func() {
				w := &p.workers[i]
				w.spare = slices.Delete(w.spare, 0, w.unused)
				w.unused = len(w.spare)
			})
		}
	}
}

// Shed gives back all that is kept spare, for a process that is short of memory.
func (p *Proxy) Shed() {
	for i := range p.workers {
		p.options.Edge.Visit(i, func() { p.workers[i].spare, p.workers[i].unused = nil, 0 })
	}
}

// dateLine returns the Date field, which is formatted once a second.
func (w *worker) dateLine(now counters.Instant) []byte {
	if now >= w.dateUntil {
		wall := time.Now()
		w.date = append(fasthttp.AppendHTTPDate(append(w.date[:0], "Date: "...), wall), "\r\n"...)
		w.wallLead = time.Duration(wall.UnixNano() - int64(now))
		w.dateUntil = now.Add(time.Second - time.Duration(wall.Nanosecond()))
	}
	return w.date
}

func (w *worker) wallTime(at, now counters.Instant) time.Time {
	w.dateLine(now)
	return time.Unix(0, int64(at.Add(w.wallLead)))
}

func appendField(dst []byte, nameAndColon string, value []byte) []byte {
	return append(append(append(dst, nameAndColon...), value...), "\r\n"...)
}

func appendAddrField(dst []byte, nameAndColon string, addr netip.Addr) []byte {
	return append(addr.AppendTo(append(dst, nameAndColon...)), "\r\n"...)
}
