package l7

import (
	"errors"
	"net"
	"time"

	"seawall/counters"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/spool"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

const (
	// A request that cannot be sent twice takes only a connection that was used just now, as the
	// upstream may be closing an older one at this moment. Common servers allow two seconds or more.
	freshEnough  = time.Second
	anyPooledAge = time.Hour
)

var (
	errUpstreamClosed = errors.New("the upstream closed its connection")
	errBadReply       = errors.New("the upstream's reply is malformed")
)

// attempt is the state of one try at the upstream.
type attempt struct {
	upstream *netedge.Socket
	// unsent is what is left of the head and of an inline body.
	unsent     [2][]byte
	sentAny    bool
	sendFailed bool
	heardAny   bool
	interim    int
	replyDone  bool
	reusable   bool
	// patience is how long the upstream may be silent.
	patience time.Duration
}

// forward sends the request and takes the whole reply, which may leave part of it queued for the client.
func (x *exchange) forward() error {
	target := x.target()
	if target == nil {
		return x.refuse(screen.UpstreamError)
	}
	if !x.composed {
		x.composeRequest(target.host)
	}
	x.toClient.Use(&x.proxy.spool, x.snapshot.replySpool, x.conn)
	maxIdle := freshEnough
	if x.request.Replayable() {
		maxIdle = anyPooledAge
	}
	x.sentAt = x.conn.Now()
	for retried := false; ; retried = true {
		timeout := x.passage.Route.UpstreamTimeout
		socket, reused, err := x.conn.Connect(target.Upstream, maxIdle, netedge.After(x.conn.Now(), timeout))
		if err != nil {
			return x.failConnect(err)
		}
		x.attempt = attempt{upstream: socket, unsent: [2][]byte{x.upstreamHead, x.inlineBody}, patience: timeout}
		x.replyHead, x.passage.Forwarded = x.replyHead[:0], true
		if err = x.askForBody(); err == nil {
			err = x.pump()
		}
		if err == nil {
			x.leaveUpstream()
			return nil
		}
		socket.Reset()
		// A pooled connection may have been closed as we took it; a new one that closes is the server's fault.
		silent := errors.Is(err, errUpstreamClosed) && !x.heardAny
		if silent && !reused {
			socket.Blame(err)
		}
		if !silent || retried || !reused && target.Servers() == 1 || x.sentAny && !x.request.Replayable() {
			return x.failExchange(err)
		}
		maxIdle = 0
	}
}

// pump moves the request and the reply at once, since an upstream may answer before it has read all.
func (x *exchange) pump() error {
	lastMoved := x.conn.Now()
	for pieces := 1; ; pieces++ {
		sent, err := x.sendRequest()
		if err != nil {
			return err
		}
		flushed, err := x.flush()
		if err != nil {
			return err
		}
		received, full := false, x.toClient.Room()
		if full == nil {
			if received, err = x.receiveReply(); err != nil || x.replyDone {
				return err
			}
		}
		moved := sent || received || flushed
		if moved {
			lastMoved = x.conn.Now()
		}
		switch {
		case !moved:
			pieces = 0
			lastMoved, err = x.awaitEither(lastMoved, full)
		case pieces%piecesPerTurn == 0:
			err = x.conn.Yield()
		}
		if err != nil {
			return err
		}
	}
}

// awaitEither waits for the upstream or the client. Time that the client takes is not held against the
// upstream, nor the reverse.
func (x *exchange) awaitEither(lastMoved counters.Instant, full error) (counters.Instant, error) {
	awaited, deadline := netedge.Awaited(0), netedge.After(lastMoved, x.patience)
	if !x.requestBody.Done() && !x.sendFailed && x.requestFlushed() && x.upstream.Writable() {
		awaited, deadline = netedge.Sending, netedge.Never
		x.leaveSeat(false)
	}
	if full != nil {
		deadline = netedge.Never
		x.cache.lookup.Abandon() // others must not wait on this client
	}
	if errors.Is(full, spool.ErrShare) {
		x.conn.ReclaimSpool(netedge.Reading)
	} else if spool.Starved(full) {
		x.conn.ReclaimSpool(netedge.Sending | netedge.Reading)
	}
	err := x.wait(awaited, deadline)
	if deadline == netedge.Never {
		lastMoved = x.conn.Now()
	}
	return lastMoved, err
}

func (x *exchange) requestFlushed() bool {
	return len(x.unsent[0])+len(x.unsent[1]) == 0 && x.toUpstream.Len() == 0
}

// sendRequest moves one piece of the request. A failure to send is not yet the exchange's, as the
// upstream may have closed because it has answered.
func (x *exchange) sendRequest() (moved bool, err error) {
	if x.sendFailed || !x.upstream.Writable() {
		return false, nil
	}
	var n int
	var sendErr error
	switch head, body := x.unsent[0], x.unsent[1]; {
	case len(head)+len(body) > 0:
		n, sendErr = send(x.upstream, [3][]byte{head, body})
		x.unsent = [2][]byte{head[min(n, len(head)):], body[max(n-len(head), 0):]}
	case x.toUpstream.Len() > 0:
		piece, err := x.toUpstream.Peek(x.conn.Scratch())
		if err != nil {
			return false, err
		}
		n, sendErr = x.upstream.Send(piece)
		if x.toUpstream.Advance(n); x.toUpstream.Len() == 0 {
			x.toUpstream.Reset()
		}
	case x.requestBody.Done():
		return false, nil
	default:
		return x.streamPiece()
	}
	x.sentAny, x.sendFailed = x.sentAny || n > 0, sendErr != nil
	return true, nil
}

func (x *exchange) streamPiece() (moved bool, err error) {
	data, err := x.readPiece()
	if errors.Is(err, netedge.ErrAgain) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	parts := [3][]byte{1: data}
	if x.request.BodySize == wire.Chunked {
		x.worker.head = wire.AppendChunkStart(x.worker.head[:0], int64(len(data)))
		parts[0], parts[2] = x.worker.head, x.appendRequestChunkEnd(x.worker.text[:0], int64(len(data)))
	}
	x.sendFailed = sendOrQueue(x.upstream, &x.toUpstream, parts) != nil
	return true, nil
}

func (x *exchange) leaveUpstream() {
	switch {
	case x.status == statusSwitchingProtocols:
	case !x.requestBody.Done() || !x.requestFlushed() || x.sendFailed:
		x.upstream.Reset()
	case x.reusable && !authenticatesConnection(&x.request):
		x.upstream.Release()
	default:
		x.upstream.Close()
	}
	x.toUpstream.Reset()
}

func (x *exchange) failConnect(err error) error {
	switch {
	case errors.Is(err, net.ErrClosed):
		return err
	case errors.Is(err, netedge.ErrNoDescriptors):
		x.passage.Refusal = screen.Refusal{Reason: screen.Overload, Setting: "the open-file limit", RetryAfter: time.Second}
		return errRefused
	case errors.Is(err, netedge.ErrDeadline):
		return x.refuse(screen.UpstreamTimeout)
	}
	return x.refuse(screen.UpstreamError)
}

func (x *exchange) failExchange(err error) error {
	switch {
	case errors.Is(err, errUpstreamClosed), errors.Is(err, errBadReply):
		return x.refuse(screen.UpstreamError)
	case errors.Is(err, netedge.ErrDeadline):
		return x.refuse(screen.UpstreamTimeout)
	}
	return err
}
