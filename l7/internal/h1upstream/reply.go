package h1upstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

const (
	maxHead = 128 << 10
	// maxHeads caps the 1xx replies to one request; more make the reply malformed.
	maxHeads = 256
	// spliceSize is the least of a body that is cheaper to splice than to copy.
	spliceSize = 32 << 10
)

var (
	errChunks       = badReply(errors.New("bad chunks"))
	errManyHeads    = badReply(errors.New("too many 1xx heads"))
	errOtherUpgrade = badReply(errors.New("a 101 to a protocol that was not offered"))
	errEarlyUpgrade = badReply(errors.New("a 101 before the end of the request"))
)

func badReply(fault error) error { return fmt.Errorf("%w: %w", pipeline.ErrBadReply, fault) }

// closed says how far the reply had come when reading it failed.
func (t *Transport) closed(err error) error {
	when := "without a reply"
	if t.inBody {
		when = "before the end of the reply"
	} else if len(t.partial) > 0 {
		when = "inside the reply's head"
	}
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w %s", pipeline.ErrUpstreamClosed, when)
	}
	return fmt.Errorf("%w %s: %w", pipeline.ErrUpstreamClosed, when, err)
}

// Receive splices a large body if it can. After a 101 it runs the tunnel, and so waits.
func (t *Transport) Receive() (moved bool, err error) {
	if t.inBody && t.body.Left() >= spliceSize {
		taken, unsent, err := t.r.Splice(t.socket, t.body.Left())
		if taken > 0 {
			t.body.Skip(taken)
			return true, t.r.Write(wire.Piece{Data: unsent, Last: t.body.Done()})
		}
		if err != nil {
			return false, err
		}
	}
	buffer := t.r.Conn.Scratch()
	n, err := t.socket.Read(buffer)
	switch {
	case errors.Is(err, netedge.ErrAgain):
		return false, nil
	case errors.Is(err, io.EOF) && t.inBody && !t.socket.Broken() && t.body.EndOfInput():
		t.reusable = false
	case err != nil:
		return false, t.closed(err)
	}
	t.heardAny = true
	if !t.inBody {
		return true, t.readHeads(buffer[:n])
	}
	piece, err := t.decode(buffer[:n])
	if err != nil {
		return false, err
	}
	return true, t.r.Write(piece)
}

func (t *Transport) decode(input []byte) (wire.Piece, error) {
	piece, stray, err := t.body.Decode(input)
	if err != nil {
		return piece, errChunks
	}
	t.reusable = t.reusable && len(stray) == 0
	return piece, nil
}

// readHeads passes on the interim heads in input, and the final one with the start of its body.
func (t *Transport) readHeads(input []byte) error {
	if seen := len(t.partial); seen > 0 {
		t.partial = append(t.partial, input...)
		input = t.partial
		if bytes.IndexByte(input[seen:], '\n') < 0 && len(input) < maxHead {
			return nil
		}
	}
	for len(input) > 0 {
		head := t.r.Loop.NewHead(0)
		size, err := t.parseHead(head, input)
		if err != nil {
			return badReply(err)
		}
		if size == 0 {
			break
		}
		t.heads++
		if t.heads > maxHeads {
			return errManyHeads
		}
		input = input[size:]
		t.settleLength(head)
		if !head.Interim() {
			return t.passFinalHead(head, input)
		}
		if err := t.r.WriteHead(head, wire.Piece{}); err != nil {
			return err
		}
	}
	t.partial = append(t.partial[:0], input...)
	return nil
}

// parseHead returns 0 for a head that has yet to end.
func (t *Transport) parseHead(head *pipeline.Head, input []byte) (size int, err error) {
	parser := &t.r.Loop.Parser
	size, err = parser.Response(&head.Response, input)
	if err == nil {
		return size, nil
	}
	size, err = parser.RepairResponse(&head.Response, input, t.r.IsHead())
	if size == 0 && err == nil && len(input) >= maxHead {
		return 0, wire.ErrTooLarge
	}
	return size, err
}

// settleLength takes out a Content-Length that the status forbids (RFC 9110 §8.6), and restates one that is padded.
func (t *Transport) settleLength(head *pipeline.Head) {
	if head.Status < fasthttp.StatusOK || head.Status == fasthttp.StatusNoContent {
		head.RemoveAll(wire.ContentLength)
	} else if hasLeadingZero(&head.Fields) {
		head.RemoveAll(wire.ContentLength)
		head.Added = wire.AppendLength(head.Added, head.BodySize)
	}
	if head.Bodyless() || t.r.IsHead() {
		head.BodySize = 0
	}
}

func (t *Transport) passFinalHead(head *pipeline.Head, rest []byte) error {
	t.socket.MarkUp()
	if head.Status == fasthttp.StatusSwitchingProtocols {
		return t.upgrade(head, rest)
	}
	t.body.Lenient = true
	t.body.Reset(head.BodySize)
	t.inBody, t.reusable = true, head.Persistent
	// An upstream that has refused an upload has no use for the rest of it.
	if head.Status >= fasthttp.StatusBadRequest && !t.r.Body.Received() {
		t.stoppedSending = true
	}
	first, err := t.decode(rest)
	if err != nil {
		return err
	}
	return t.r.WriteHead(head, first)
}

// upgrade accepts only the change of protocol that the client asked for.
func (t *Transport) upgrade(head *pipeline.Head, rest []byte) error {
	switch {
	case !t.r.AgreesTo(&head.Response):
		return errOtherUpgrade
	case !t.ended || len(t.unsent) > 0:
		return errEarlyUpgrade
	case !head.Has(wire.Upgrade):
		head.Added = t.r.AppendUpgrade(head.Added)
	}
	if err := t.r.WriteHead(head, wire.Piece{Data: rest}); err != nil {
		return err
	}
	socket := t.socket
	t.socket = nil
	return t.r.Reply.Tunnel(socket)
}
