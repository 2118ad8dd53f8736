package stream

import (
	"errors"
	"io"

	"seawall/netedge/internal/socket"
)

// copySize is the most that a flow copies at once. A read that fills it switches the flow to splice.
const copySize = 32 << 10

// Flow is one direction of a relay. It reads only when it holds nothing, so a slow side slows the other.
type Flow struct {
	From, To *Stream
	// Held and Pipe have the bytes that To has not taken.
	Held  []byte
	Pipe  socket.Pipe
	Ended bool
	bulk  bool
}

func (f *Flow) Blocked() bool { return len(f.Held) > 0 || f.Pipe.Held > 0 }

// Step moves one piece, and reports whether anything moved.
func (f *Flow) Step(scratch []byte) (moved bool, err error) {
	switch {
	case f.Ended:
		return false, nil
	case len(f.Held) > 0:
		n, err := f.To.Send(&[3][]byte{f.Held})
		f.Held = f.Held[n:]
		if len(f.Held) == 0 {
			f.Held = nil
		}
		return n > 0, err
	case f.Pipe.Held > 0:
		n, err := f.To.Drain(&f.Pipe)
		return n > 0, err
	case !f.From.HasInput():
		return false, nil
	case f.bulk && f.From.Plain() && f.To.Plain():
		f.Pipe, err = f.From.Fill(socket.PipeSize)
		f.bulk = err != nil || f.Pipe.Held >= copySize/2
	default:
		err = f.copy(scratch[:copySize])
	}
	switch {
	case errors.Is(err, socket.ErrAgain):
		return false, nil
	case errors.Is(err, io.EOF) && !f.From.Broken:
		f.Ended = true
		f.To.CloseWrite()
		return true, nil
	}
	return true, err
}

func (f *Flow) copy(buffer []byte) error {
	n, err := f.From.Read(buffer)
	if err != nil {
		return err
	}
	f.bulk = n == len(buffer)
	sent, err := f.To.Send(&[3][]byte{buffer[:n]})
	f.Held = append(f.Held, buffer[sent:n]...)
	return err
}
