package netedge

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/sys"
)

// copySize is the most that a flow copies at once. A read that fills it switches the flow to splice.
const copySize = 32 << 10

// flow is one direction of a relay. It reads only when it holds nothing, so a slow side slows the other.
type flow struct {
	from, to *Socket
	// held are the bytes that the receiver has not taken; piped counts those in the pipe instead.
	held  []byte
	pipe  pipe
	piped int
	bulk  bool
	ended bool
}

func (f *flow) blocked() bool { return len(f.held) > 0 || f.piped > 0 }

// step moves one piece, and reports whether anything moved.
func (f *flow) step(l *loop) (moved bool, err error) {
	switch {
	case f.ended:
		return false, nil
	case len(f.held) > 0:
		n, err := f.to.Send(f.held)
		if f.held = f.held[n:]; len(f.held) == 0 {
			f.held = nil
		}
		return n > 0, err
	case f.piped > 0:
		return f.emptyPipe(l)
	case !f.from.readable:
		return false, nil
	}
	if f.bulk = f.bulk && f.from.ahead == nil && f.from.tls == nil && f.to.tls == nil; f.bulk {
		f.pipe, f.bulk = l.pipes.take()
	}
	if f.bulk {
		err = f.fillPipe(l)
	} else {
		err = f.copy(l.scratch[:copySize])
	}
	switch {
	case errors.Is(err, ErrAgain):
		return false, nil
	case errors.Is(err, io.EOF) && !f.from.broken:
		f.ended = true
		f.to.closeWrite()
		return true, nil
	}
	return true, err
}

func (f *flow) copy(buffer []byte) error {
	n, err := f.from.Read(buffer)
	if err != nil {
		return err
	}
	f.bulk = n == len(buffer)
	sent, err := f.to.Send(buffer[:n])
	if sent < n {
		f.held = append(f.held, buffer[sent:n]...)
	}
	return err
}

func (f *flow) fillPipe(l *loop) (err error) {
	f.piped, err = f.from.took(sys.Splice(int(f.from.fd), f.pipe.in, pipeSize))
	if err != nil {
		l.pipes.put(f.pipe, true)
		if f.from.readToEnd && errors.Is(err, ErrAgain) {
			// Splice stops for good at urgent data, which a plain read steps over.
			f.bulk, f.from.readable = false, true
			return nil
		}
		return err
	}
	f.bulk = f.piped >= copySize/2
	return nil
}

func (f *flow) emptyPipe(l *loop) (bool, error) {
	if f.to.settle(); !f.to.writable {
		return false, f.to.notWritable()
	}
	n, errno := sys.Splice(f.pipe.out, int(f.to.fd), f.piped)
	// Unlike a short send, a short splice does not prove that the socket is full.
	wanted := n
	if errno == unix.EAGAIN {
		wanted = f.piped
	}
	n, err := f.to.gave(n, wanted, errno)
	if f.piped -= n; f.piped == 0 {
		l.pipes.put(f.pipe, true)
	}
	return n > 0, err
}

func (f *flow) release(l *loop) {
	if f.piped > 0 {
		l.pipes.put(f.pipe, false)
	}
}
