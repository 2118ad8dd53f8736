package netedge

// Census counts the client connections by state, and the refusals since the start by reason.
type Census struct {
	Heads, Serving, Idle, Closing int
	// Streams are the requests under way on multiplexed connections.
	Streams int
	// WouldRefuse counts what dry-run let pass.
	Refused, WouldRefuse map[string]uint64
}

// Census visits every loop, after it has handled the events and deadlines that are due.
// After Shutdown it gives the final counts.
func (e *Edge) Census() Census {
	census := Census{Refused: map[string]uint64{}, WouldRefuse: map[string]uint64{}}
	if e.ended.Load() {
		for _, l := range e.loops {
			census.add(l)
		}
	}
	// The first visit may join a round of the loop that polled before the call.
	e.onEachLoop(func(*loop) {})
	e.onEachLoop(census.add)
	return census
}

func (census *Census) add(l *loop) {
	for c := range l.clients {
		switch c.state {
		case serving:
			census.Serving++
		case idle:
			census.Idle++
		case closing:
			census.Closing++
		default:
			census.Heads++
		}
	}
	for _, t := range l.branches {
		if t.work == nil && t.conn.stream.Open {
			census.Streams++
		}
	}
	for reason, count := range l.refusals {
		census.Refused[reason] += count.refused
		census.WouldRefuse[reason] += count.dryRun
	}
}
