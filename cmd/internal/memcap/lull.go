package memcap

const (
	// A process that allocates less between two looks is at rest.
	restingBytes = 64 << 10
	// Less garbage than smallestHeap is not worth a collection, nor is less than the live heap.
	smallestHeap = 8 << 20
	// longestPause is the most looks between two releases of an idle program.
	longestPause = 64
)

// Lull notices that work has paused, and left memory behind. Nothing else would start a collection then.
type Lull struct {
	allocated, collected int64
	// The program is released ever more seldom, since each time its next request must map its pages again.
	pause, idleLooks int
}

// Look takes all the bytes allocated so far, those in use, and the number of open connections.
func (l *Lull) Look(allocated, live int64, open int) (collect, release bool) {
	resting := allocated-l.allocated < restingBytes
	l.allocated = allocated
	if collect = resting && allocated-l.collected > max(smallestHeap, live); collect {
		l.collected = allocated
	}
	if l.idleLooks++; open > 0 {
		l.idleLooks = 0
	}
	if release = l.idleLooks > l.pause; release {
		l.pause, l.idleLooks = min(l.pause+1, longestPause), 0
	}
	return collect, release
}
