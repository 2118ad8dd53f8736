package socket

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/freelist"
	"seawall/netedge/internal/sys"
)

const (
	PipeSize = 512 << 10
	// maxPipes caps the pipes that one loop has in use. Beyond it, bytes are copied.
	maxPipes = 16
)

// Pipe is the kernel buffer through which splice moves bytes from one socket to another. It goes back
// to its pool as soon as it is empty.
type Pipe struct {
	Held    int
	out, in int
	pool    *pipePool
}

type pipePool struct {
	free  freelist.List[Pipe]
	inUse int
}

func (p Pipe) close() {
	sys.Close(p.out)
	sys.Close(p.in)
}

func (p *Poller) TrimPipes(all bool) { p.pipes.free.Trim(all, Pipe.close) }

func (pool *pipePool) take() (Pipe, bool) {
	p, ok := pool.free.Take()
	if !ok {
		var fds [2]int
		if pool.inUse == maxPipes || unix.Pipe2(fds[:], unix.O_NONBLOCK|unix.O_CLOEXEC) != nil {
			return p, false
		}
		p = Pipe{out: fds[0], in: fds[1], pool: pool}
		_, _ = unix.FcntlInt(uintptr(p.in), unix.F_SETPIPE_SZ, PipeSize) // the default size works too
	}
	pool.inUse++
	return p, true
}

func (p *Pipe) add(n int) {
	p.Held += n
	if p.Held == 0 {
		p.pool.inUse--
		p.pool.free.Put(*p)
	}
}

// Abandon drops what the pipe still holds.
func (p *Pipe) Abandon() {
	if p.Held > 0 {
		p.pool.inUse--
		p.close()
	}
}

// ReadAll empties the pipe into the buffer.
func (p *Pipe) ReadAll(buffer []byte) ([]byte, error) {
	n, err := unix.Read(p.out, buffer[:p.Held])
	if n != p.Held {
		p.Abandon()
		return nil, errors.Join(io.ErrUnexpectedEOF, err)
	}
	p.add(-n)
	return buffer[:n], nil
}

// CanFill reports whether Fill is likely to move bytes. The end of input and urgent data need a Read.
func (s *Socket) CanFill() bool { return s.Readable && !s.readToEnd && s.ahead == nil }

// Fill moves up to limit received bytes into a pipe. If it moves none and does not fail, the caller must Read.
func (s *Socket) Fill(limit int) (p Pipe, err error) {
	if s.ahead != nil {
		return p, nil
	}
	p, ok := s.poller.pipes.take()
	if !ok {
		return p, nil
	}
	n, err := s.noteReceived(sys.Splice(int(s.FD), p.in, limit))
	p.add(n)
	if s.readToEnd && errors.Is(err, ErrAgain) {
		s.Readable, err = true, nil // splice stops for good at urgent data, which a Read steps over
	}
	return p, err
}

// Drain sends some of what the pipe holds.
func (s *Socket) Drain(p *Pipe) (int, error) {
	s.Flush()
	if !s.Writable {
		return 0, s.UnlessClosed(nil)
	}
	n, errno := sys.Splice(p.out, int(s.FD), p.Held)
	// Unlike a short send, a short splice does not prove that the socket is full.
	wanted := n
	if errno == unix.EAGAIN {
		wanted = p.Held
	}
	n, err := s.noteSent(n, wanted, errno)
	p.add(-n)
	return n, err
}
