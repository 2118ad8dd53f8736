package main

import (
	"cmp"
	"context"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"seawall/cmd/internal/memcap"
	"seawall/netedge"
)

const (
	memoryLookEvery = 50 * time.Millisecond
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
	limit := memcap.OfCgroup(os.DirFS("/"))
	if limit == 0 {
		return 0
	}
	budget := max(limit-limit/8-outsideRuntime-int64(n.table.Stats(n.table.Now()).Capacity)*tableCellSize, smallestBudget)
	debug.SetMemoryLimit(budget)
	return budget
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
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	// A collection gives the next look a fresh figure, and is seldom due by itself once nothing is being allocated.
	var collectAt time.Time
	for ticks := time.Tick(memoryLookEvery); ctx.Err() == nil; {
		now, wasOpen := <-ticks, valve.Cap == 0
		metrics.Read(samples)
		shed := valve.Adjust(int64(samples[0].Value.Uint64()+samples[1].Value.Uint64()), n.edge.Open)
		if wasOpen && valve.Cap == 0 {
			continue
		}
		n.conns.set(&n.conns.guarded, valve.Cap, n.edge)
		if wasOpen {
			n.log.Events.Warn("memory is short, so fewer connections are kept; raise the memory limit, or lower --cache-size or --max-keys",
				"budget_bytes", valve.Budget, "connections", valve.Cap)
		} else if valve.Cap == 0 {
			n.log.Events.Info("memory is no longer short")
		}
		if due := now.After(collectAt); (shed > 0 || due) && n.edge.Shed(shed) > 0 || due {
			n.proxy.Shed()
			runtime.GC()
			collectAt = now.Add(time.Second)
		}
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
