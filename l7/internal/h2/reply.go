package h2

import (
	"errors"
	"strconv"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/h2/framing"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// WriteHead is that of [pipeline.ReplyWriter], as are the methods below.
func (st *Stream) WriteHead(head *pipeline.Head, first wire.Piece) error {
	// Heads know no flow control, so hints for a client that does not read would pile up.
	if head.Interim() && head.Status != fasthttp.StatusContinue && st.session.Clogged() {
		return nil
	}
	status, refusedCall := head.Status, st.isRefusedCall()
	if refusedCall {
		status, first = fasthttp.StatusOK, wire.Piece{}
	}
	var digits [3]byte
	block := framing.AppendField(st.r.Loop.Out[:0], ":status", strconv.AppendInt(digits[:0], int64(status), 10))
	for name, value := range head.All {
		if !refusedCall || !wire.EqualFold(name, "content-type") && !wire.EqualFold(name, "content-length") {
			block = framing.AppendField(block, name, value)
		}
	}
	if refusedCall {
		block = st.appendCallStatus(framing.AppendField(block, "content-type", []byte("application/grpc")))
	}
	if !st.flow.Aborted {
		st.flow.SendBlock(block)
	}
	st.r.Loop.Out, st.headSent = block, !head.Interim()
	return st.Write(first)
}

// Write keeps the trailers for the stream's end, as data may be waiting before them.
func (st *Stream) Write(piece wire.Piece) error {
	st.trailersOut = framing.AppendTrailers(st.trailersOut, piece.Trailers)
	return st.r.Send(nil, piece, nil)
}

// Probe has nothing to do: a client that leaves resets the stream.
func (*Stream) Probe() error { return nil }

// Tunnel is never called, as no request of HTTP/2 asks for an upgrade.
func (*Stream) Tunnel(*netedge.Socket) error { return errors.ErrUnsupported }

// Finish leaves the end of the stream to [Stream.End].
func (st *Stream) Finish() netedge.Next {
	if st.r.FlushAll() != nil {
		return netedge.Abort
	}
	return netedge.Close
}

// BreakOff resets the stream, unless it is a gRPC call, which can say what went wrong.
func (st *Stream) BreakOff() netedge.Next {
	if st.isRefusedCall() {
		st.trailersOut = st.appendCallStatus(st.trailersOut[:0])
		return st.Finish()
	}
	if st.r.Refusal.Reason != screen.SlowBody {
		st.Finish()
	}
	return netedge.Abort
}

// callStatuses gives gRPC's status for that of a refusal. A gRPC client would take a 429 for an outage.
var callStatuses = map[int]string{
	fasthttp.StatusBadRequest:                  "13", // INTERNAL
	fasthttp.StatusUnauthorized:                "16", // UNAUTHENTICATED
	fasthttp.StatusForbidden:                   "7",  // PERMISSION_DENIED
	fasthttp.StatusNotFound:                    "12", // UNIMPLEMENTED
	fasthttp.StatusRequestTimeout:              "4",  // DEADLINE_EXCEEDED
	fasthttp.StatusGatewayTimeout:              "4",
	fasthttp.StatusRequestEntityTooLarge:       "8", // RESOURCE_EXHAUSTED
	fasthttp.StatusTooManyRequests:             "8",
	fasthttp.StatusRequestHeaderFieldsTooLarge: "8",
	fasthttp.StatusBadGateway:                  "14", // UNAVAILABLE
	fasthttp.StatusServiceUnavailable:          "14",
}

func (st *Stream) isRefusedCall() bool {
	reason := st.r.Refusal.Reason
	return reason != screen.None && reason != screen.Honeypot && st.request.IsCall()
}

func (st *Stream) appendCallStatus(block []byte) []byte {
	reason := st.r.Refusal.Reason
	block = framing.AppendField(block, "grpc-status", []byte(callStatuses[reason.Status()]))
	return framing.AppendField(block, "grpc-message", []byte(reason.String()))
}
