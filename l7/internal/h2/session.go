package h2

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"golang.org/x/net/http2/hpack"

	"seawall/counters"
	"seawall/netedge"
)

const (
	maxStreams       = 128
	streamWindow     = 512 << 10
	connectionWindow = 1 << 20
	// batchSize is how much output a session gathers before its streams must wait. With twice that
	// unsent, it stops reading too.
	batchSize      = 64 << 10
	keptOutput     = 4 << 10
	decoderTable   = 4096
	stepsPerTurn   = 4
	abusiveFrames  = "frame_flood"
	malformedFrame = "malformed"
)

// session is one HTTP/2 connection.
type session struct {
	conn    *netedge.Conn
	maxHead int
	decoder *hpack.Decoder
	request requestBuilder
	streams map[uint32]*Stream
	// cancelled counts the streams that have been reset and have yet to end.
	cancelled int
	// blocked are the streams that wait for room to send; dataFrames orders their turns.
	blocked    []*Stream
	dataFrames uint64

	// partial is the start of a frame; output is what the socket has not taken.
	partial, output []byte
	// flushes counts the changes to the start of output, after which places in it are void.
	flushes int
	// block is room to encode a head in.
	block     []byte
	tableShut bool

	greeted bool
	lastID  uint32
	// open is the header block that is being received; its stream is 0 if none is.
	open headerBlock

	sendWindow, initialWindow int
	// receiveWindow is what the client may still send; consumed has been read and not yet granted again.
	receiveWindow, consumed int

	allowance allowance
	// updatesDue is how many window updates the data sent may yet bring. They are apart from the allowance,
	// as a client can return a window of megabytes in small steps and all at once.
	updatesDue int
	// lateData is how much may still be on its way to streams that we have ended or ignored.
	lateData int

	idleSince counters.Instant
	goingAway bool
	closed    bool
}

// Serve runs a connection whose buffered bytes begin with the client's preface.
func Serve(c *netedge.Conn, maxHead int) netedge.Next {
	s := &session{
		conn: c, maxHead: maxHead, streams: map[uint32]*Stream{}, sendWindow: defaultWindow, initialWindow: defaultWindow,
		receiveWindow: connectionWindow, idleSince: c.Now(), allowance: allowance{left: maxAllowance, at: c.Now()},
	}
	s.decoder = hpack.NewDecoder(decoderTable, s.request.add)
	s.decoder.SetMaxStringLength(s.maxBlock())
	settings := appendSetting(appendSetting(nil, settingMaxStreams, maxStreams), settingInitialWindow, streamWindow)
	s.output = append(appendFrameHeader(nil, settingsFrame, 0, 0, len(settings)), settings...)
	s.output = appendWordFrame(s.output, windowUpdateFrame, 0, connectionWindow-defaultWindow)
	defer s.close()
	return s.end(s.run())
}

