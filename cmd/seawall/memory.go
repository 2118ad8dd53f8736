package main

import (
	"cmp"
	"context"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"seawall/cmd/internal/memcap"
	"seawall/netedge"
)

const (
	// A crowd can take tens of megabytes between two slow looks.
	slowLook, fastLook, crowd = 50 * time.Millisecond, 10 * time.Millisecond, 32
	tableCellSize   = 64
	// outsideRuntime allows for the program's own pages.
	outsideRuntime = 24 << 20
	smallestBudget = 24 << 20
)

// memoryBudget is what the Go runtime may use: GOMEMLIMIT, or else what a cgroup's limit leaves
// beside the table and an eighth for the kernel's sockets. It is 0 if there is neither.
func (n *node) memoryBudget() int64 {
	if set := debug.SetMemoryLimit(-1); set != math.MaxInt64 {
		return set
	}
	if os.Getenv("GOMEMLIMIT") == "off" {
		return 0
	}
	limit := n.cgroup.Limit
	if limit == 0 {
		return 0
	}
	return max(limit-limit/8-outsideRuntime-int64(n.table.Stats(n.table.Now()).Capacity)*tableCellSize, smallestBudget)
}

// guardMemory trades slots for memory when that runs short, since the kernel's answer would be to end the process.
func (n *node) guardMemory(ctx context.Context) {
	valve := memcap.Valve{Budget: n.memoryBudget()}
	if valve.Budget == 0 {
		return
	}
	if n.started.Policy.CacheSize > valve.Budget/2 || valve.Budget == smallestBudget {
		n.log.Lifecycle.Warn("the memory limit leaves little room for connections; raise it, or lower --cache-size or --max-keys", "budget_bytes", valve.Budget)
	}
	var heap memcap.Runtime
	// A collection gives the next look a fresh figure, and is seldom due by itself once nothing is being allocated.
	var collected time.Time
	var collecting atomic.Bool
	for ctx.Err() == nil {
		pause := slowLook
		if valve.Cap == 0 && n.cgroup.SocketQueue() > 0 && n.edge.Open() >= crowd {
			pause = fastLook
		}
		time.Sleep(pause)
		// Sockets get half of their eighth for nothing. The other half is for growth between two looks.
		sockets := max(n.cgroup.KernelUse()-n.cgroup.Limit/16, 0)
		heap.SetLimit(max(valve.Budget-sockets, valve.Budget/4))
		if valve.Cap > 0 && collecting.Load() {
			continue // those just evicted would be counted again
		}
		live, held := heap.Read()
		evicted := n.turnValve(&valve, live+sockets)
		crowded, since := sockets > 0 && held+sockets > valve.Budget, time.Since(collected)
		if due := evicted || crowded && since > 4*slowLook || valve.Cap > 0 && since > time.Second; due && !collecting.Swap(true) {
			collected = time.Now()
			go func() {
				defer collecting.Store(false)
				n.collect(crowded)
			}()
		}
	}
}

func (n *node) turnValve(valve *memcap.Valve, used int64) (evicted bool) {
	wasOpen := valve.Cap == 0
	shed := valve.Adjust(used, n.edge.Open)
	if wasOpen && valve.Cap == 0 {
		return false
	}
	n.conns.set(&n.conns.guarded, valve.Cap, n.edge)
	if wasOpen {
		n.log.Events.Warn("memory is short, so fewer connections are kept; raise the memory limit, or lower --cache-size or --max-keys",
			"budget_bytes", valve.Budget, "connections", valve.Cap)
	} else if valve.Cap == 0 {
		n.log.Events.Info("memory is no longer short")
	}
	return shed > 0 && n.edge.Shed(shed) > 0
}

// collect, in a hurry, hands the freed pages to the kernel at once. By itself the runtime takes seconds.
func (n *node) collect(hurry bool) {
	n.edge.Shed(0)
	if n.proxy.Shed(); hurry {
		debug.FreeOSMemory()
	} else {
		runtime.GC()
	}
}

// connCap is the lower of --max-conns and the guard's cap, where those are set. It has a lock of its
// own, as the guard cannot wait for a reload.
type connCap struct {
	mu                  sync.Mutex
	configured, guarded int
}

// set changes one of the two.
func (c *connCap) set(which *int, limit int, edge *netedge.Edge) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*which = limit
	edge.SetMaxConns(min(cmp.Or(c.configured, c.guarded), cmp.Or(c.guarded, c.configured)))
}
