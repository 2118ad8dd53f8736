package stream

import (
	"bytes"
	"errors"
	"io"
	"net"

	"seawall/netedge/internal/record"
	"seawall/netedge/internal/socket"
)

// recordLayer is TLS 1.3 with a client. Between two messages it holds no buffer.
type recordLayer struct {
	session record.Session
	socket  *socket.Socket
	buffers *Buffers
	// sealed has been received but not opened, and opened has not been read.
	sealed, opened []byte
	// readErr lasts. No record follows an alert.
	readErr   error
	sentAlert bool
}

func (r *recordLayer) holdsInput() bool {
	return len(r.opened) > 0 || r.readErr != nil || record.Size(r.sealed) > 0
}

func (r *recordLayer) readPlain(p []byte) (n int, err error) {
	n = copy(p, r.opened)
	if r.opened = r.opened[n:]; len(r.opened) == 0 {
		r.opened = nil
	}
	// Records may carry next to nothing, so the cipher text of one call is bounded too.
	enough := r.socket.Received + int64(len(p)) + sealSize
	input, shared := r.sealed, false
	for n < len(p) && err == nil && r.readErr == nil && (n == 0 || r.socket.Received < enough) {
		if size := record.Size(input); size > 0 {
			n, input = n+r.open(p[n:], input[:size]), input[size:]
		} else if !r.socket.Readable {
			err = r.socket.UnlessClosed(socket.ErrAgain)
		} else {
			input, err = r.receive(input, len(p)-n)
			shared = true
		}
	}
	switch {
	case len(input) == 0 || r.readErr != nil:
		r.sealed = nil
	case shared:
		r.sealed = append(r.sealed[:0], input...)
	default:
		r.sealed = input
	}
	switch {
	case n > 0:
		return n, nil
	case r.readErr != nil:
		return 0, r.readErr
	}
	return 0, err
}

// receive returns the start of a record and what the socket adds to it, in the loop's buffer.
func (r *recordLayer) receive(start []byte, wanted int) ([]byte, error) {
	buffer := r.buffers.forReceiving()
	held := copy(buffer, start)
	n, err := r.socket.Read(buffer[held:][:min(max(wanted, socket.AheadSize), sealSize)])
	if errors.Is(err, io.EOF) && held > 0 {
		err = io.ErrUnexpectedEOF
	}
	if err != nil && !errors.Is(err, socket.ErrAgain) {
		r.readErr, r.socket.PeerClosed = err, true
	}
	return buffer[:held+n], err
}

// open returns how much of the record's data it has put into p, and keeps the rest.
func (r *recordLayer) open(p, sealed []byte) int {
	data, inPlace, err := r.session.Open(p, sealed)
	if err == nil && r.session.OwesUpdate() && !r.sentAlert {
		err = r.answerUpdate()
	}
	if err != nil {
		r.readErr, r.socket.PeerClosed = err, true
		if alert, isOurs := errors.AsType[record.Alert](err); isOurs {
			r.sendAlert(alert)
		}
		return 0
	}
	if inPlace {
		return len(data)
	}
	n := copy(p, data)
	if n < len(data) {
		r.opened = bytes.Clone(data[n:])
	}
	return n
}

func (r *recordLayer) answerUpdate() (err error) {
	if r.socket.Unsent() > maxUnsent {
		r.socket.Broken = true
		return errUnreadRecords
	}
	b := r.buffers
	if b.sealed, err = r.session.AppendUpdate(b.sealed[:0]); err != nil {
		return err
	}
	return r.socket.SendAll(b.sealed)
}

// sendPlain falls short only when the socket is full, as callers put the rest aside.
func (r *recordLayer) sendPlain(parts [3][]byte) (n int, err error) {
	if r.sentAlert {
		return 0, net.ErrClosed
	}
	for b := r.buffers; err == nil && r.socket.Unsent() == 0 && len(parts[0])+len(parts[1])+len(parts[2]) > 0; {
		var taken int
		b.sealed, taken = r.session.AppendData(b.sealed[:0], &parts, sealSize)
		n, err = n+taken, r.socket.SendAll(b.sealed)
	}
	return n, err
}

func (r *recordLayer) closeWrite() { r.sendAlert(record.CloseNotify) }

func (r *recordLayer) sendAlert(alert record.Alert) {
	if !r.sentAlert {
		r.sentAlert, r.buffers.sealed = true, r.session.AppendAlert(r.buffers.sealed[:0], alert)
		_ = r.socket.SendAll(r.buffers.sealed) // a failure shows in the next read
	}
}
