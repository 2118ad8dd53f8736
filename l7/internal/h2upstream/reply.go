package h2upstream

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/h2/framing"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// More heads than maxHeads make a reply malformed. Of its 1xx heads at most maxUnread wait for the request; others are dropped.
const maxHeads, maxUnread = 256, 4

var (
	errNotBegun  = errors.New("the server has not begun the request")
	errCancelled = errors.New("the server has cancelled the request")
)

// resetError is how an upstream hangs up on one request.
type resetError framing.Code

func (e resetError) Error() string {
	return fmt.Sprintf("the upstream reset the stream with HTTP/2 error %d", framing.Code(e))
}

func (resetError) Unwrap() error { return pipeline.ErrUpstreamClosed }

// incoming is how far the reply has come. The connection's coroutine writes it, and the request's reads it.
type incoming struct {
	interim []framing.Section
	heads   int
	// status is that of the final head, once it has come.
	status      int
	headWritten bool
	// fault is why the stream has been closed, if not by both ends in good order. What came before it is still passed on.
	fault error
}

func statusOf(head *framing.Section) int {
	text := head.Pseudo[framing.Status]
	status, _ := strconv.Atoi(text)
	if len(text) != 3 || status < 100 || head.Malformed || head.Oversize ||
		head.Pseudo != (framing.Pseudo{framing.Status: text}) {
		return 0
	}
	return status
}

// acceptSection takes the section's buffers, and leaves others in their place.
func (t *Transport) acceptSection(section *framing.Section, last bool) {
	if t.status != 0 {
		if !last || !section.AreTrailers() || t.flow.InputEnded {
			t.reject(framing.ProtocolError)
			return
		}
		t.trailers, *section = *section, t.trailers
		t.acceptData(nil, 0, true)
		return
	}
	t.heads++
	switch status := statusOf(section); {
	case status == 0, status == fasthttp.StatusSwitchingProtocols, status < fasthttp.StatusOK && last, t.heads > maxHeads:
		t.reject(framing.ProtocolError)
	case status >= fasthttp.StatusOK:
		t.head, *section = *section, t.head
		t.acceptFinalHead(status, last)
	case len(t.interim) < maxUnread:
		t.interim, *section = append(t.interim, *section), framing.Section{}
		t.r.Conn.Signal()
	}
}

func (t *Transport) acceptFinalHead(status int, last bool) {
	t.flow.Expected = t.head.Length
	if t.isBodyless(status) {
		t.flow.Expected = 0
	}
	if code := t.flow.Accept(nil, 0, last); code != framing.NoError {
		t.reject(code)
		return
	}
	t.status, t.conn.answered = status, true
	t.conn.socket.Praise()
}

func (t *Transport) isBodyless(status int) bool {
	return t.r.IsHead() || status == fasthttp.StatusNoContent || status == fasthttp.StatusNotModified
}

func (t *Transport) acceptData(data []byte, size int, last bool) {
	if t.status == 0 {
		t.conn.Grant(size)
		t.reject(framing.ProtocolError)
	} else if code := t.flow.Accept(data, size, last); code != framing.NoError {
		t.reject(code)
	}
}

func (t *Transport) acceptReset(code framing.Code) {
	switch code {
	case framing.RefusedStream:
		t.lose(errNotBegun)
	case framing.Cancel:
		t.lose(errCancelled)
	default:
		t.lose(resetError(code))
	}
}

// reject resets a stream on which the server has broken the protocol.
func (t *Transport) reject(code framing.Code) {
	t.conn.Send(framing.Reset, t.flow.ID, uint32(code))
	t.lose(fmt.Errorf("%w: HTTP/2 error %d", pipeline.ErrBadReply, uint32(code)))
}

func (t *Transport) lose(fault error) {
	if t.fault == nil {
		t.fault, t.flow.Aborted = fault, true
		t.r.Conn.Signal()
	}
}

// Receive moves one head, or one piece of the body.
func (t *Transport) Receive() (moved bool, err error) {
	r := t.r
	switch {
	case t.flow.ID == 0:
		if err := t.attach(); err != nil {
			return false, fmt.Errorf("%w, and no other could be made: %s", pipeline.ErrUpstreamClosed, err.Error())
		}
		return t.flow.ID != 0, nil
	case len(t.interim) > 0:
		head := t.newHead(&t.interim[0])
		t.interim = t.interim[1:]
		return true, r.WriteHead(head, wire.Piece{})
	case t.status == 0 && t.fault == nil:
		return false, nil
	case t.status == 0:
		return true, t.giveUp()
	}
	piece, arrived := t.readPiece()
	switch {
	case !t.headWritten:
		return true, t.writeFinalHead(piece)
	case arrived:
		return true, r.Write(piece)
	case t.fault != nil:
		return true, t.giveUp()
	}
	return false, nil
}

func (t *Transport) readPiece() (piece wire.Piece, arrived bool) {
	buffer := t.r.Conn.Scratch()
	n, err := t.flow.Read(buffer)
	piece = wire.Piece{Data: buffer[:n], Last: t.flow.Drained() || t.isBodyless(t.status)}
	if piece.Last && t.trailers.Len() > 0 {
		piece.Trailers = &t.trailers.Fields
	}
	return piece, !errors.Is(err, netedge.ErrAgain)
}

// newHead lends the section's text to the loop's head. The two trade their indexes of lines.
func (t *Transport) newHead(section *framing.Section) *pipeline.Head {
	head := t.r.Loop.NewHead(statusOf(section))
	head.Fields, section.Fields = section.Fields, head.Fields
	if head.Interim() || head.Status == fasthttp.StatusNoContent {
		head.RemoveAll(wire.ContentLength) // RFC 9110 §8.6
	}
	return head
}

func (t *Transport) writeFinalHead(first wire.Piece) error {
	t.headWritten, t.call.answered = true, t.head.IsGRPC()
	head := t.newHead(&t.head)
	if !t.isBodyless(t.status) {
		head.BodySize = t.head.Length
	}
	return t.r.WriteHead(head, first)
}

// giveUp acts on the stream's fault. It returns nil if the request is sent again.
func (t *Transport) giveUp() error {
	switch {
	case errors.Is(t.fault, pipeline.ErrBadReply), errors.Is(t.fault, pipeline.ErrUpstreamClosed):
		return t.fault
	case errors.Is(t.fault, errNotBegun) && t.heads == 0:
		return t.resend()
	case errors.Is(t.fault, errCancelled) && t.call.active:
		return t.endCancelledCall()
	case errors.Is(t.fault, errCancelled):
		return resetError(framing.Cancel)
	}
	return pipeline.ErrUpstreamClosed
}