func (s *session) run() error {
	for steps := 1; ; steps++ {
		if s.conn.Draining() {
			s.goAway(noError)
		}
		received, err := s.receive()
		if err != nil {
			return err
		}
		sent, err := s.flush()
		switch {
		case err != nil:
		case s.goingAway && len(s.streams) == 0 && len(s.output) == 0:
			return nil
		case !received && !sent:
			steps, err = 0, s.wait()
		case steps%stepsPerTurn == 0:
			err = s.conn.Yield()
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) wait() error {
	rules := s.conn.Rules()
	awaited, deadline := netedge.Awaited(0), netedge.Never
	if len(s.streams) == 0 {
		awaited, deadline = netedge.Idle, netedge.After(s.idleSince, rules.IdleTimeout)
		if cap(s.output) > keptOutput && len(s.output) == 0 {
			s.output = nil
		}
	}
	if len(s.output) > 0 {
		awaited, deadline = netedge.Reading, netedge.Never
	}
	if s.open.stream != 0 {
		deadline = min(deadline, netedge.After(s.open.began, rules.HeaderTimeout))
	}
	return s.conn.Wait(awaited, deadline)
}

func (s *session) receive() (moved bool, err error) {
	if len(s.output) > 2*batchSize {
		return false, nil
	}
	buffer := s.conn.Scratch()
	held := copy(buffer, s.partial)
	n, err := s.conn.Read(buffer[held:])
	if errors.Is(err, netedge.ErrAgain) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	rest, err := s.handleFrames(buffer[:held+n])
	if s.partial = append(s.partial[:0], rest...); len(rest) == 0 {
		s.partial = nil
	}
	s.unblock()
	return true, err
}

func (s *session) handleFrames(data []byte) (rest []byte, err error) {
	if !s.greeted {
		if n := min(len(data), len(preface)); string(data[:n]) != preface[:n] {
			return nil, protocolError
		} else if n < len(preface) {
			return data, nil
		}
		data, s.greeted = data[len(preface):], true
	}
	for {
		f, rest, whole, err := cutFrame(data)
		if !whole {
			return rest, err
		}
		if data, err = rest, s.handle(&f); err != nil {
			return nil, err
		}
	}
}

func (s *session) flush() (moved bool, err error) {
	if len(s.output) == 0 {
		return false, nil
	}
	n, err := s.conn.Send(s.output)
	if n > 0 {
		s.output = append(s.output[:0], s.output[n:]...)
		s.flushes++
		s.unblock()
	}
	return n > 0, err
}

// unblock lets the waiting streams try again, first the one that has not sent for longest, so that a
// large reply cannot keep the connection to itself.
func (s *session) unblock() {
	if len(s.blocked) == 0 || len(s.output) >= batchSize || s.sendWindow <= 0 {
		return
	}
	slices.SortFunc(s.blocked, func(a, b *Stream) int { return cmp.Or(cmp.Compare(a.lastTurn, b.lastTurn), cmp.Compare(a.id, b.id)) })
	s.blocked = slices.DeleteFunc(s.blocked, func(stream *Stream) bool {
		if stream.blocked = stream.window <= 0; !stream.blocked {
			stream.conn.Signal()
		}
		return !stream.blocked
	})
}

func (s *session) goAway(code errorCode) {
	if !s.goingAway || code != noError {
		s.goingAway = true
		s.output = binary.BigEndian.AppendUint32(appendFrameHeader(s.output, goAwayFrame, 0, 0, 8), s.lastID)
		s.output = binary.BigEndian.AppendUint32(s.output, uint32(code))
	}
}

func (s *session) end(err error) netedge.Next {
	var code errorCode
	switch {
	case err == nil:
		return netedge.Linger
	case errors.As(err, &code):
		reason := malformedFrame
		if code == enhanceYourCalm {
			reason = abusiveFrames
		}
		s.blame(reason, counters.Malformed)
	case !errors.Is(err, netedge.ErrDeadline):
		return netedge.Abort
	case s.open.stream != 0:
		s.blame("slow_header", counters.Unfinished)
	}
	s.goAway(code)
	if _, err = s.flush(); err != nil {
		return netedge.Abort
	}
	return netedge.Linger
}

func (s *session) blame(reason string, evidence counters.Evidence) {
	s.conn.Report(&netedge.Refusal{Client: s.conn.Peer(), Reason: reason})
	s.conn.Blame(evidence)
}

// close leaves the streams to end by themselves. They no longer touch the connection, which is reused.
func (s *session) close() {
	s.closed = true
	for _, stream := range s.streams {
		stream.cancel()
	}
}

const (
	maxAllowance      = 1000
	allowancePerSec   = 20
	allowancePerWork  = 8
	allowanceInterval = time.Second / allowancePerSec

	// Each smallestUpdate of data may be returned to the stream's window and to the connection's.
	smallestUpdate = 1 << 10
	maxUpdatesDue  = 1 << 20
	maxLateData    = maxStreams * streamWindow
)

// allowance is how many frames a client may send that do no work: pings, settings, priorities, window
// updates, empty or stray data. It grows with time, and with each request and each frame of data.
type allowance struct {
	left int
	at   counters.Instant
}

func (a *allowance) earn() { a.left = min(a.left+allowancePerWork, maxAllowance) }

func (a *allowance) spend(now counters.Instant) error {
	if gained := now.Sub(a.at) / allowanceInterval; gained > 0 {
		a.left, a.at = min(a.left+int(min(gained, maxAllowance)), maxAllowance), now
	}
	if a.left--; a.left < 0 {
		return enhanceYourCalm
	}
	return nil
}
