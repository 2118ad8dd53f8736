package l7

import (
	"errors"
	"time"

	"seawall/l7/internal/screen"
	"seawall/l7/internal/spool"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

const (
	// piecesPerTurn is how many pieces one exchange moves before the loop's other connections get a turn.
	piecesPerTurn = 8
	// spoolRetry is the pause between tries for spool space, and spoolPatience how long an upload tries.
	spoolRetry    = 20 * time.Millisecond
	spoolPatience = 2 * time.Second
)

// askForBody starts the client's credit as a sender, and lets one that is waiting for leave go ahead.
func (x *exchange) askForBody() error {
	if x.bodyAsked || x.requestBody.Done() {
		return nil
	}
	x.bodyAsked = true
	x.conn.ExpectBody()
	if !x.request.ExpectsContinue {
		return nil
	}
	return x.sendHead(append(x.worker.head[:0], "HTTP/1.1 100 Continue\r\n\r\n"...), nil, nil)
}

// readPiece returns the next data of the request's body, which lasts until the next wait.
// It fails with netedge.ErrAgain if none has come.
func (x *exchange) readPiece() ([]byte, error) {
	buffer := x.conn.Scratch()
	if left := x.request.BodySize - x.requestBody.Size(); left > 0 && left < int64(len(buffer)) {
		buffer = buffer[:left+1] // one more, so that a short read shows that the socket is empty
	}
	n, err := x.conn.Read(buffer)
	if err != nil {
		return nil, err
	}
	data, rest, err := x.requestBody.Decode(buffer[:n])
	if err != nil {
		return nil, x.refuse(screen.Malformed)
	}
	x.conn.Unread(rest)
	if x.request.BodySize == wire.Chunked &&
		x.snapshot.screen.CheckSize(&x.passage, x.requestBody.Size(), x.conn.Now()) != screen.Pass {
		return nil, errRefused
	}
	return data, nil
}

// receiveBody takes the whole body, so that the upstream never waits on the client.
func (x *exchange) receiveBody() error {
	if x.requestBody.Done() {
		return nil
	}
	if !x.proxy.spool.Fits(x.request.BodySize) {
		return x.refuseUnspoolable()
	}
	x.toUpstream.Use(&x.proxy.spool, 0, x.conn)
	err := x.askForBody()
	for pieces := 1; err == nil && !x.requestBody.Done(); pieces++ {
		var data []byte
		if data, err = x.readPiece(); err == nil {
			err = x.keepPiece(data)
		}
		switch {
		case errors.Is(err, netedge.ErrAgain):
			if _, err = x.flush(); err == nil {
				err = x.wait(netedge.Sending, netedge.Never)
			}
		case err == nil && pieces%piecesPerTurn == 0:
			err = x.conn.Yield()
		}
	}
	return err
}

// keepPiece spools data. When space is short it takes that of stalled clients, and failing that refuses.
func (x *exchange) keepPiece(data []byte) error {
	x.toUpstream.Append(data)
	giveUpAt := x.conn.Now().Add(spoolPatience)
	for trouble := x.toUpstream.Room(); trouble != nil && !x.requestBody.Done(); trouble = x.toUpstream.Room() {
		if !x.proxy.spool.Fits(x.requestBody.Size()) {
			return x.refuseUnspoolable()
		}
		if x.conn.Now() >= giveUpAt {
			x.passage.Refusal = screen.Refusal{Reason: screen.Overload, RetryAfter: spoolPatience}
			if !errors.Is(trouble, spool.ErrBudget) {
				x.passage.Refusal.Setting = "--spool-dir (" + trouble.Error() + ")"
			}
			return errRefused
		}
		x.conn.ReclaimSpool(netedge.Sending | netedge.Reading)
		if err := x.conn.Wait(0, x.conn.Now().Add(spoolRetry)); err != nil {
			return err
		}
	}
	return nil
}

func (x *exchange) refuseUnspoolable() error {
	x.passage.Refusal = screen.Refusal{Reason: screen.Size, Setting: "--spool-size, or --body stream"}
	return errRefused
}
