package h2

import (
	"encoding/binary"

	"seawall/counters"
)

// maxBlockFrames caps the frames of one header block, however small they are.
const maxBlockFrames = 128

// headerBlock is a HEADERS frame and its CONTINUATIONs.
type headerBlock struct {
	stream       uint32
	endsStream   bool
	size, frames int
	began        counters.Instant
}

// maxBlock leaves room to answer a head that is somewhat too large with 431, rather than end the connection.
func (s *session) maxBlock() int { return 2*s.maxHead + maxFrameSize }

func (s *session) handle(f *frame) error {
	if (s.open.stream != 0) != (f.kind == continuationFrame) || s.open.stream != 0 && f.stream != s.open.stream {
		return protocolError
	}
	switch f.kind {
	case headersFrame:
		return s.handleHeaders(f)
	case continuationFrame:
		return s.continueBlock(f, f.payload)
	case dataFrame:
		return s.handleData(f)
	case resetFrame:
		return s.handleReset(f)
	}
	if f.kind == windowUpdateFrame && s.updatesDue > 0 {
		s.updatesDue--
		return s.handleWindowUpdate(f)
	}
	if err := s.allowance.spend(s.conn.Now()); err != nil {
		return err
	}
	switch f.kind {
	case windowUpdateFrame:
		return s.handleWindowUpdate(f)
	case settingsFrame:
		return s.handleSettings(f)
	case pingFrame:
		return s.handlePing(f)
	case goAwayFrame:
		s.goAway(noError)
	case pushPromiseFrame:
		return protocolError
	}
	return nil
}

// find returns an open stream, or nil for one that has ended. One that never began is an error.
func (s *session) find(id uint32) (*Stream, error) {
	if id%2 == 0 || id > s.lastID && !s.goingAway {
		return nil, protocolError
	}
	if stream := s.streams[id]; stream != nil && !stream.cancelled {
		return stream, nil
	}
	return nil, nil
}

func (s *session) handleHeaders(f *frame) error {
	fragment, err := f.content()
	if err != nil {
		return err
	}
	if f.stream%2 == 0 {
		return protocolError
	}
	s.open = headerBlock{stream: f.stream, endsStream: f.flags&endStream != 0, began: s.conn.Now()}
	s.request.begin(s.maxHead, f.stream <= s.lastID)
	return s.continueBlock(f, fragment)
}

func (s *session) continueBlock(f *frame, fragment []byte) error {
	block := &s.open
	if block.size, block.frames = block.size+len(fragment), block.frames+1; block.size > s.maxBlock() || block.frames > maxBlockFrames {
		return enhanceYourCalm
	}
	if _, err := s.decoder.Write(fragment); err != nil {
		return compressionError
	}
	if f.flags&endHeaders == 0 {
		return nil
	}
	if s.decoder.Close() != nil {
		return compressionError
	}
	id := block.stream
	if block.stream = 0; id <= s.lastID {
		return s.handleTrailers(id, block.endsStream)
	}
	return s.openStream(id, block.endsStream)
}

func (s *session) openStream(id uint32, endsStream bool) error {
	if s.goingAway {
		s.expectLateData()
		return s.allowance.spend(s.conn.Now()) // the client sends it again elsewhere
	}
	s.lastID = id
	head, size, ok := s.request.finish(endsStream)
	if !ok {
		s.blame(malformedFrame, counters.Malformed)
		return s.turnDown(id, protocolError)
	}
	stream := &Stream{session: s, id: id, window: s.initialWindow, receiveWindow: streamWindow, expected: size, inputEnded: endsStream}
	// To the client a stream is closed once it is reset (RFC 9113 §5.1.2), though ours takes a moment to end.
	if len(s.streams)-s.cancelled < maxStreams && s.cancelled <= maxStreams {
		stream.conn = s.conn.OpenStream(stream, head)
	}
	if stream.conn == nil {
		return s.turnDown(id, refusedStream)
	}
	s.streams[id] = stream
	s.allowance.earn()
	return nil
}

// turnDown resets a stream through the client's doing, which is not free.
func (s *session) turnDown(id uint32, code errorCode) error {
	s.reset(id, code)
	if stream := s.streams[id]; stream != nil {
		if stream.cancel(); !s.conn.CountReset() {
			return enhanceYourCalm
		}
	}
	return s.allowance.spend(s.conn.Now())
}

func (s *session) handleTrailers(id uint32, endsStream bool) error {
	switch stream, _ := s.find(id); {
	case stream == nil:
		return s.allowance.spend(s.conn.Now())
	case stream.inputEnded:
		return s.turnDown(id, streamClosed)
	case !endsStream || s.request.malformed || s.request.oversize || !stream.accept(nil, true, s.request.lines):
		return s.turnDown(id, protocolError)
	}
	return nil
}

