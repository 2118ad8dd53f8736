package netedge

import (
	"errors"
	"io"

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

// CanSplice reports whether [Conn.Splice] may be tried. The end of input and urgent data need a plain read.
func (c *Conn) CanSplice(from *Socket) bool {
	c.settle()
	return from.readable && !from.readToEnd && from.ahead == nil && from.tls == nil && c.writable && !c.peerClosed && c.tls == nil && c.channel == nil
}

// Splice passes up to limit bytes on to the client inside the kernel. It returns how many it took, which
// is 0 if a plain read must tell why, and in the scratch buffer those of them that the client did not take.
func (c *Conn) Splice(from *Socket, limit int64) (taken int, unsent []byte, err error) {
	l := c.home
	p, ok := l.pipes.take()
	if !ok {
		return 0, nil, nil
	}
	defer func() { l.pipes.put(p, err == nil) }()
	// The socket's failure is reported once, and kept in broken.
	taken, _ = from.took(sys.Splice(int(from.fd), p.in, int(min(limit, scratchSize))))
	if taken == 0 {
		return 0, nil, nil
	}
	// Whatever stopped this shows again when the rest is sent.
	sent, _ := sys.Splice(p.out, int(c.fd), taken)
	sent = max(sent, 0)
	if c.sent += int64(sent); sent < taken {
		unsent = l.scratch[:taken-sent]
		if n, readErr := unix.Read(p.out, unsent); n != len(unsent) {
			return 0, nil, errors.Join(io.ErrUnexpectedEOF, readErr)
		}
	}
	return taken, unsent, nil
}
