package h2

import (
	"slices"
	"strings"

	"seawall/l7/internal/h2/framing"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// Spares are the streams that one loop keeps for reuse. The zero value has none.
type Spares struct{ streams []*Stream }

func (s *Spares) take() *Stream {
	last := len(s.streams) - 1
	if last < 0 {
		return new(Stream)
	}
	st := s.streams[last]
	s.streams = slices.Delete(s.streams, last, last+1)
	return st
}

func (s *Spares) keep(st *Stream) {
	const most = 1024
	if len(s.streams) < most {
		s.streams = append(s.streams, st)
	}
}

// Stream is one request: the [netedge.Channel] that carries the bytes of its two bodies, the source of
// its body and the writer of its reply. It is reused, with its buffers.
type Stream struct {
	flow    framing.Stream
	head    framing.Section
	request wire.Request
	// line holds the method and the target, and trailersOut the encoded trailers of the reply.
	line, trailersOut []byte
	progress
}

// progress is the part of a stream that starts from zero.
type progress struct {
	session    *session
	r          *pipeline.Request
	trailersIn *wire.Fields
	headSent   bool
}

// fillRequest reports false if the head is malformed as HTTP/2 (RFC 9113 §8.3.1).
func (st *Stream) fillRequest(endsStream bool) bool {
	head := &st.head
	head.JoinCookies()
	method, path := head.Pseudo[framing.Method], head.Pseudo[framing.Path]
	st.line = append(append(st.line[:0], method...), path...)
	st.request = wire.Request{Fields: head.Fields, Method: st.line[:len(method):len(method)], Target: st.line[len(method):], BodySize: head.Length}
	if endsStream {
		st.request.BodySize = 0
	}
	if head.Malformed || head.Oversize {
		return !head.Malformed
	}
	return wire.IsToken(st.request.Method) && head.Pseudo[framing.Scheme] != "" && head.Pseudo[framing.Status] == "" &&
		(path == "*" || strings.HasPrefix(path, "/")) && !strings.ContainsAny(path, " \t") && (!endsStream || head.Length <= 0)
}

// Begin gives r its head, its body and its writer. It fails if the request is to be refused for its head.
func (st *Stream) Begin(r *pipeline.Request) error {
	st.r, r.Request, r.Reply = r, &st.request, st
	if st.head.Oversize {
		return wire.ErrTooLarge
	}
	if st.request.BodySize != 0 {
		r.Body.Source = st
	}
	return st.request.Settle()
}

// ReadBody reads through the stream's connection, which keeps the client's credit.
func (st *Stream) ReadBody(buffer []byte) (wire.Piece, error) {
	n, err := st.flow.Task.Read(buffer)
	if err != nil || !st.flow.Drained() {
		return wire.Piece{Data: buffer[:n]}, err
	}
	return wire.Piece{Data: buffer[:n], Last: true, Trailers: st.trailersIn}, nil
}

// Read returns data of the request's body.
func (st *Stream) Read(p []byte) (int, error) { return st.flow.Read(p) }

// Held is that of [netedge.Channel].
func (st *Stream) Held(awaited netedge.Awaited) bool { return st.flow.Held(awaited) }

// Send turns as much of the reply's body as the windows allow into frames.
func (st *Stream) Send(parts [3][]byte) (n int, err error) {
	s := st.session
	for _, part := range parts {
		for len(part) > 0 {
			taken := st.flow.SendData(part)
			if taken == 0 {
				return n, nil
			}
			// A frame that is small because the window is earns nothing, or dribbled windows would pay for themselves.
			if taken == len(part) || taken >= smallestUpdate {
				s.allowance.earn()
				s.updatesDue = min(s.updatesDue+2*(1+taken/smallestUpdate), maxUpdatesDue)
			}
			part, n = part[taken:], n+taken
		}
	}
	return n, nil
}

func (st *Stream) cancel() {
	if !st.flow.Aborted {
		st.flow.Aborted = true
		st.session.cancelled++
		st.flow.Task.Cancel()
	}
}

// End finishes the reply, or resets the stream if there is no whole one.
func (st *Stream) End(next netedge.Next) {
	s := st.session
	switch {
	case st.flow.Aborted:
		s.cancelled--
	case next == netedge.Abort || !st.headSent:
		s.reset(st.flow.ID, framing.InternalError)
	case st.flow.InputEnded:
		st.flow.SendEnd(st.trailersOut)
	default:
		st.flow.SendEnd(st.trailersOut)
		// A reset asks the client to stop sending and keep the reply (RFC 9113 §8.1). But curl 7.88 drops a
		// reply that comes together with one, so the reset waits for the answer to a PING that names the stream.
		s.Send(framing.Ping, 0, 0, st.flow.ID)
		s.expectLateData(st.flow.ID)
	}
	s.idleSince = st.flow.Task.Now()
	st.flow.Close()
	st.line, st.trailersOut, st.progress = framing.Kept(st.line), framing.Kept(st.trailersOut), progress{}
	s.spares.keep(st)
}
