package h2

import (
	"seawall/counters"
	"seawall/l7/internal/h2/framing"
)

func (s *session) handle(f framing.Frame) error {
	switch {
	case f.Kind == framing.Headers, f.Kind == framing.Continuation:
		return s.handleBlock(f)
	case f.Kind == framing.Data:
		return s.handleData(f)
	case f.Kind == framing.Reset:
		return s.handleReset(f.Stream)
	case f.Kind == framing.WindowUpdate && s.updatesDue > 0:
		s.updatesDue--
	default:
		if err := s.spend(); err != nil {
			return err
		}
	}
	switch {
	case f.Kind == framing.GoAway:
		s.goAway(framing.NoError)
	case f.Kind == framing.Ping && f.IsAck():
		if id := f.Word(4); id%2 == 1 && id <= s.lastReset && s.Find(id) == nil {
			s.Send(framing.Reset, id, uint32(framing.NoError)) // see Stream.End
		}
	case f.Kind == framing.WindowUpdate && f.Stream != 0:
		stream, err := s.find(f.Stream)
		if stream == nil || stream.flow.Widen(f.Increment()) {
			return err
		}
		return s.turnDown(f.Stream, framing.FlowControlError)
	}
	return s.Control(f)
}

// find returns an open stream, or nil for one that has ended. One that never began is an error.
func (s *session) find(id uint32) (*Stream, error) {
	if id%2 == 0 || id > max(s.lastID, s.lastReset) {
		return nil, framing.ProtocolError
	}
	if stream, _ := s.Find(id).(*Stream); stream != nil && !stream.flow.Aborted {
		return stream, nil
	}
	return nil, nil
}

func (s *session) handleBlock(f framing.Frame) error {
	if f.Stream%2 == 0 {
		return framing.ProtocolError
	}
	if f.Kind == framing.Headers {
		s.next = s.spares.take()
		s.next.head.Begin(s.maxHead)
	}
	whole, err := s.ReadBlock(f)
	if !whole {
		return err
	}
	next := s.next
	s.next = nil
	if f.Stream <= s.lastID {
		return s.handleTrailers(f.Stream, &next.head)
	}
	err = s.openStream(f.Stream, next)
	if next.session == nil {
		s.spares.keep(next)
	}
	return err
}

func (s *session) openStream(id uint32, stream *Stream) error {
	if s.goingAway {
		s.expectLateData(id)
		return s.spend() // the client sends it again elsewhere
	}
	s.lastID = id
	if !stream.fillRequest(s.Block.EndsStream) {
		s.blame("malformed", counters.Malformed)
		return s.turnDown(id, framing.ProtocolError)
	}
	// To the client a stream is closed once it is reset (RFC 9113 §5.1.2), though ours takes a moment to end.
	if len(s.Streams)-s.cancelled >= maxStreams || s.cancelled > maxStreams {
		return s.turnDown(id, framing.RefusedStream)
	}
	task := s.Task.OpenStream(stream, nil)
	if task == nil {
		return s.turnDown(id, framing.RefusedStream)
	}
	stream.session = s
	s.Open(&stream.flow, id, task, stream)
	stream.flow.Expected, stream.flow.InputEnded = stream.head.Length, s.Block.EndsStream
	s.allowance.earn()
	return nil
}

// turnDown resets a stream through the client's doing, which is not free.
func (s *session) turnDown(id uint32, code framing.Code) error {
	s.reset(id, code)
	if stream, _ := s.find(id); stream != nil {
		stream.cancel()
		if !s.Task.CountReset() {
			return framing.EnhanceYourCalm
		}
	}
	return s.spend()
}

func (s *session) handleTrailers(id uint32, trailers *framing.Section) error {
	stream, _ := s.find(id)
	switch {
	case stream == nil && id <= s.lastReset:
		return s.spend() // they may have crossed the reset
	case stream == nil && id == s.lastID:
		return framing.StreamClosed
	case stream == nil:
		return framing.ProtocolError // ids must rise (RFC 9113 §5.1.1)
	case !stream.flow.InputEnded && (!s.Block.EndsStream || !trailers.AreTrailers()):
		return s.turnDown(id, framing.ProtocolError)
	}
	if code := stream.flow.Accept(nil, 0, true); code != framing.NoError {
		return s.turnDown(id, code)
	}
	if trailers.Len() > 0 {
		stream.trailersIn = &trailers.Fields
	}
	return nil
}

func (s *session) handleData(f framing.Frame) error {
	data, err := s.ReadData(f)
	if err != nil {
		return err
	}
	stream, err := s.find(f.Stream)
	if err != nil {
		return err
	}
	if stream == nil {
		return s.handleLateData(f, len(data) > 0)
	}
	if code := stream.flow.Accept(data, len(f.Payload), f.EndsStream()); code != framing.NoError {
		return s.turnDown(f.Stream, code)
	}
	if len(data) > 0 || f.EndsStream() {
		return nil
	}
	return s.spend()
}

// handleLateData drops data for a stream that has ended. What was on the wire when it was reset is no fault.
func (s *session) handleLateData(f framing.Frame, hasContent bool) error {
	s.Grant(len(f.Payload))
	if f.Stream > s.lastReset {
		s.Send(framing.Reset, f.Stream, uint32(framing.StreamClosed))
		s.lastReset = f.Stream
		return s.spend()
	}
	s.lateData = max(s.lateData-len(f.Payload), -1)
	if hasContent && s.lateData >= 0 {
		return nil
	}
	return s.spend()
}

// reset ends a stream whose client may have sent a window's worth more before it hears of that.
func (s *session) reset(id uint32, code framing.Code) {
	s.Send(framing.Reset, id, uint32(code))
	s.expectLateData(id)
}

func (s *session) expectLateData(id uint32) {
	s.lateData, s.lastReset = min(max(s.lateData, 0)+streamWindow, maxLateData), max(s.lastReset, id)
}

func (s *session) handleReset(id uint32) error {
	stream, err := s.find(id)
	if err != nil {
		return err
	}
	if stream == nil {
		return s.spend()
	}
	s.expectLateData(id) // a client's reset may overtake the data that it has queued
	stream.cancel()
	if !s.Task.CountReset() {
		return framing.EnhanceYourCalm
	}
	return nil
}
