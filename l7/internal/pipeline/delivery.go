package pipeline

import (
	"errors"
	"time"

	"seawall/counters"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

const (
	// PiecesPerTurn is how many pieces one request moves before the loop's other connections get a turn.
	PiecesPerTurn = 8
	// leaveGrace is how long a reply may be silent after its client has closed its sending half.
	leaveGrace = time.Second
)

// delivery is what is known of the way to the client. One that has closed its sending half has either
// left or is waiting for its reply, and only a write tells which: one that has left answers with a reset.
type delivery struct {
	// lent is the rest of a body that is sent from where it is stored, after the backlog.
	lent []byte
	// replyLength is negative if unknown. heldSince is when the backlog first outgrew its memory.
	replyLength         int64
	closedAt, heldSince counters.Instant
	// large is set for a reply over smallReply.
	large bool
	// probed is set once something has been written since the client closed.
	probed bool
}

// Send is for reply writers. It sends a piece between its framing, and keeps what the client does not take now.
func (r *Request) Send(start []byte, piece wire.Piece, end []byte) error {
	parts, size := [3][]byte{start, piece.Data, end}, len(start)+len(piece.Data)+len(end)
	if size == 0 {
		return nil
	}
	r.probed = r.probed || r.Conn.PeerClosed()
	if !r.behind() {
		n, err := SendParts(&r.Conn.Socket, &parts)
		if err != nil || n == size {
			return r.unlessShared(err)
		}
	}
	if piece.Lent && piece.Last && len(end) == 0 {
		r.lent, parts[1] = parts[1], nil
	}
	r.backlog.Use(r.Settings.Spool, r.Settings.ReplySpool, r.Conn)
	for _, part := range parts {
		r.backlog.Append(part)
	}
	return nil
}

// SendParts sends what the socket takes now, and leaves the rest in parts.
func SendParts(socket *netedge.Socket, parts *[3][]byte) (sent int, err error) {
	if len(parts[1])+len(parts[2]) == 0 {
		sent, err = socket.Send(parts[0])
	} else {
		sent, err = socket.SendParts(*parts)
	}
	n := sent
	for i, part := range parts {
		parts[i], n = part[min(n, len(part)):], max(n-len(part), 0)
	}
	return sent, err
}

func (r *Request) behind() bool { return r.backlog.Len() > 0 || len(r.lent) > 0 }

// Splice passes up to limit bytes of the reply's body on inside the kernel, if no filter needs them and
// the client is keeping up. It returns how many it took, and those of them that are still to be written.
func (r *Request) Splice(from *netedge.Socket, limit int64) (taken int, unsent []byte, err error) {
	if len(r.bodyFilters) > 0 || r.behind() || !r.Conn.CanSplice(from) {
		return 0, nil, nil
	}
	taken, unsent, err = r.Conn.Splice(from, limit)
	r.ReplySize += int64(taken - len(unsent))
	return taken, unsent, err
}

// Flush sends one piece of the backlog.
func (r *Request) Flush() (moved bool, err error) {
	if !r.behind() || !r.Conn.Writable() {
		return false, nil
	}
	r.probed = r.probed || r.Conn.PeerClosed()
	if r.backlog.Len() == 0 {
		n, err := r.Conn.Send(r.lent)
		r.lent = r.lent[n:]
		return n > 0, err
	}
	piece, err := r.backlog.Peek(r.Conn.Scratch())
	if err != nil {
		return false, err
	}
	n, err := r.Conn.Send(piece)
	r.backlog.Advance(n)
	return n > 0, r.unlessShared(err)
}

// FlushAll waits for the client to take the backlog.
func (r *Request) FlushAll() error {
	for pieces := 1; r.behind(); pieces++ {
		moved, err := r.Flush()
		switch {
		case err != nil:
		case !moved:
			_ = r.backlog.Room() // what the disk cannot take stays in memory
			err = r.Wait(0, netedge.Never)
		case pieces%PiecesPerTurn == 0:
			err = r.Conn.Yield()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unlessShared swallows a failure to send to a client that has left, if the fetch is to go on for others.
func (r *Request) unlessShared(err error) error {
	if err == nil || !r.Conn.Broken() || r.Conn.Now() >= r.SharedUntil {
		return err
	}
	r.backlog.Reset()
	return nil
}

// Wait is Conn.Wait, on the client as a reader too if it has a backlog. It fails if the client has left.
func (r *Request) Wait(awaited netedge.Awaited, deadline counters.Instant) error {
	c := r.Conn
	r.Body.dropPeeked()
	switch {
	case c.Now() < r.SharedUntil:
		return c.Wait(0, min(deadline, r.SharedUntil))
	case c.Broken():
		return ErrLeft
	case r.behind():
		awaited = awaited&^netedge.Queued | netedge.Reading
	case !r.MayHaveLeft() || awaited&netedge.Sending != 0:
	case r.Status == 0:
		if err := r.Reply.Probe(); err != nil {
			return err
		}
	default:
		// In the middle of a reply there is nothing to probe with, so silence is taken for leaving.
		if r.closedAt == 0 {
			r.closedAt = c.Now()
		}
		if c.Now().Sub(r.closedAt) >= leaveGrace {
			return ErrLeft
		}
		deadline = min(deadline, r.closedAt.Add(leaveGrace))
	}
	c.HoldSpool(r.Body.spool.OnDisk() || r.backlog.OnDisk())
	err := c.Wait(awaited, deadline)
	if err != nil && errors.Is(err, netedge.ErrSlowSender) {
		return r.RefuseFor(screen.SlowBody)
	}
	return err
}

// WaitUntil is Wait for a caller that looks at the clock itself: a deadline that has passed is no error.
func (r *Request) WaitUntil(awaited netedge.Awaited, deadline counters.Instant) error {
	if deadline <= r.Conn.Now() {
		deadline = 0 // which no pause puts off
	}
	if err := r.Wait(awaited, deadline); !errors.Is(err, netedge.ErrDeadline) {
		return err
	}
	return nil
}

// MayHaveLeft reports whether the client has closed its sending half, and has been sent nothing since.
func (r *Request) MayHaveLeft() bool { return r.Conn.PeerClosed() && !r.probed }
