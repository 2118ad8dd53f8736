package netedge

import (
	"golang.org/x/sys/unix"

	"seawall/netedge/internal/sys"
)

const (
	pipeSize = 512 << 10
	// maxPipes caps the pipes that one loop has in use. Beyond it, relays copy.
	maxPipes = 16
)

// pipe is the kernel buffer through which splice moves bytes from one socket to another.
type pipe struct{ out, in int }

func (p pipe) close() {
	sys.Close(p.out)
	sys.Close(p.in)
}

type pipePool struct {
	free  freeList[pipe]
	inUse int
}

func (pool *pipePool) take() (pipe, bool) {
	p, ok := pool.free.take()
	if !ok {
		var fds [2]int
		if pool.inUse == maxPipes || unix.Pipe2(fds[:], unix.O_NONBLOCK|unix.O_CLOEXEC) != nil {
			return p, false
		}
		p = pipe{out: fds[0], in: fds[1]}
		_, _ = unix.FcntlInt(uintptr(p.in), unix.F_SETPIPE_SZ, pipeSize) // the default size works too
	}
	pool.inUse++
	return p, true
}

func (pool *pipePool) put(p pipe, empty bool) {
	pool.inUse--
	if empty {
		pool.free.put(p)
	} else {
		p.close()
	}
}
