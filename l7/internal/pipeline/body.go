package pipeline

import (
	"bytes"
	"errors"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/screen"
	"seawall/l7/internal/spool"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// spoolRetry is the pause between tries for spool space, and spoolPatience how long an upload tries.
const spoolRetry, spoolPatience = 20 * time.Millisecond, 2 * time.Second

// BodySource is a front's reader of a request's body.
type BodySource interface {
	// ReadBody reads into buffer, and returns the data without framing. It fails with netedge.ErrAgain
	// if nothing has come, and with wire.ErrMalformed for bad framing.
	ReadBody(buffer []byte) (wire.Piece, error)
}

// BodyCheck may refuse a body as it grows, and remove fields from its trailers.
type BodyCheck interface {
	CheckBody(r *Request, size int64, trailers *wire.Fields) error
}

// Body is a request's body.
type Body struct {
	spool spool.Queue
	progress
}

// progress is the part of a body that starts from zero, which is a body that is empty.
type progress struct {
	// Source is set by the front if there is more to read, and is nil again once the client has sent all.
	Source BodySource
	// Inline is set by the front for a body that came whole with its head. It lasts as long as the request.
	Inline []byte
	Check  BodyCheck
	// Unchecked is how much of the body no longer counts for its size.
	Unchecked int64

	// size counts what has been read from the source, and taken what NextPiece has returned.
	size, taken int64
	// peeked is how much of the last piece is still in the spool, whose memory the piece may point into.
	peeked   int
	trailers *wire.Fields
	asked    bool
}

// Received reports whether the client has sent the whole body.
func (b *Body) Received() bool { return b.Source == nil }

// Size returns the bytes that have been received.
func (b *Body) Size() int64 { return b.size + int64(len(b.Inline)) }

// ReadAt reads a body that has been received, and of which NextPiece has taken nothing.
func (b *Body) ReadAt(p []byte, offset int64) (int, error) {
	if b.Inline == nil {
		return b.spool.ReadAt(p, offset)
	}
	return bytes.NewReader(b.Inline).ReadAt(p, offset)
}

// Rewind reports whether NextPiece can start again from the beginning, and has it do so.
func (b *Body) Rewind() bool {
	if b.Inline != nil {
		b.taken = 0
	}
	return b.taken == 0
}

// Drop gives back the body's spool.
func (b *Body) Drop() {
	b.spool.Reset()
	b.peeked = 0
}

// UpstreamBodySize is the length to declare to the upstream, or wire.Chunked. A body that is already whole
// gets a length, which more upstreams understand, unless it has trailers to carry.
func (r *Request) UpstreamBodySize() int64 {
	if r.Body.Received() && r.Body.trailers == nil {
		return r.Body.Size()
	}
	return r.BodySize
}

// AskForBody starts the client's credit as a sender, and lets one that waits for a 100 go ahead.
func (r *Request) AskForBody() error {
	if r.Body.asked || r.Body.Received() {
		return nil
	}
	r.Body.asked = true
	r.Conn.ExpectBody()
	if !r.ExpectsContinue {
		return nil
	}
	return r.Reply.WriteHead(r.Loop.NewHead(fasthttp.StatusContinue), wire.Piece{})
}

// NextPiece takes up to limit bytes of the body for the upstream: first what has been received, and then
// what the client sends. It fails with netedge.ErrAgain if there is nothing yet. It may wait for the disk.
func (r *Request) NextPiece(limit int) (piece wire.Piece, err error) {
	b, buffer := &r.Body, r.Conn.Scratch()
	b.dropPeeked()
	buffer = buffer[:min(limit, len(buffer))]
	switch {
	case b.Inline != nil:
		piece.Data = b.Inline[b.taken:]
	case b.spool.Len() > 0:
		piece.Data, err = b.spool.Peek(buffer)
	case !b.Received():
		piece, err = r.readPiece(buffer)
	}
	if err != nil {
		return wire.Piece{}, err
	}
	piece.Data = piece.Data[:min(limit, len(piece.Data))]
	if b.spool.Len() > 0 {
		b.peeked = len(piece.Data)
	}
	b.taken += int64(len(piece.Data))
	if b.Received() && b.taken == b.Size() {
		piece.Last, piece.Trailers = true, b.trailers
	}
	return piece, nil
}

// PutBack returns the end of the last piece, if that came from the spool.
func (b *Body) PutBack(n int) bool {
	if n > b.peeked {
		return false
	}
	b.peeked, b.taken = b.peeked-n, b.taken-int64(n)
	return true
}

func (b *Body) dropPeeked() {
	if b.peeked == 0 {
		return
	}
	b.spool.Advance(b.peeked)
	b.peeked = 0
	if b.spool.Len() == 0 {
		b.Drop()
	}
}

func (r *Request) readPiece(buffer []byte) (wire.Piece, error) {
	b := &r.Body
	piece, err := b.Source.ReadBody(buffer)
	if errors.Is(err, wire.ErrMalformed) {
		return piece, r.RefuseFor(screen.Malformed)
	}
	if err != nil {
		return piece, err
	}
	b.size += int64(len(piece.Data))
	if piece.Last {
		b.Source, b.trailers = nil, piece.Trailers
	}
	if b.Check != nil {
		err = b.Check.CheckBody(r, b.size-b.Unchecked, piece.Trailers)
	}
	return piece, err
}

// BufferBody is the step that receives the whole body unless the route streams, so that the upstream never waits on the client.
func BufferBody(r *Request, _ Steps) error {
	if r.StreamBody {
		return nil
	}
	return r.ReceiveBody()
}

// ReceiveBody waits for the rest of the body, and spools it.
func (r *Request) ReceiveBody() error {
	if r.Body.Received() {
		return nil
	}
	if !r.Settings.Spool.Fits(r.BodySize) {
		return r.refuseUnspoolable()
	}
	r.Body.spool.Use(r.Settings.Spool, 0, r.Conn)
	err := r.AskForBody()
	for pieces := 1; err == nil && !r.Body.Received(); pieces++ {
		err = r.receivePiece(pieces%PiecesPerTurn == 0)
	}
	return err
}

func (r *Request) receivePiece(endsTurn bool) error {
	piece, err := r.readPiece(r.Conn.Scratch())
	if errors.Is(err, netedge.ErrAgain) {
		if _, err := r.Flush(); err != nil {
			return err
		}
		return r.Wait(netedge.Sending, netedge.Never)
	}
	if err != nil {
		return err
	}
	r.Body.spool.Append(piece.Data)
	if err := r.awaitSpool(); err != nil || !endsTurn {
		return err
	}
	return r.Conn.Yield()
}

// awaitSpool takes the space of stalled clients when it is short, and failing that refuses.
func (r *Request) awaitSpool() error {
	b, giveUpAt := &r.Body, r.Conn.Now().Add(spoolPatience)
	for trouble := b.spool.Room(); trouble != nil && !b.Received(); trouble = b.spool.Room() {
		if !r.Settings.Spool.Fits(b.size) {
			return r.refuseUnspoolable()
		}
		if r.Conn.Now() >= giveUpAt {
			refusal := screen.Refusal{Reason: screen.Overload, RetryAfter: spoolPatience}
			if !errors.Is(trouble, spool.ErrBudget) {
				refusal.Setting = "--spool-dir (" + trouble.Error() + ")"
			}
			return r.Refuse(refusal)
		}
		r.Conn.ReclaimSpool(netedge.Sending | netedge.Reading)
		if err := r.Conn.Wait(0, r.Conn.Now().Add(spoolRetry)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Request) refuseUnspoolable() error {
	return r.Refuse(screen.Refusal{Reason: screen.Size, Setting: "--spool-size, or --body stream"})
}
