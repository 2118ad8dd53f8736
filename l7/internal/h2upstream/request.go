package h2upstream

import (
	"errors"
	"strconv"

	"seawall/l7/internal/h2/framing"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

const (
	pieceSize = 2 * framing.MaxFrameSize
	// maxKeptBody is how much of a body is kept until the reply begins, in case it has to be sent again.
	maxKeptBody = 64 << 10
	// fieldOverhead is what a field counts for besides its name and value (RFC 9113 §6.5.2).
	fieldOverhead = 32
)

// outgoing is the request as the upstream gets it. Its blocks are right for any connection.
type outgoing struct {
	head, trailers []byte
	// headSize is the head's size as a server counts it.
	headSize int
	// body is what has been taken from the request, of which sent bytes have gone out.
	body []byte
	sent int
	// whole is set once all has been taken, ended once the stream has been told, and dropped once the start of body is gone.
	whole, ended, dropped bool
}

func (o *outgoing) begin(r *pipeline.Request) {
	host, _ := r.HostToSend()
	o.headSize = len(":scheme"+"https") + fieldOverhead
	addField(o, ":method", r.Method)
	addField(o, ":authority", host)
	addField(o, ":path", r.TargetToSend())

	dropped, added := r.UpstreamFields()
	for i := range r.Len() {
		if r.Kind(i)&(dropped|wire.Framing) == 0 {
			addField(o, r.Name(i), r.Value(i))
		}
	}
	for name, value := range added.All {
		addField(o, name, value)
	}
	if r.Lists(wire.TE, "trailers") {
		addField(o, "te", []byte("trailers"))
	}
	size := r.UpstreamBodySize()
	if size > 0 || size == 0 && r.Has(wire.ContentLength) {
		var digits [20]byte
		addField(o, "content-length", strconv.AppendInt(digits[:0], size, 10))
	}
	o.whole = size == 0
}

func addField[Name string | []byte](o *outgoing, name Name, value []byte) {
	o.head = framing.AppendField(o.head, name, value)
	o.headSize += len(name) + len(value) + fieldOverhead
}

func trailersSize(trailers *wire.Fields) (size int) {
	for i := 0; trailers != nil && i < trailers.Len(); i++ {
		size += len(trailers.Name(i)) + len(trailers.Value(i)) + fieldOverhead
	}
	return size
}

// checkSize refuses more fields than the server says it takes. It might answer them by ending the
// connection, and with it the requests of other clients.
func (t *Transport) checkSize(size int) error {
	if size > t.conn.PeerListSize {
		return t.r.Refuse(screen.Refusal{Reason: screen.HeaderSize, Setting: "the upstream's SETTINGS_MAX_HEADER_LIST_SIZE"})
	}
	return nil
}

// rewind reports whether the body can be sent from its start again.
func (o *outgoing) rewind() bool {
	o.sent, o.ended = 0, false
	return !o.dropped
}

func (o *outgoing) end() {
	*o = outgoing{head: framing.Kept(o.head), trailers: framing.Kept(o.trailers), body: framing.Kept(o.body)}
}

func (t *Transport) sendHead() {
	// Some servers insist on the scheme of their own connection. X-Forwarded-Proto has the client's.
	scheme := "http"
	if t.server.Secure() {
		scheme = "https"
	}
	loop := t.r.Loop
	loop.Out = append(framing.AppendField(loop.Out[:0], ":scheme", []byte(scheme)), t.out.head...)
	t.flow.SendBlock(loop.Out)
	t.sendTaken()
}

// Send moves one piece of the body.
func (t *Transport) Send() (moved bool, err error) {
	if t.flow.ID == 0 || t.fault != nil || t.out.ended {
		return false, nil
	}
	if !t.WantsBody() {
		return t.sendTaken(), nil
	}
	piece, err := t.nextPiece()
	if errors.Is(err, netedge.ErrAgain) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	o := &t.out
	if t.status != 0 || len(o.body) > maxKeptBody {
		o.dropped = true
	}
	if o.dropped {
		o.body, o.sent = o.body[:0], 0
	}
	o.body, o.whole = append(o.body, piece.Data...), piece.Last
	o.trailers = framing.AppendTrailers(o.trailers, piece.Trailers)
	if err = t.checkSize(trailersSize(piece.Trailers)); err != nil {
		return false, err
	}
	t.sendTaken()
	return true, nil
}

// sendTaken sends as much of the body in hand as the windows allow, and then the end if that is all.
func (t *Transport) sendTaken() (moved bool) {
	o := &t.out
	if t.fault != nil {
		return false // the stream has ended while the piece came from the disk
	}
	for o.sent < len(o.body) {
		n := t.flow.SendData(o.body[o.sent:])
		if n == 0 {
			return moved
		}
		o.sent, moved = o.sent+n, true
	}
	if o.whole {
		t.flow.SendEnd(o.trailers)
		o.ended = true
	}
	return moved || o.ended
}

// WantsBody reports whether all that was taken has gone out, and more is to come.
func (t *Transport) WantsBody() bool {
	return t.flow.ID != 0 && t.fault == nil && !t.out.whole && t.out.sent == len(t.out.body)
}
