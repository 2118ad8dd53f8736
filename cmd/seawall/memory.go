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
	// A crowd of stalled readers can take tens of megabytes between two slow looks.
	slowLook, fastLook = 50 * time.Millisecond, 10 * time.Millisecond
	crowd              = 32
	// collectPause is the least time between two collections that no eviction has called for.
	collectPause = 200 * time.Millisecond
	floodLook    = 250 * time.Millisecond
	// floodGarbage is about half a second of handshakes on one core.
	floodGarbage = 32 << 20

	tableCellSize = 64
	// programSize allows for the program's own pages.
	programSize    = 24 << 20
	smallestBudget = 24 << 20
)

func ownCgroup() memcap.Cgroup {
	if os.Getenv("GOMEMLIMIT") == "off" {
		return memcap.Cgroup{}
	}
	return memcap.OwnCgroup(os.DirFS("/"))
}

// memoryBudget divides what a cgroup's limit leaves beside the table. A sixteenth is kept for growth between two
// looks. The Go runtime gets GOMEMLIMIT, or else all but another sixteenth, and 0 if there is no limit at all.
func (n *node) memoryBudget() (forRuntime, forSockets int64) {
	limit := n.cgroup.Limit
	room := limit - limit/16 - programSize - int64(n.table.Stats(n.table.Now()).Capacity)*tableCellSize
	if set := debug.SetMemoryLimit(-1); set != math.MaxInt64 {
		forRuntime = set
	} else if limit > 0 {
		forRuntime = max(room-limit/16, smallestBudget)
	}
	return forRuntime, max(room-forRuntime, limit/16)
}

// memoryGuard trades slots for memory when that runs short, since the kernel's answer would be to end the process.
type memoryGuard struct {
	*node
	valve      memcap.Valve
	heap       memcap.Runtime
	forSockets int64
	// wasShort is set from a look that found memory short until a collection gives a fresh figure.
	wasShort   bool
	collecting atomic.Bool
	collected  time.Time
}

func (n *node) guardMemory(ctx context.Context) {
	g := &memoryGuard{node: n}
	g.valve.Budget, g.forSockets = n.memoryBudget()
	if g.valve.Budget == 0 {
		return
	}
	if n.state.Load().Configured.CacheSize > g.valve.Budget/2 || g.valve.Budget == smallestBudget {
		n.log.Lifecycle.Warn("the memory limit leaves little room for connections; raise it, or lower --cache-size or --max-keys", "budget_bytes", g.valve.Budget)
	}
	for ctx.Err() == nil {
		g.look()
		if g.valve.Cap == 0 && n.cgroup.SocketQueue() > 0 && n.edge.Open() >= crowd {
			time.Sleep(fastLook)
		} else {
			time.Sleep(slowLook)
		}
	}
}

func (g *memoryGuard) look() {
	budget, sockets := g.valve.Budget, max(g.cgroup.KernelUse()-g.forSockets, 0)
	g.heap.SetLimit(max(budget-sockets, budget/4))
	live, held := g.heap.Read()
	evicted := false
	if g.valve.Cap == 0 || !g.wasShort && !g.collecting.Load() {
		evicted = g.turnValve(live, sockets)
	}
	// A collection is seldom due by itself once nothing is being allocated.
	crowded, since := sockets > 0 && held+sockets > budget, time.Since(g.collected)
	due := evicted || (crowded || g.wasShort) && since > collectPause || g.valve.Cap > 0 && since > time.Second
	if due && !g.collecting.Swap(true) {
		g.collected, g.wasShort = time.Now(), false
		go g.collect(crowded)
	}
}

func (g *memoryGuard) turnValve(live, sockets int64) (evicted bool) {
	wasOpen := g.valve.Cap == 0
	shed := g.valve.Adjust(live, sockets, g.edge.Open)
	g.wasShort = g.valve.Short(live + sockets)
	if wasOpen && g.valve.Cap == 0 {
		return false
	}
	g.conns.set(&g.conns.guarded, g.valve.Cap, g.edge)
	if wasOpen {
		g.log.Events.Warn("memory is short, so fewer connections are kept; raise the memory limit, or lower --cache-size or --max-keys",
			"budget_bytes", g.valve.Budget, "connections", g.valve.Cap)
	} else if g.valve.Cap == 0 {
		g.log.Events.Info("memory is no longer short")
	}
	return shed > 0 && g.edge.Shed(shed) > 0
}

// collect, in a hurry, hands the freed pages to the kernel at once. By itself the runtime takes seconds.
func (g *memoryGuard) collect(hurry bool) {
	defer g.collecting.Store(false)
	g.dropSpares()
	if hurry {
		debug.FreeOSMemory()
	} else {
		runtime.GC()
	}
}

func (n *node) dropSpares() {
	n.edge.Shed(0)
	n.proxy.Shed()
}

// returnMemory hands back what the start, a burst of work or a crowd has left behind. The runtime would keep twice the live heap for ever.
func (n *node) returnMemory(ctx context.Context) {
	var ebb memcap.Ebb
	var lull memcap.Lull
	var heap memcap.Runtime
	for debug.FreeOSMemory(); ctx.Err() == nil; time.Sleep(time.Second) {
		live, _ := heap.Read()
		collect, release := lull.Look(heap.Allocated(), live, n.edge.Open())
		if ebb.Look(n.edge.Open()) || collect {
			n.dropSpares()
			runtime.GC() // what a sync.Pool holds outlives one collection
			debug.FreeOSMemory()
		}
		if release {
			memcap.ReleaseProgram()
		}
	}
}

// paceCollector chooses the moments of collection in a flood of handshakes, and pauses those meanwhile. Their garbage would
// bring several a second, and a loop that shares its core with both would hold its open connections up for the whole of each.
func (n *node) paceCollector(ctx context.Context) {
	var heap memcap.Runtime
	for collected := int64(0); ctx.Err() == nil && os.Getenv("GOGC") == ""; time.Sleep(floodLook) {
		if !n.edge.Flooded() {
			heap.SetHeadroom(0, 0)
			continue
		}
		live, _ := heap.Read()
		heap.SetHeadroom(3*floodGarbage, live)
		// A larger heap is seldom collected anyway, and the pause would be long.
		if live < 2*floodGarbage && heap.Allocated()-collected > floodGarbage {
			n.edge.PauseHandshakes(runtime.GC)
			collected = heap.Allocated()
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
