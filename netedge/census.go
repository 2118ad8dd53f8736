package netedge

import "net/netip"

// Census counts the client connections by state, and the refusals since the start by reason.
type Census struct {
	Heads, Serving, Idle, Closing int
	// Streams are the requests under way on multiplexed connections.
	Streams int
	// WouldRefuse counts what dry-run let pass.
	Refused, WouldRefuse map[string]uint64
	// Staller is an address that has many of the Heads, if one has about a quarter of some loop's. StallerHeads is how many.
	Staller      netip.Addr
	StallerHeads int

	stallers map[netip.Addr]int
}

// Census visits every loop, after it has handled the events and deadlines that are due.
// After Shutdown it gives the final counts.
func (e *Edge) Census() Census {
	census := Census{Refused: map[string]uint64{}, WouldRefuse: map[string]uint64{}, stallers: map[netip.Addr]int{}}
	if e.ended.Load() {
		for _, l := range e.loops {
			census.add(l)
		}
	}
	// The first visit may join a round of the loop that polled before the call.
	e.onEachLoop(func(*loop) {})
	e.onEachLoop(census.add)
	for addr, heads := range census.stallers {
		if heads > census.StallerHeads {
			census.Staller, census.StallerHeads = addr, heads
		}
	}
	census.stallers = nil
	return census
}

// frequent finds the addresses that come most often, in one pass and with no map (Misra and Gries).
type frequent [4]struct {
	addr netip.Addr
	// votes decide who stays. seen counts an address from when it got its place.
	votes, seen int
}

func (f *frequent) add(addr netip.Addr) {
	free := -1
	for i := range f {
		if f[i].addr == addr {
			f[i].votes, f[i].seen = f[i].votes+1, f[i].seen+1
			return
		} else if f[i].votes == 0 {
			free = i
		}
	}
	if free >= 0 {
		f[free].addr, f[free].votes, f[free].seen = addr, 1, 1
		return
	}
	for i := range f {
		f[i].votes--
	}
}

func (census *Census) add(l *loop) {
	var stallers frequent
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
			if !c.Trusted() {
				stallers.add(c.Peer())
			}
		}
	}
	for _, staller := range stallers {
		census.stallers[staller.addr] += staller.seen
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