func (s *session) handleData(f *frame) error {
	data, err := f.content()
	if err != nil {
		return err
	}
	stream, err := s.find(f.stream)
	if err != nil {
		return err
	}
	if s.receiveWindow -= len(f.payload); s.receiveWindow < 0 {
		return flowControlError
	}
	ends, code := f.flags&endStream != 0, noError
	switch {
	case stream == nil:
	case stream.inputEnded:
		code = streamClosed
	case len(f.payload) > stream.receiveWindow:
		code = flowControlError
	case !stream.accept(data, ends, nil):
		code = protocolError
	default:
		stream.receiveWindow -= len(f.payload)
		if stream.unread += len(f.payload); len(data) > 0 || ends {
			return nil
		}
		return s.allowance.spend(s.conn.Now())
	}
	if s.grant(len(f.payload)); code != noError {
		return s.turnDown(f.stream, code)
	}
	// What was on the wire when we ended the stream is no fault.
	if s.lateData = max(s.lateData-len(f.payload), -1); len(data) > 0 && s.lateData >= 0 {
		return nil
	}
	return s.allowance.spend(s.conn.Now())
}

// reset ends a stream whose client may have sent a window's worth more before it hears of that.
func (s *session) reset(id uint32, code errorCode) {
	s.output = appendWordFrame(s.output, resetFrame, id, uint32(code))
	s.expectLateData()
}

func (s *session) expectLateData() {
	s.lateData = min(max(s.lateData, 0)+streamWindow, maxLateData)
}

// grant gives consumed bytes back to the connection's window, a quarter of it at a time unless it is low.
func (s *session) grant(n int) {
	if s.consumed += n; s.consumed >= min(connectionWindow/4, max(s.receiveWindow, 1)) {
		s.output = appendWordFrame(s.output, windowUpdateFrame, 0, uint32(s.consumed))
		s.receiveWindow, s.consumed = s.receiveWindow+s.consumed, 0
		s.conn.Signal()
	}
}

func (s *session) handleReset(f *frame) error {
	if len(f.payload) != 4 {
		return frameSizeError
	}
	stream, err := s.find(f.stream)
	switch {
	case err != nil:
		return err
	case stream == nil:
		return s.allowance.spend(s.conn.Now())
	}
	s.expectLateData() // a client's reset may overtake the data that it has queued
	if stream.cancel(); !s.conn.CountReset() {
		return enhanceYourCalm
	}
	return nil
}

func (s *session) handleWindowUpdate(f *frame) error {
	if len(f.payload) != 4 {
		return frameSizeError
	}
	increment := int(binary.BigEndian.Uint32(f.payload) & maxWindow)
	if increment == 0 {
		return protocolError
	}
	if f.stream == 0 {
		if s.sendWindow += increment; s.sendWindow > maxWindow {
			return flowControlError
		}
		return nil
	}
	stream, err := s.find(f.stream)
	if stream == nil {
		return err
	}
	if stream.window += increment; stream.window > maxWindow {
		return s.turnDown(f.stream, flowControlError)
	}
	return nil
}

func (s *session) handleSettings(f *frame) error {
	const settingSize, maxSettings, largestFrame = 6, 32, 1<<24 - 1
	switch {
	case f.stream != 0:
		return protocolError
	case len(f.payload)%settingSize != 0 || f.flags&acknowledge != 0 && len(f.payload) > 0:
		return frameSizeError
	case len(f.payload) > maxSettings*settingSize:
		return enhanceYourCalm
	case f.flags&acknowledge != 0:
		return nil
	}
	window := s.initialWindow
	for setting := f.payload; len(setting) > 0; setting = setting[settingSize:] {
		switch id, value := binary.BigEndian.Uint16(setting), binary.BigEndian.Uint32(setting[2:]); {
		case id == settingEnablePush && value > 1, id == settingMaxFrameSize && (value < maxFrameSize || value > largestFrame):
			return protocolError
		case id == settingInitialWindow && value > maxWindow:
			return flowControlError
		case id == settingInitialWindow:
			window = int(value)
		}
	}
	for _, stream := range s.streams {
		if stream.window += window - s.initialWindow; stream.window > maxWindow {
			return flowControlError
		}
	}
	s.initialWindow = window
	s.output = appendFrameHeader(s.output, settingsFrame, acknowledge, 0, 0)
	return nil
}

func (s *session) handlePing(f *frame) error {
	switch {
	case f.stream != 0:
		return protocolError
	case len(f.payload) != 8:
		return frameSizeError
	case f.flags&acknowledge == 0:
		s.output = append(appendFrameHeader(s.output, pingFrame, acknowledge, 0, len(f.payload)), f.payload...)
	}
	return nil
}
