package netedge

// Open returns the number of connections and streams that count against the cap.
func (e *Edge) Open() int { return int(e.open.Load()) }

// Shed frees memory. It evicts up to n stalled connections, and gives back all that the loops keep spare.
func (e *Edge) Shed(n int) {
	e.onEachLoop(func(l *loop) {
		for left := (n + len(e.loops) - 1) / len(e.loops); left > 0 && l.evictStalled(); {
			left--
		}
	})
	// By now the requests of those connections have ended.
	e.onEachLoop(func(l *loop) {
		l.freeConns.empty(func(*Conn) {})
		l.freeTasks.empty(endTask)
	})
}
