package netedge

// Open returns the number of connections and streams that count against the cap.
func (e *Edge) Open() int { return int(e.open.Load()) }

// Shed frees memory. It evicts up to n stalled connections, and gives back the spare buffers and stacks.
func (e *Edge) Shed(n int) (evicted int) {
	// Each loop gives an even share, and then makes up for those that could not.
	for _, share := range []int{n / len(e.loops), n} {
		e.onEachLoop(func(l *loop) {
			for goal := min(evicted+share, n); evicted < goal && l.evictStalled(); {
				evicted++
			}
		})
	}
	// By now the requests of those connections have ended.
	e.onEachLoop(func(l *loop) {
		l.freeConns.empty(func(*Conn) {})
		l.freeTasks.empty(endTask)
	})
	return evicted
}
