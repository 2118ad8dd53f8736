package netedge

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/sys"
)

// A small request uses about this much of its stack, and of its input.
const stackInUse, inputInUse = 3 << 10, 128

// region is only ever a hint, so it may outlive what it names.
type region struct{ address, size uintptr }

func regionOf[T any](p *T) region { return region{uintptr(unsafe.Pointer(p)), unsafe.Sizeof(*p)} }

func (r region) prefetch() { sys.Prefetch(r.address, r.size) }

// KeepWarm names what Serve works on, so that a busy loop can load it ahead of the connection's turn.
func KeepWarm[T any](c *Conn, state *T) { c.task.state = regionOf(state) }

// noteStack is repeated for each connection, as a stack moves when it grows.
func (t *task) noteStack() {
	const above = 256
	var local byte
	t.stack = region{uintptr(unsafe.Pointer(&local)) + above - stackInUse, stackInUse}
}

// warm loads what the next events will need while this one is handled, one link of the chain at a
// time. The kernel's work pushes a waiting request out of the CPU's cache, and it would come back line by line.
func (l *loop) warm(coming []unix.EpollEvent) {
	if c := l.ownerOf(coming, 2); c != nil {
		regionOf(c).prefetch()
	}
	if t := l.taskOf(coming, 1); t != nil {
		regionOf(t).prefetch()
	}
	if t := l.taskOf(coming, 0); t != nil {
		t.stack.prefetch()
		t.state.prefetch()
		sys.Prefetch(uintptr(unsafe.Pointer(unsafe.SliceData(t.input))), inputInUse)
	}
}

func (l *loop) ownerOf(coming []unix.EpollEvent, i int) *Conn {
	if i < len(coming) {
		if s := l.socketOf(&coming[i]); s != nil {
			return s.owner
		}
	}
	return nil
}

// taskOf guesses, for a connection that has none, that each event before it takes a spare one.
func (l *loop) taskOf(coming []unix.EpollEvent, i int) *task {
	switch c, spare := l.ownerOf(coming, i), l.freeTasks.Items; {
	case c == nil:
	case c.task != nil:
		return c.task
	case len(spare) >= i+2:
		return spare[len(spare)-i-2]
	}
	return nil
}
