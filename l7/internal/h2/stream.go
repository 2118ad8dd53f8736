package h2

import (
	"bytes"
	"slices"

	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// Stream is one request, and the [netedge.Channel] that carries it. What it reads is an HTTP/1.1 body.
// What is sent to it are HTTP/1.1 heads, and then the reply's body with no framing.
type Stream struct {
	session *session
	// conn is nil once the stream has ended.
	conn *netedge.Conn
	id   uint32

	input []byte
	// unread counts the window that input holds; expected is the rest of a declared length, or wire.Chunked.
	unread, receiveWindow int
	expected              int64
	inputEnded            bool

	window int
	// head collects a head that is sent in pieces.
	head     []byte
	headSent bool
	trailers []byte
	// lastFrame is the place in the session's output of the latest frame that could end the stream.
	lastFrame, lastFlush int
	blocked, cancelled   bool
	// lastTurn is the session's count of data frames at this stream's latest.
	lastTurn uint64
}

func (st *Stream) cancel() {
	if !st.cancelled {
		st.cancelled = true
		st.session.cancelled++
		st.conn.Cancel()
	}
}

// accept takes a piece of the body, and reports false if it does not fit the declared length.
func (st *Stream) accept(data []byte, last bool, trailers []byte) bool {
	if st.expected == wire.Chunked {
		if len(data) > 0 {
			st.input = append(append((&wire.Piece{Data: data}).AppendChunkStart(st.input), data...), "\r\n"...)
		}
		if last {
			st.input = append(append(append(st.input, "0\r\n"...), trailers...), "\r\n"...)
		}
	} else {
		if int64(len(data)) > st.expected || last && int64(len(data)) != st.expected {
			return false
		}
		st.input, st.expected = append(st.input, data...), st.expected-int64(len(data))
	}
	st.inputEnded = last
	st.conn.Signal()
	return true
}

// Read gives the client its window back once all that it sent has been read.
func (st *Stream) Read(p []byte) (int, error) {
	n := copy(p, st.input)
	if n < len(st.input) {
		st.input = st.input[n:]
		return n, nil
	}
	st.input = nil
	s := st.session
	s.grant(st.unread)
	if st.unread = 0; !st.inputEnded && st.receiveWindow <= streamWindow/2 {
		s.output = appendWordFrame(s.output, windowUpdateFrame, st.id, uint32(streamWindow-st.receiveWindow))
		st.receiveWindow = streamWindow
		s.conn.Signal()
	}
	if n == 0 {
		return 0, netedge.ErrAgain
	}
	return n, nil
}

// Held reports whether other streams' unread bodies fill the connection's window, or for a reader
// whether it lacks only its turn.
func (st *Stream) Held(awaited netedge.Awaited) bool {
	s := st.session
	if awaited == netedge.Sending {
		return !s.closed && s.receiveWindow < maxFrameSize
	}
	return !s.closed && st.window > 0 && s.sendWindow > 0
}

// Send turns as much as the windows allow into frames.
func (st *Stream) Send(parts [3][]byte) (n int, err error) {
	s := st.session
	s.conn.Signal()
	for _, part := range parts {
		for len(part) > 0 {
			taken := 0
			if !st.headSent {
				taken = st.sendHead(part)
			} else if taken = st.sendData(part); taken == 0 {
				return n, nil
			}
			part, n = part[taken:], n+taken
		}
	}
	return n, nil
}

func (st *Stream) sendHead(part []byte) (taken int) {
	head := part
	if len(st.head) > 0 {
		head = append(st.head, part...)
	}
	end := bytes.Index(head, []byte("\r\n\r\n"))
	if end < 0 {
		st.head = append(st.head, part...)
		return len(part)
	}
	taken, st.head = end+4-len(st.head), nil
	const statusAt = len("HTTP/1.1 ")
	_, lines, _ := bytes.Cut(head[:end+2], []byte("\n"))
	st.sendBlock(head[statusAt:statusAt+3], lines, 0)
	st.headSent = head[statusAt] != '1'
	return taken
}

func (st *Stream) sendData(data []byte) (taken int) {
	s := st.session
	taken = min(len(data), maxFrameSize, st.window, s.sendWindow)
	if taken <= 0 || len(s.output) >= batchSize {
		if !st.blocked {
			st.blocked, s.blocked = true, append(s.blocked, st)
		}
		return 0
	}
	s.dataFrames++
	st.lastFrame, st.lastFlush, st.lastTurn = len(s.output), s.flushes, s.dataFrames
	s.output = append(appendFrameHeader(s.output, dataFrame, 0, st.id, taken), data[:taken]...)
	st.window, s.sendWindow = st.window-taken, s.sendWindow-taken
	// A frame that is small because the window is earns nothing, or dribbled windows would pay for themselves.
	if taken == len(data) || taken >= smallestUpdate {
		s.allowance.earn()
		s.updatesDue = min(s.updatesDue+2*(1+taken/smallestUpdate), maxUpdatesDue)
	}
	return taken
}

// SetTrailers keeps field lines to send after the body.
func (st *Stream) SetTrailers(lines []byte) { st.trailers = append(st.trailers[:0], lines...) }

// End finishes the reply, or resets the stream if there is no whole one.
func (st *Stream) End(next netedge.Next) {
	s := st.session
	if st.conn = nil; s.closed {
		return
	}
	if delete(s.streams, st.id); st.blocked {
		s.blocked = slices.DeleteFunc(s.blocked, func(other *Stream) bool { return other == st })
	}
	s.idleSince = s.conn.Now()
	s.grant(st.unread)
	if s.conn.Signal(); st.cancelled {
		s.cancelled--
		return
	}
	switch {
	case next == netedge.Abort || !st.headSent:
		s.reset(st.id, internalError)
		return
	case len(st.trailers) > 0:
		st.sendBlock(nil, st.trailers, endStream)
	case st.lastFlush == s.flushes:
		const flagsAt = 4
		s.output[st.lastFrame+flagsAt] |= endStream
	default:
		s.output = appendFrameHeader(s.output, dataFrame, endStream, st.id, 0)
	}
	if !st.inputEnded {
		// This asks the client to stop sending and keep the reply (RFC 9113 §8.1).
		s.reset(st.id, noError)
	}
}
