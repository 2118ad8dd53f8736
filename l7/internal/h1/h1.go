// Package h1 is the front for HTTP/1.0 and 1.1 clients: it reads a request, and writes its reply.
package h1

import (
	"github.com/valyala/fasthttp"

	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

const (
	// joinSize is the most data that is cheaper to copy behind a head than to send beside it.
	joinSize  = 2 << 10
	closeLine = "Connection: close\r\n"
)

// Front is a request's [pipeline.BodySource] and [pipeline.ReplyWriter]. It is reused.
type Front struct {
	r    *pipeline.Request
	head wire.Request
	body wire.Body
	// next is what becomes of the connection after a whole reply.
	next    netedge.Next
	chunked bool
	// sentAhead counts the bytes of the next head that went out as a probe.
	sentAhead int
}

// Begin reads the head that is buffered on r's connection. It fails with an error of package wire.
func (f *Front) Begin(r *pipeline.Request, maxHead int) error {
	f.r, f.sentAhead = r, 0
	r.Request, r.Reply = &f.head, f
	input := r.Conn.Buffered()
	size, err := r.Loop.Parser.Request(&f.head, input[:min(len(input), maxHead)])
	if err != nil {
		return err
	}
	switch rest := input[size:]; {
	case r.BodySize == 0:
	case r.BodySize > 0 && r.BodySize <= int64(len(rest)):
		r.Body.Inline = rest[:r.BodySize]
	default:
		f.body.Reset(r.BodySize)
		r.Body.Source = f
	}
	r.Conn.Discard(size + len(r.Body.Inline))
	return nil
}

// ReadBody puts back what follows the body.
func (f *Front) ReadBody(buffer []byte) (wire.Piece, error) {
	if left := f.body.Left(); left > 0 && left < int64(len(buffer)) {
		buffer = buffer[:left+1] // one more, so that a short read shows that the socket is empty
	}
	n, err := f.r.Conn.Read(buffer)
	if err != nil {
		return wire.Piece{}, err
	}
	piece, rest, err := f.body.Decode(buffer[:n])
	if err != nil {
		return wire.Piece{}, err
	}
	f.r.Conn.Unread(rest)
	return piece, nil
}

// AppendLastReply writes a whole reply for a connection that then closes.
func AppendLastReply(dst []byte, head *pipeline.Head, body []byte) []byte {
	dst = wire.AppendLength(appendHead(dst, head), int64(len(body)))
	return append(append(dst, closeLine+"\r\n"...), body...)
}

// appendHead leaves the head open for the fields about the connection.
func appendHead(dst []byte, head *pipeline.Head) []byte {
	dropped := wire.PerHop
	// Other replies may advertise an upgrade too, but only for the upstream's own hop (RFC 9110 §7.8).
	upgrades := head.Status == fasthttp.StatusSwitchingProtocols || head.Status == fasthttp.StatusUpgradeRequired && head.Has(wire.Upgrade)
	if upgrades {
		dropped &^= wire.Upgrade
	}
	dst = append(head.AppendExcept(head.AppendStatusLine(dst), dropped), head.Added...)
	if upgrades {
		dst = append(dst, "Connection: Upgrade\r\n"...)
	}
	return dst
}

// WriteHead leaves out a 1xx for HTTP/1.0, which knows none.
func (f *Front) WriteHead(head *pipeline.Head, first wire.Piece) error {
	r := f.r
	if head.Interim() && !r.HTTP11 {
		return nil
	}
	out := appendHead(r.Loop.Out[:0], head)
	f.chunked = head.BodySize < 0 && r.HTTP11
	if head.Status >= fasthttp.StatusOK {
		out = f.appendFraming(out, head)
	}
	if f.sentAhead > 0 {
		out, f.sentAhead = append(out[:0], out[f.sentAhead:]...), 0
	}
	return f.send(append(out, "\r\n"...), first)
}

// appendFraming decides what becomes of the connection, and tells the client.
func (f *Front) appendFraming(out []byte, head *pipeline.Head) []byte {
	r := f.r
	if f.chunked {
		out = append(out, wire.ChunkedLine...)
	}
	switch {
	case !r.Parsed || !r.Body.Received():
		f.next = netedge.Linger
	case !r.Persistent:
		f.next = netedge.Close
	case head.Close || r.Conn.Draining() || head.BodySize < 0 && !f.chunked:
		f.next = netedge.Linger
	default:
		f.next = netedge.KeepAlive
	}
	switch {
	case f.next != netedge.KeepAlive:
		return append(out, closeLine...)
	case !r.HTTP11:
		return append(out, "Connection: keep-alive\r\n"...)
	}
	return out
}

func (f *Front) Write(piece wire.Piece) error { return f.send(f.r.Loop.Out[:0], piece) }

// send frames a piece, behind what the loop's buffer holds already.
func (f *Front) send(out []byte, piece wire.Piece) error {
	if f.chunked {
		out = piece.AppendChunkStart(out)
	}
	joined := len(piece.Data) <= joinSize
	if joined {
		out = append(out, piece.Data...)
	}
	split := len(out)
	if f.chunked {
		out = piece.AppendChunkEnd(out)
	}
	f.r.Loop.Out = out
	if joined {
		return f.r.Send(out, wire.Piece{}, nil)
	}
	return f.r.Send(out[:split], piece, out[split:])
}

// Probe sends the first byte of the coming status line, which is always the same.
func (f *Front) Probe() error {
	f.sentAhead = 1
	return f.r.Send(append(f.r.Loop.Out[:0], 'H'), wire.Piece{}, nil)
}

// Tunnel closes the upstream's socket.
func (f *Front) Tunnel(upstream *netedge.Socket) error {
	if err := f.r.FlushAll(); err != nil {
		return err
	}
	f.next = f.r.Conn.Tunnel(upstream)
	return pipeline.ErrAnswered
}

// Finish keeps the connection if the head said so.
func (f *Front) Finish() netedge.Next {
	if f.r.FlushAll() != nil {
		return netedge.Abort
	}
	return f.next
}

// BreakOff lets the missing bytes or last chunk tell the client. Where the end of the connection is the
// end of the body, only a reset does.
func (f *Front) BreakOff() netedge.Next {
	if f.r.Refusal.Reason == screen.SlowBody || !f.r.HTTP11 || f.r.FlushAll() != nil {
		return netedge.Abort
	}
	return netedge.Linger
}
