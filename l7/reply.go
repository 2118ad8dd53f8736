package l7

import (
	"bytes"
	"errors"
	"io"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/h2"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

const (
	statusSwitchingProtocols = fasthttp.StatusSwitchingProtocols
	maxReplyHead             = 128 << 10
	// maxInterim caps the 1xx replies to one request; more make the reply malformed.
	maxInterim = 256
	// spliceSize is the least of a body that is cheaper to splice than to copy.
	spliceSize = 32 << 10

	versionPrefix = "HTTP/1.1 "
	eventStream   = "text/event-stream"
	closeLine     = "Connection: close\r\n"
)

// receiveReply reads one piece of the reply and passes it on.
func (x *exchange) receiveReply() (moved bool, err error) {
	if x.status != 0 && x.replyBody.Left() >= spliceSize {
		if moved, err = x.spliceReply(); moved || err != nil {
			return moved, err
		}
	}
	buffer := x.conn.Scratch()
	n, err := x.upstream.Read(buffer)
	switch {
	case errors.Is(err, netedge.ErrAgain):
		return false, nil
	case errors.Is(err, io.EOF) && x.status != 0 && !x.upstream.Broken() && x.replyBody.EndOfInput():
		x.reusable = false
		return true, x.relayBody(x.worker.head[:0], nil)
	case err != nil:
		return false, errUpstreamClosed
	}
	x.heardAny = true
	if x.status != 0 {
		return true, x.relayBody(x.worker.head[:0], buffer[:n])
	}
	return true, x.relayHeads(buffer[:n])
}

// spliceReply passes on a piece that nobody needs to see, if the client is keeping up.
func (x *exchange) spliceReply() (moved bool, err error) {
	if x.toClient.Len() > 0 || x.cache.fetching || !x.conn.CanSplice(x.upstream) {
		return false, nil
	}
	taken, unsent, err := x.conn.Splice(x.upstream, x.replyBody.Left())
	if taken == 0 {
		return false, err
	}
	x.replyBody.Skip(taken)
	x.replyDone = x.replyBody.Done()
	return true, x.sendToClient(x.worker.head[:0], unsent, nil)
}

// relayHeads passes on the interim heads in piece, and the final one with the start of its body.
func (x *exchange) relayHeads(piece []byte) error {
	seen := len(x.replyHead)
	if seen > 0 {
		x.replyHead = append(x.replyHead, piece...)
		if piece = x.replyHead; !wire.HeadEnds(piece, seen) && len(piece) < maxReplyHead {
			return nil
		}
	}
	reply := &x.worker.response
	for len(piece) > 0 {
		size, err := x.worker.parser.Response(reply, piece)
		if errors.Is(err, wire.ErrTooLarge) && len(piece) < maxReplyHead && !wire.HeadEnds(piece, 0) {
			break
		}
		if x.interim++; err != nil || x.interim > maxInterim {
			return errBadReply
		}
		if piece = piece[size:]; !reply.Interim() {
			return x.relayFinalHead(reply, piece)
		}
		x.showHeadToMembers(reply, nil)
		// Our own 100 has gone out already, and HTTP/1.0 knows no 1xx.
		if x.request.HTTP11 && reply.Status != fasthttp.StatusContinue {
			head := reply.AppendExcept(appendStatusLine(x.worker.head[:0], reply), wire.PerHop|wire.ContentLength)
			if err = x.sendHead(append(head, "\r\n"...), nil, nil); err != nil {
				return err
			}
		}
	}
	x.replyHead = append(x.replyHead[:0], piece...)
	return nil
}

func appendStatusLine(head []byte, reply *wire.Response) []byte {
	head = append(append(head, versionPrefix...), reply.StatusLine...)
	if bytes.IndexByte(reply.StatusLine, ' ') < 0 {
		head = append(head, ' ') // required even before an empty phrase (RFC 9112 §4)
	}
	return append(head, "\r\n"...)
}

func (x *exchange) relayFinalHead(reply *wire.Response, rest []byte) error {
	x.upstream.MarkUp()
	x.upstreamTime = max(x.conn.Now().Sub(x.sentAt), 1)
	x.leaveSeat(true)
	if x.showHeadToMembers(reply, rest) || x.showHeadToCache(reply, rest) {
		return nil
	}
	x.snapshot.screen.EditReply(&x.passage, reply)
	if reply.Status == statusSwitchingProtocols {
		return x.relayUpgrade(reply, rest)
	}
	size := reply.BodySize
	if reply.Bodyless() || x.request.IsHead() {
		size = 0
	}
	x.replyBody.Reset(size)
	x.reusable, x.chunked = reply.Persistent, size < 0 && x.request.HTTP11 && x.conn.Channel() == nil
	x.keepAlive = x.mayKeepAlive() && (size >= 0 || x.chunked)
	if wire.EqualFold(wire.MediaType(reply.First(wire.ContentType)), eventStream) {
		x.patience = x.conn.Rules().StreamIdleTimeout
	}
	// An upstream that has refused an upload has no use for the rest of it.
	if reply.Status >= fasthttp.StatusBadRequest && !x.requestBody.Done() {
		x.sendFailed = true
	}

	dropped := wire.PerHop
	restateLength := hasLeadingZero(&reply.Fields) && reply.BodySize >= 0
	if restateLength || reply.Status == fasthttp.StatusNoContent {
		dropped |= wire.ContentLength
	}
	head := reply.AppendExcept(appendStatusLine(x.worker.head[:0], reply), dropped)
	if restateLength && reply.Status != fasthttp.StatusNoContent {
		head = appendLength(head, reply.BodySize)
	}
	if x.chunked {
		head = append(head, "Transfer-Encoding: chunked\r\n"...)
	}
	if !reply.Has(wire.Date) {
		head = append(head, x.worker.dateLine(x.conn.Now())...)
	}
	head = x.snapshot.screen.AppendReplyFields(x.appendCacheStatus(head), &x.passage, false)
	status := reply.Status
	head = x.appendBrowserFields(head, status)
	err := x.relayBody(x.endHead(head), rest)
	if !errors.Is(err, errBadReply) {
		x.status = status
	}
	return err
}

func (x *exchange) mayKeepAlive() bool {
	return x.parsed && x.request.Persistent && x.requestBody.Done() && !x.conn.Draining()
}

// endHead says what becomes of the connection.
func (x *exchange) endHead(head []byte) []byte {
	switch {
	case !x.keepAlive:
		head = append(head, closeLine...)
	case !x.request.HTTP11:
		head = append(head, "Connection: keep-alive\r\n"...)
	}
	return append(head, "\r\n"...)
}

// relayBody passes on a piece of the reply's body, after the head if that has not gone out yet.
func (x *exchange) relayBody(head, piece []byte) error {
	data, stray, err := x.replyBody.Decode(piece)
	if err != nil {
		return errBadReply
	}
	x.replyDone, x.reusable = x.replyBody.Done(), x.reusable && len(stray) == 0
	if err = x.showBodyToCache(data); err != nil {
		return err
	}
	isHead, end := len(head) > 0, x.worker.text[:0]
	if x.chunked {
		head, end = wire.AppendChunkStart(head, int64(len(data))), x.replyBody.AppendChunkEnd(end, int64(len(data)))
		x.worker.text = end
	}
	if stream, ok := x.conn.Channel().(*h2.Stream); ok && x.replyDone && x.replyBody.Trailers().Len() > 0 {
		stream.SetTrailers(x.replyBody.AppendTrailers(nil))
	}
	if isHead {
		return x.sendHead(head, data, end)
	}
	return x.sendToClient(head, data, end)
}

// relayUpgrade accepts only the change of protocol that the client asked for.
func (x *exchange) relayUpgrade(reply *wire.Response, rest []byte) error {
	if !x.request.WebSocket || !reply.Lists(wire.Upgrade, "websocket") {
		return errBadReply
	}
	x.replyBody.Reset(0)
	x.status, x.replyDone = reply.Status, true
	head := reply.AppendExcept(appendStatusLine(x.worker.head[:0], reply), wire.PerHop&^wire.Upgrade|wire.ContentLength)
	head = x.snapshot.screen.AppendReplyFields(head, &x.passage, false)
	return x.sendHead(append(head, "Connection: Upgrade\r\n\r\n"...), rest, nil)
}

func (x *exchange) tunnel() netedge.Next {
	if x.flushAll() != nil {
		return netedge.Abort
	}
	return x.conn.Tunnel(x.upstream)
}
