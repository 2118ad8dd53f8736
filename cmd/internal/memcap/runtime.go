package memcap

import (
	"cmp"
	"runtime/debug"
	"runtime/metrics"
)

// Runtime watches and bounds the Go runtime's memory.
type Runtime struct {
	limit   int64
	percent int
	samples []metrics.Sample
}

// Read returns the bytes that are in use as of the last collection, and those that the runtime holds from the kernel.
func (r *Runtime) Read() (live, held int64) {
	if r.samples == nil {
		r.samples = []metrics.Sample{
			{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
			{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/heap/allocs:bytes"},
		}
	}
	metrics.Read(r.samples)
	return r.value(0) + r.value(1), r.value(2) - r.value(3)
}

func (r *Runtime) value(i int) int64 { return int64(r.samples[i].Value.Uint64()) }

// Allocated returns all the bytes ever taken from the heap, as of the last Read.
func (r *Runtime) Allocated() int64 { return r.value(4) }

// SetHeadroom lets about so much garbage gather between two collections, or as much as is live if that is more.
// The memory limit still holds.
func (r *Runtime) SetHeadroom(headroom, live int64) {
	percent := 100 * int(max(1, headroom/max(live, 1)))
	if percent != cmp.Or(r.percent, 100) {
		r.percent = percent
		debug.SetGCPercent(percent)
	}
}

// SetLimit ignores small changes, as each stops the world.
func (r *Runtime) SetLimit(limit int64) {
	const step = 1 << 20
	if max(limit-r.limit, r.limit-limit) >= step {
		r.limit = limit
		debug.SetMemoryLimit(limit)
	}
}
