package memcap

import (
	"runtime/debug"
	"runtime/metrics"
)

// Runtime watches and bounds the Go runtime's memory.
type Runtime struct {
	limit   int64
	samples []metrics.Sample
}

// Read returns the bytes that are in use as of the last collection, and those that the runtime holds from the kernel.
func (r *Runtime) Read() (live, held int64) {
	if r.samples == nil {
		r.samples = []metrics.Sample{
			{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
			{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		}
	}
	metrics.Read(r.samples)
	value := func(i int) int64 { return int64(r.samples[i].Value.Uint64()) }
	return value(0) + value(1), value(2) - value(3)
}

// SetLimit ignores small changes, as each stops the world.
func (r *Runtime) SetLimit(limit int64) {
	const step = 1 << 20
	if max(limit-r.limit, r.limit-limit) >= step {
		r.limit = limit
		debug.SetMemoryLimit(limit)
	}
}
