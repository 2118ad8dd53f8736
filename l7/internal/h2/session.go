package h2

import (
	"bytes"
	"errors"
	"time"

	"golang.org/x/net/http2/hpack"

	"seawall/counters"
	"seawall/l7/internal/h2/framing"
	"seawall/netedge"
)

const (
	maxStreams       = 128
	streamWindow     = 512 << 10
	connectionWindow = 1 << 20
	stepsPerTurn     = 4
)

// session is one HTTP/2 connection.
type session struct {
	framing.Conn
	maxHead int
	spares  *Spares
	// next takes the header block that is being received.
	next *Stream
	// lastID is the highest stream that we have taken, and lastReset the highest that was reset or ignored.
	lastID, lastReset uint32
	// cancelled counts the streams that have been reset and have yet to end.
	cancelled int

	allowance allowance
	// updatesDue is how many window updates the data sent may yet bring. They are apart from the allowance,
	// as a client can return a window of megabytes in small steps and all at once.
	updatesDue int
	// lateData is how much may still be on its way to streams that we have ended or ignored.
	lateData int

	idleSince counters.Instant
	goingAway bool
}

// BeginsPreface reports whether a head that has ended is the start of a client's preface.
func BeginsPreface(head []byte) bool {
	return bytes.HasPrefix(head, []byte("PRI * HTTP/2.0\r\n\r\n"))
}

// Serve runs a connection whose buffered bytes begin with the client's preface.
func Serve(c *netedge.Conn, maxHead int, spares *Spares) netedge.Next {
	s := &session{maxHead: maxHead, spares: spares, idleSince: c.Now(), allowance: allowance{left: maxAllowance, at: c.Now()}}
	// The cap on a block leaves room to answer a head that is somewhat too large with 431, rather than end the connection.
	limits := framing.Limits{
		Streams: maxStreams, StreamWindow: streamWindow, ConnectionWindow: connectionWindow,
		Block: 2*maxHead + framing.MaxFrameSize, KeptInput: framing.KeptBuffer,
	}
	s.Start(c, limits, func(field hpack.HeaderField) { s.next.head.Add(field) })
	c.Multiplex()
	defer s.close()
	return s.end(s.run())
}

func (s *session) run() error {
	for steps := 1; ; steps++ {
		if s.Task.Draining() {
			s.goAway(framing.NoError)
		}
		received, err := s.Receive(s.Task, s.handle)
		if err != nil {
			return err
		}
		sent, err := s.Flush(s.Task)
		switch {
		case err != nil:
		case s.goingAway && len(s.Streams) == 0 && !s.Unsent():
			return nil
		case !received && !sent:
			steps, err = 0, s.wait()
		case steps%stepsPerTurn == 0:
			err = s.Task.Yield()
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) wait() error {
	rules := s.Task.Rules()
	awaited, deadline := netedge.Awaited(0), netedge.Never
	switch {
	case s.Unsent():
		awaited = netedge.Reading
	case len(s.Streams) == 0:
		awaited, deadline = netedge.Idle, netedge.After(s.idleSince, rules.IdleTimeout)
		s.Shrink()
	}
	if s.Block.Stream != 0 {
		deadline = min(deadline, netedge.After(s.Block.Began, rules.HeaderTimeout))
	}
	return s.Task.Wait(awaited, deadline)
}

func (s *session) goAway(code framing.Code) {
	if !s.goingAway || code != framing.NoError {
		s.goingAway = true
		s.Send(framing.GoAway, 0, s.lastID, uint32(code))
	}
}

func (s *session) end(err error) netedge.Next {
	code, isCode := errors.AsType[framing.Code](err)
	switch {
	case err == nil:
		return netedge.Linger
	case code == framing.EnhanceYourCalm:
		s.blame("frame_flood", counters.Malformed)
	case isCode:
		s.blame("malformed", counters.Malformed)
	case !errors.Is(err, netedge.ErrDeadline):
		return netedge.Abort
	case s.Block.Stream != 0:
		s.blame("slow_header", counters.Unfinished)
	}
	s.goAway(code)
	if _, err = s.Flush(s.Task); err != nil {
		return netedge.Abort
	}
	return netedge.Linger
}

func (s *session) blame(reason string, evidence counters.Evidence) {
	s.Task.Report(&netedge.Refusal{Client: s.Task.Peer(), Reason: reason})
	s.Task.Blame(evidence)
}

// close leaves the streams to end by themselves. They no longer touch the task, which is reused.
func (s *session) close() {
	s.Task = nil
	for _, flow := range s.Streams {
		flow.Owner.(*Stream).cancel()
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

// spend takes one frame from the allowance.
func (s *session) spend() error {
	a, now := &s.allowance, s.Task.Now()
	if gained := now.Sub(a.at) / allowanceInterval; gained > 0 {
		a.left, a.at = min(a.left+int(min(gained, maxAllowance)), maxAllowance), now
	}
	a.left--
	if a.left < 0 {
		return framing.EnhanceYourCalm
	}
	return nil
}
