package h2upstream

import (
	"github.com/valyala/fasthttp"

	"seawall/l7/internal/wire"
)

// prefixSize is that of a gRPC message's flag and length.
const prefixSize = 5

// call follows the messages that the client of a gRPC call sends.
type call struct {
	// active is set for a request in gRPC, and answered once the reply is in gRPC too.
	active, answered bool
	// prefix counts the bytes of the current message's prefix that have come, and left is the rest of its length.
	prefix int
	left   int64
	// seen counts all bytes, and whole those of the messages that have ended.
	seen, whole int64
}

func (c *call) scan(data []byte) {
	for len(data) > 0 {
		n := int64(1)
		switch c.prefix {
		case 0:
			c.prefix++
		case prefixSize:
			n = min(c.left, int64(len(data)))
			c.left -= n
		default:
			c.prefix, c.left = c.prefix+1, c.left<<8|int64(data[0])
		}
		data, c.seen = data[n:], c.seen+n
		if c.prefix == prefixSize && c.left == 0 {
			c.prefix, c.whole = 0, c.seen
		}
	}
}

// nextPiece has the cap on a body hold for each message of a call, so that a conversation can last. That
// begins only with the upstream's answer, as any client can claim to speak gRPC.
func (t *Transport) nextPiece() (wire.Piece, error) {
	r, c, limit := t.r, &t.call, int64(pieceSize)
	if c.active && c.answered {
		r.Body.Unchecked = c.whole
		if r.BodyCap > 0 {
			// A piece is checked whole, so it must not pass the cap with the bytes of later messages.
			limit = min(limit, max(r.BodyCap-(c.seen-c.whole), 1))
		}
	}
	piece, err := r.NextPiece(int(limit))
	if c.active && err == nil {
		c.scan(piece.Data)
	}
	return piece, err
}

// MayBeQuiet reports whether the request is a gRPC call whose client is between two messages. It owes no next one.
func (t *Transport) MayBeQuiet() bool {
	return t.call.active && t.call.prefix == 0 && (t.call.answered || !t.headWritten)
}

// endCancelledCall gives the status that the client would have made of the reset. Servers send one when a call's
// own deadline passes, which is no fault of theirs.
func (t *Transport) endCancelledCall() error {
	const cancelled, deadlineExceeded = "1", "4"
	status := cancelled
	if t.r.Named("grpc-timeout") != nil {
		status = deadlineExceeded
	}
	if t.headWritten {
		var trailers wire.Fields
		trailers.Add(nil, "grpc-status", []byte(status))
		return t.r.Write(wire.Piece{Trailers: &trailers, Last: true})
	}
	head := t.r.Loop.NewHead(fasthttp.StatusOK)
	head.BodySize = wire.Chunked
	head.Add("content-type", "application/grpc")
	head.Add("grpc-status", status)
	return t.r.WriteHead(head, wire.Piece{Last: true})
}
