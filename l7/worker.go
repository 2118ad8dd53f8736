package l7

import (
	"slices"
	"time"

	"seawall/l7/internal/compress"
	"seawall/l7/internal/h2"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/top"
)

const (
	// maxSpares caps the requests that a worker keeps for reuse; others are left to the collector.
	maxSpares = 4096
	// dropSparesEvery is how long a spare request may go unused, with the buffers that it has grown.
	dropSparesEvery = 30 * time.Second
)

// worker is the proxy's state on one event loop, which needs no lock.
type worker struct {
	loop  pipeline.Loop
	spare []*request
	// unused is the fewest spares held since they were last dropped.
	unused      int
	streams     h2.Spares
	compression compress.Loop

	traffic Traffic
	top     top.Table
	tapping routing.Match
	_       [64]byte // keeps the next worker off this one's cache line
}

// take returns a spare request, or else a new one. Those of an earlier policy are dropped.
func (w *worker) take(p *Proxy, s *snapshot) *request {
	for last := len(w.spare) - 1; last >= 0; last-- {
		x := w.spare[last]
		w.spare[last] = nil
		w.spare, w.unused = w.spare[:last], min(w.unused, last)
		if x.Settings == s.settings {
			return x
		}
	}
	return newRequest(p, w, s)
}

func (w *worker) keep(x *request) {
	if len(w.spare) < maxSpares {
		w.spare = append(w.spare, x)
	}
}

// dropSpares gives back what a busy time has left behind.
func (p *Proxy) dropSpares() {
	for i := range p.workers {
		p.options.Edge.Visit(i, func() {
			w := &p.workers[i]
			w.spare = slices.Delete(w.spare, 0, w.unused)
			w.unused, w.streams = len(w.spare), h2.Spares{}
		})
	}
}

// Shed gives back all that is kept spare, for a process that is short of memory.
func (p *Proxy) Shed() {
	for i := range p.workers {
		p.options.Edge.Visit(i, func() {
			w := &p.workers[i]
			w.spare, w.unused, w.streams = nil, 0, h2.Spares{}
		})
	}
}
