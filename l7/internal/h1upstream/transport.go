// Package h1upstream is the transport to HTTP/1.1 upstreams.
//
//   - A request is sent twice only if that is harmless.
//   - A connection is reused only after a whole request and a whole reply, with no byte over.
package h1upstream

import (
	"bytes"
	"errors"
	"math"
	"time"

	"seawall/counters"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// A request that cannot be sent twice takes only a connection that was used just now, as the
// upstream may be closing an older one at this moment. Common servers allow two seconds or more.
const freshEnough, anyPooledAge = time.Second, time.Hour

// Transport is a [pipeline.Transport].
type Transport struct {
	// body tracks the framing of the reply.
	body wire.Body
	attempt
}

// attempt is the state of one try, which starts from zero.
type attempt struct {
	r      *pipeline.Request
	socket *netedge.Socket
	reused bool

	// unsent is what the socket has yet to take of the pieces so far, of which the last has come if ended.
	unsent                         []byte
	chunked, ended, stoppedSending bool
	// sentBefore is what the socket had sent for earlier requests.
	sentBefore int64

	// partial collects a head that comes in pieces, and heads counts the whole ones.
	partial                    []byte
	heads                      int
	heardAny, inBody, reusable bool
}

// Open sends the head, with a body that came along with the client's.
func (t *Transport) Open(r *pipeline.Request, retry bool, deadline counters.Instant) error {
	maxIdle := freshEnough
	if retry {
		maxIdle = 0
	} else if r.Replayable() {
		maxIdle = anyPooledAge
	}
	socket, reused, err := r.Conn.Connect(r.Upstream.Upstream, maxIdle, deadline)
	if err != nil {
		return err
	}
	size := r.UpstreamBodySize()
	t.attempt = attempt{r: r, socket: socket, reused: reused, chunked: size == wire.Chunked, sentBefore: socket.Sent()}
	first := wire.Piece{Last: size == 0}
	if r.Body.Inline != nil {
		first, _ = r.NextPiece(math.MaxInt) // cannot fail for a body that is in memory
	}
	t.sendPiece(appendHead(r.Loop.Out[:0], r, size), first)
	// A body that is not in memory cannot be taken twice, so it waits until the head has found the connection alive.
	if reused && !t.ended && !t.sentAny() {
		t.stoppedSending = socket.Broken()
	}
	return nil
}

// appendHead copies the client's own lines, less those that end at this hop, and then adds ours.
func appendHead(head []byte, r *pipeline.Request, size int64) []byte {
	dropped, added := r.UpstreamFields()
	head = r.AppendLine(head, r.TargetToSend())
	if host, asSent := r.HostToSend(); !asSent {
		head, dropped = wire.AppendField(head, "Host", host), dropped|wire.Host
	}
	if hasLeadingZero(&r.Fields) {
		dropped |= wire.ContentLength
	}
	head = append(r.AppendExcept(head, dropped), added...)
	if r.Upgrades {
		head = r.AppendUpgrade(append(head, "Connection: Upgrade\r\n"...))
	} else if r.HTTP11 && r.Lists(wire.TE, "trailers") {
		head = append(head, "Connection: TE\r\nTE: trailers\r\n"...)
	}
	switch {
	case size == wire.Chunked:
		head = append(head, wire.ChunkedLine...)
	case dropped&wire.ContentLength != 0, r.BodySize != 0 && !r.Has(wire.ContentLength):
		head = wire.AppendLength(head, size)
	}
	return append(head, "\r\n"...)
}

// hasLeadingZero finds a length that some readers would take for octal.
func hasLeadingZero(fields *wire.Fields) bool {
	digits := fields.First(wire.ContentLength)
	return len(digits) > 1 && digits[0] == '0'
}

// Send takes a new piece only when the socket has taken all of the last.
func (t *Transport) Send() (moved bool, err error) {
	if len(t.unsent) > 0 && !t.stoppedSending && t.socket.Writable() {
		t.unsent = append(t.unsent[:0], t.send([3][]byte{t.unsent})[0]...)
		return true, nil
	}
	if !t.ready() {
		return false, nil
	}
	piece, err := t.r.NextPiece(math.MaxInt)
	if errors.Is(err, netedge.ErrAgain) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	t.sendPiece(t.r.Loop.Out[:0], piece)
	return true, nil
}

func (t *Transport) ready() bool {
	return !t.ended && len(t.unsent) == 0 && !t.stoppedSending && t.socket.Writable()
}

// WantsBody is false for a body that has been received, however much of it is left to send.
func (t *Transport) WantsBody() bool { return !t.r.Body.Received() && t.ready() }

// sendPiece frames a piece, behind what the loop's buffer holds already.
func (t *Transport) sendPiece(out []byte, piece wire.Piece) {
	split := len(out)
	if t.chunked {
		out = piece.AppendChunkStart(out)
		split = len(out)
		out = piece.AppendChunkEnd(out)
	}
	t.r.Loop.Out, t.ended = out, piece.Last
	if len(out)+len(piece.Data) == 0 {
		return
	}
	rest := t.send([3][]byte{out[:split], piece.Data, out[split:]})
	if !t.chunked && len(rest[1]) > 0 && t.r.Body.PutBack(len(rest[1])) {
		t.ended = false
		return
	}
	t.unsent = append(append(append(t.unsent, rest[0]...), rest[1]...), rest[2]...)
}

// send returns what the socket has not taken.
func (t *Transport) send(parts [3][]byte) [3][]byte {
	n, err := pipeline.SendParts(t.socket, &parts)
	if n > 0 {
		t.r.Sent = true
	}
	t.stoppedSending = err != nil
	return parts
}

// sentAny reports whether the kernel has taken part of the request. Until the loop's batch has run, a send may yet fail.
func (t *Transport) sentAny() bool { return t.socket.Sent() > t.sentBefore }

// Close pools, closes or resets the connection.
func (t *Transport) Close(err error) (retry bool) {
	closedUnheard := !t.heardAny && errors.Is(err, pipeline.ErrUpstreamClosed)
	harmless := closedUnheard && (t.r.Replayable() || !t.sentAny())
	switch {
	case t.socket == nil:
	case !t.inBody || !t.body.Done() || !t.ended || len(t.unsent) > 0 || t.stoppedSending:
		t.socket.Reset()
	case t.reusable && !authenticatesConnection(t.r.Request):
		t.socket.Release()
	default:
		t.socket.Close()
	}
	t.unsent, t.partial = nil, nil
	if !closedUnheard {
		return false
	}
	// A pooled connection may have been closed as we took it; a new one that closes is the server's fault.
	if !t.reused {
		t.socket.Blame(err)
	}
	return harmless && (t.reused || t.r.Upstream.HasChoice())
}

// authenticatesConnection reports whether the upstream may take the whole connection for this client's.
func authenticatesConnection(r *wire.Request) bool {
	for i := 0; r.Has(wire.Authorization) && i < r.Len(); i++ {
		if r.Kind(i) == wire.Authorization {
			scheme, _, _ := bytes.Cut(r.Value(i), []byte{' '})
			if wire.EqualFold(scheme, "ntlm") || wire.EqualFold(scheme, "negotiate") {
				return true
			}
		}
	}
	return false
}
