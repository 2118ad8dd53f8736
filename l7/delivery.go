package l7

import (
	"errors"
	"time"

	"seawall/counters"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/spool"
	"seawall/netedge"
)

const (
	// joinSize is the most data that is cheaper to copy behind a head than to send beside it.
	joinSize = 2 << 10
	// maxReplySpool and replySpoolShare cap what one reply may spool. At the cap its upstream is read
	// no faster than its client reads.
	maxReplySpool   = 64 << 20
	replySpoolShare = 16
	// leaveGrace is how long a reply may be silent after its client has closed its sending half.
	leaveGrace = time.Second
)

func replySpoolSize(budget int64) int64 {
	if budget == 0 {
		return maxReplySpool
	}
	return min(max(budget/replySpoolShare, 1), maxReplySpool)
}

// presence is what is known of a client that has closed its sending half. It has either left or is
// waiting for its reply, and only a write tells which: one that has left answers with a reset.
type presence struct {
	closedAt counters.Instant
	// tested is set once something has been written since closedAt.
	tested bool
	// sentAhead counts the bytes of the next head that went out as the test.
	sentAhead int
}

func send(socket *netedge.Socket, parts [3][]byte) (int, error) {
	if len(parts[1])+len(parts[2]) == 0 {
		return socket.Send(parts[0])
	}
	return socket.SendParts(parts)
}

// sendOrQueue sends what the socket takes now, in order behind the queue, and queues the rest.
func sendOrQueue(socket *netedge.Socket, queue *spool.Queue, parts [3][]byte) (err error) {
	n := 0
	if queue.Len() == 0 && len(parts[0])+len(parts[1])+len(parts[2]) > 0 {
		if n, err = send(socket, parts); err != nil {
			return err
		}
	}
	for _, part := range parts {
		if n < len(part) {
			queue.Append(part[n:])
		}
		n = max(n-len(part), 0)
	}
	return nil
}

// sendHead is sendToClient for bytes that begin with a status line.
func (x *exchange) sendHead(head, data, end []byte) error {
	if x.sentAhead > 0 {
		head, x.sentAhead = append(head[:0], head[x.sentAhead:]...), 0
	}
	return x.sendToClient(head, data, end)
}

// sendToClient takes start in the worker's head buffer.
func (x *exchange) sendToClient(start, data, end []byte) error {
	if len(data) <= joinSize {
		start, data, end = append(append(start, data...), end...), nil, nil
	}
	x.worker.head = start
	x.tested = x.tested || x.conn.PeerClosed() && len(start)+len(data) > 0
	return x.outliveClient(sendOrQueue(&x.conn.Socket, &x.toClient, [3][]byte{start, data, end}))
}

// flush sends one piece of what is queued for the client.
func (x *exchange) flush() (moved bool, err error) {
	if x.toClient.Len() == 0 || !x.conn.Writable() {
		return false, nil
	}
	piece, err := x.toClient.Peek(x.conn.Scratch())
	if err != nil {
		return false, err
	}
	n, err := x.conn.Send(piece)
	x.toClient.Advance(n)
	x.tested = x.tested || x.conn.PeerClosed()
	return n > 0, x.outliveClient(err)
}

func (x *exchange) flushAll() error {
	for pieces := 1; x.toClient.Len() > 0; pieces++ {
		moved, err := x.flush()
		switch {
		case err != nil:
		case !moved:
			_ = x.toClient.Room() // what the disk cannot take stays in memory
			err = x.wait(0, netedge.Never)
		case pieces%piecesPerTurn == 0:
			err = x.conn.Yield()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// finishReply waits for the client to take the rest of the reply. The upstream is free by then.
func (x *exchange) finishReply() netedge.Next {
	switch {
	case x.flushAll() != nil:
		return netedge.Abort
	case x.keepAlive:
		return netedge.KeepAlive
	case x.parsed && !x.request.Persistent && x.requestBody.Done():
		return netedge.Close
	}
	return netedge.Linger
}

// wait is Conn.Wait, on the client as a reader too if bytes are queued for it. It ends if the client has left.
func (x *exchange) wait(awaited netedge.Awaited, deadline counters.Instant) error {
	c := x.conn
	if until, ok := x.fetchesForOthers(); ok {
		return c.Wait(0, min(deadline, until))
	}
	if c.Broken() {
		return errLeft
	}
	if x.toClient.Len() > 0 {
		awaited = awaited&^netedge.Queued | netedge.Reading
	} else if c.PeerClosed() && !x.tested && awaited&netedge.Sending == 0 {
		leaveAt, err := x.testPresence()
		if err != nil {
			return err
		}
		deadline = min(deadline, leaveAt)
	}
	c.HoldSpool(x.toUpstream.OnDisk() || x.toClient.OnDisk())
	err := c.Wait(awaited, deadline)
	if err != nil && errors.Is(err, netedge.ErrSlowSender) {
		return x.refuse(screen.SlowBody)
	}
	return err
}

// testPresence sends the first byte of the coming status line, which is always the same. In the middle
// of a reply there is nothing to send, so it returns when to take the client's silence for leaving.
func (x *exchange) testPresence() (leaveAt counters.Instant, err error) {
	if x.status == 0 {
		err = x.sendToClient(append(x.worker.head[:0], versionPrefix[0]), nil, nil)
		x.sentAhead = 1
		return netedge.Never, err
	}
	if x.closedAt == 0 {
		x.closedAt = x.conn.Now()
	}
	if leaveAt = x.closedAt.Add(leaveGrace); leaveAt <= x.conn.Now() {
		return 0, errLeft
	}
	return leaveAt, nil
}
