package framing

import (
	"slices"

	"seawall/netedge"
)

// Stream is the flow of one request and its reply.
type Stream struct {
	ID uint32
	// Task is the coroutine that reads and writes the stream, and Owner what it knows of it besides.
	Task  *netedge.Conn
	Owner any
	// Expected is the rest of the length that the peer has declared, or negative.
	Expected int64
	// InputEnded is set once the peer has ended its side, and Aborted once nothing more may be sent.
	InputEnded, Aborted bool

	conn *Conn
	// input holds what has come, of which offset bytes have been read.
	input  []byte
	offset int
	// unread is the part of the connection's window that input holds.
	unread, receiveWindow, window int
	// lastFrame is the place in the connection's output of the latest frame that could end the stream.
	lastFrame, lastFlush int
	blocked              bool
	// lastTurn is the connection's count of data frames at this stream's latest.
	lastTurn uint64
}

// Open starts a stream, whose id is higher than all before.
func (c *Conn) Open(s *Stream, id uint32, task *netedge.Conn, owner any) {
	*s = Stream{
		ID: id, Task: task, Owner: owner, Expected: -1, conn: c, input: s.input[:0],
		window: c.initialWindow, receiveWindow: c.limits.StreamWindow,
	}
	c.Streams = append(c.Streams, s)
}

// Close takes the stream off its connection, and sends nothing for it.
func (s *Stream) Close() {
	c := s.conn
	i, _ := c.place(s.ID)
	c.Streams = slices.Delete(c.Streams, i, i+1)
	if s.blocked {
		c.blocked = slices.DeleteFunc(c.blocked, func(other *Stream) bool { return other == s })
	}
	c.Grant(s.unread)
	c.Wake()
	*s = Stream{input: Kept(s.input)}
}

// Kept returns a buffer emptied for reuse, or nil if it is too large to keep.
func Kept(buffer []byte) []byte {
	if cap(buffer) > KeptBuffer {
		return nil
	}
	return buffer[:0]
}

// Widen changes the window for sending, and reports false if it overflows.
func (s *Stream) Widen(by int) bool {
	s.window += by
	return s.window <= MaxWindow
}

// Accept takes data that came in a payload of the given size. Any other code than NoError ends the stream.
func (s *Stream) Accept(data []byte, size int, last bool) Code {
	s.unread += size
	left := s.Expected - int64(len(data))
	switch {
	case s.InputEnded:
		return StreamClosed
	case size > s.receiveWindow:
		return FlowControlError
	case s.Expected >= 0 && (left < 0 || last && left > 0):
		return ProtocolError
	}
	s.input, s.Expected, s.InputEnded = append(s.input, data...), left, last
	s.receiveWindow -= size
	s.Task.Signal()
	return NoError
}

// Drained reports whether the peer has ended its side, and all of that has been read.
func (s *Stream) Drained() bool { return s.InputEnded && len(s.input) == 0 }

// Read gives the peer its window back once all that it sent has been read. It fails with netedge.ErrAgain
// if nothing has come.
func (s *Stream) Read(p []byte) (int, error) {
	n := copy(p, s.input[s.offset:])
	s.offset += n
	if s.offset < len(s.input) {
		return n, nil
	}
	c := s.conn
	if cap(s.input) > c.limits.KeptInput {
		s.input = nil
	}
	c.Grant(s.unread)
	s.input, s.offset, s.unread = s.input[:0], 0, 0
	if full := c.limits.StreamWindow; !s.InputEnded && !s.Aborted && s.receiveWindow <= full/2 {
		c.Send(WindowUpdate, s.ID, uint32(full-s.receiveWindow))
		s.receiveWindow = full
	}
	if n == 0 && !s.InputEnded {
		return 0, netedge.ErrAgain
	}
	return n, nil
}

// Held reports whether other streams' unread bodies fill the connection's window, or for a reader
// whether it lacks only its turn.
func (s *Stream) Held(awaited netedge.Awaited) bool {
	c := s.conn
	if awaited == netedge.Sending {
		return c.Task != nil && c.receiveWindow < MaxFrameSize
	}
	return c.Task != nil && s.window > 0 && c.sendWindow > 0
}

// SendData queues one frame with as much as the windows allow. If that is nothing, the task is signalled later.
func (s *Stream) SendData(data []byte) (taken int) {
	c := s.conn
	taken = min(len(data), MaxFrameSize, s.window, c.sendWindow)
	if taken <= 0 || len(c.output) >= batchSize {
		if !s.blocked {
			s.blocked, c.blocked = true, append(c.blocked, s)
		}
		return 0
	}
	c.dataFrames++
	s.lastFrame, s.lastFlush, s.lastTurn = len(c.output), c.flushes, c.dataFrames
	c.output = append(appendHeader(c.output, Data, 0, s.ID, taken), data[:taken]...)
	s.window, c.sendWindow = s.window-taken, c.sendWindow-taken
	c.Wake()
	return taken
}

// SendEnd ends our side: with a block of trailers, or else with the latest frame if that has not gone out yet.
func (s *Stream) SendEnd(trailers []byte) {
	const flagsAt = 4
	c := s.conn
	if len(trailers) > 0 {
		s.SendBlock(trailers)
	}
	if s.lastFlush == c.flushes {
		c.output[s.lastFrame+flagsAt] |= endStream
		return
	}
	c.output = appendHeader(c.output, Data, endStream, s.ID, 0)
	c.Wake()
}
