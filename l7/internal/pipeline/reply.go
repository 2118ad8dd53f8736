package pipeline

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// ReplyWriter puts a reply into the client's protocol. WriteHead and Write never wait: what the client
// does not take at once goes to the request's backlog, by [Request.Send].
type ReplyWriter interface {
	// WriteHead sends a 1xx head, or the final one with the first piece of its body, which may be empty.
	WriteHead(head *Head, first wire.Piece) error
	Write(piece wire.Piece) error
	// Probe sends something ahead of the head, so that a client that has left answers with a reset.
	Probe() error
	// Tunnel relays between the client and the upstream after a 101, until both are done.
	Tunnel(upstream *netedge.Socket) error
	// Finish waits for the client to take the backlog of a whole reply, and says what becomes of the connection.
	Finish() netedge.Next
	// BreakOff is Finish for a reply that the request's Refusal has cut short. It must not look whole.
	BreakOff() netedge.Next
}

// Head is the head of a reply. Its lines of the kinds in wire.PerHop are not sent. Its BodySize is
// 0 if no body follows, whatever Content-Length says, and negative if the length is unknown.
type Head struct {
	wire.Response
	// Added are field lines that follow the parsed ones. Seawall's own replies and the cache's have only these.
	Added []byte
	// Close ends an HTTP/1 connection after the reply.
	Close bool
}

// Add appends a field.
func (h *Head) Add(name, value string) { h.Added = wire.AppendField(h.Added, name, value) }

// All yields the names and values of the fields that are to be sent.
func (h *Head) All(yield func(name, value []byte) bool) {
	for i := range h.Len() {
		if h.Kind(i)&wire.PerHop == 0 && !yield(h.Name(i), h.Value(i)) {
			return
		}
	}
	wire.Lines(h.Added).All(yield)
}

// Find returns the first value that is to be sent under a lower-case name, or nil.
func (h *Head) Find(name string) []byte {
	for sent, value := range h.All {
		if wire.EqualFold(sent, name) {
			return value
		}
	}
	return nil
}

// Drop takes out the fields that have one of the lower-case names. It may overwrite values that were found before.
func (h *Head) Drop(names ...string) {
	for i := range h.Len() {
		if wire.IsOneOf(h.Name(i), names...) {
			h.Remove(i)
		}
	}
	kept := h.Added[:0]
	for line := range bytes.Lines(h.Added) {
		if name, _, _ := bytes.Cut(line, []byte{':'}); !wire.IsOneOf(name, names...) {
			kept = append(kept, line...)
		}
	}
	h.Added = kept
}

// WriteHead passes on a head from the upstream or the cache, through the filters. Like Write, it
// returns ErrAnswered once it has written the last piece.
func (r *Request) WriteHead(head *Head, first wire.Piece) error {
	if head.Interim() {
		return r.writeInterim(head)
	}
	for i := len(r.headFilters) - 1; i >= 0; i-- {
		if err := r.headFilters[i].FilterHead(r, head); err != nil {
			return err
		}
	}
	r.Status, r.replyLength = head.Status, head.BodySize
	return r.write(head, first)
}

func (r *Request) writeInterim(head *Head) error {
	for _, f := range r.headFilters {
		if filter, ok := f.(InterimFilter); ok {
			filter.FilterInterim(r, head)
		}
	}
	// The upstream's 100 is dropped, as Seawall has sent its own.
	if r.Reply == nil || head.Status == fasthttp.StatusContinue {
		return nil
	}
	return r.Reply.WriteHead(head, wire.Piece{})
}

// Write passes on a piece of the body, through the filters.
func (r *Request) Write(piece wire.Piece) error { return r.write(nil, piece) }

func (r *Request) write(head *Head, piece wire.Piece) (err error) {
	for _, f := range r.bodyFilters {
		if piece, err = f.FilterBody(r, piece); err != nil {
			return err
		}
	}
	r.ReplySize += int64(len(piece.Data))
	r.noteSize()
	switch {
	case r.Reply == nil:
	case head != nil:
		err = r.Reply.WriteHead(head, piece)
	default:
		err = r.Reply.Write(piece)
	}
	if err == nil && piece.Last {
		return ErrAnswered
	}
	return err
}

// OwnHead begins a reply of Seawall's own, for Answer.
func (r *Request) OwnHead(status int) *Head { return r.Loop.OwnHead(status, r.Conn.Now()) }

// Answer sends a reply of Seawall's own, with its length, past the filters. It returns how the request has ended.
func (r *Request) Answer(head *Head, body []byte) error {
	if !head.Bodyless() {
		head.Added = wire.AppendLength(head.Added, int64(len(body)))
	}
	if head.Bodyless() || r.IsHead() {
		body = nil
	}
	head.BodySize = int64(len(body))
	r.OwnStatus, r.ReplySize = head.Status, head.BodySize
	if err := r.Reply.WriteHead(head, wire.Piece{Data: body, Last: true}); err != nil {
		return err
	}
	return ErrAnswered
}
