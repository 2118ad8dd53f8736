// Package framing is what both ends of an HTTP/2 connection (RFC 9113) have in common: frames, header
// blocks, settings and flow control. A connection and its streams run on one loop, so nothing is locked.
package framing

import "encoding/binary"

const (
	// Preface is what a client sends first.
	Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	// MaxFrameSize is the protocol's default, which we neither raise nor exceed.
	MaxFrameSize = 16 << 10
	// MaxWindow is also the highest stream id.
	MaxWindow     = 1<<31 - 1
	defaultWindow = 65535
	headerSize    = 9
	prioritySize  = 5
)

// Kind is the type of a frame.
type Kind uint8

// The kinds of RFC 9113 §6.
const (
	Data Kind = iota
	Headers
	Priority
	Reset
	Settings
	PushPromise
	Ping
	GoAway
	WindowUpdate
	Continuation
)

const (
	endStream   = 0x1
	acknowledge = 0x1
	endHeaders  = 0x4
	padded      = 0x8
	prioritised = 0x20
)

// Code says why a stream or a connection ends. As an error it ends the whole connection.
type Code uint32

// The codes of RFC 9113 §7.
const (
	NoError          Code = 0x0
	ProtocolError    Code = 0x1
	InternalError    Code = 0x2
	FlowControlError Code = 0x3
	StreamClosed     Code = 0x5
	FrameSizeError   Code = 0x6
	RefusedStream    Code = 0x7
	Cancel           Code = 0x8
	CompressionError Code = 0x9
	EnhanceYourCalm  Code = 0xb
)

func (Code) Error() string { return "HTTP/2 connection error" }

// Frame points into the bytes that were read.
type Frame struct {
	Kind    Kind
	flags   uint8
	Stream  uint32
	Payload []byte
}

// cut takes the first frame off data; whole is false if more bytes are needed.
func cut(data []byte) (f Frame, rest []byte, whole bool, err error) {
	if len(data) < headerSize {
		return f, data, false, nil
	}
	size := int(binary.BigEndian.Uint32(data) >> 8)
	if size > MaxFrameSize {
		return f, data, false, FrameSizeError
	}
	if len(data) < headerSize+size {
		return f, data, false, nil
	}
	f = Frame{Kind(data[3]), data[4], binary.BigEndian.Uint32(data[5:]) & MaxWindow, data[headerSize:][:size]}
	return f, data[headerSize+size:], true, nil
}

// check finds the faults that a frame shows by itself.
func (f *Frame) check() error {
	size, ofConnection := len(f.Payload), f.Kind == Settings || f.Kind == Ping || f.Kind == GoAway
	switch {
	case f.Kind == PushPromise, f.Kind <= GoAway && ofConnection != (f.Stream == 0):
		return ProtocolError
	case (f.Kind == Reset || f.Kind == WindowUpdate) && size != 4, f.Kind == Ping && size != 8, f.Kind == GoAway && size < 8,
		f.Kind == Priority && size != prioritySize, f.Kind == Settings && (size%settingSize != 0 || f.IsAck() && size > 0):
		return FrameSizeError
	case f.Kind == Priority && f.Word(0)&MaxWindow == f.Stream, f.Kind == WindowUpdate && f.Increment() == 0:
		return ProtocolError
	}
	return nil
}

// Word returns the number at a place in the payload.
func (f *Frame) Word(at int) uint32 { return binary.BigEndian.Uint32(f.Payload[at:]) }

// Increment is for WINDOW_UPDATE.
func (f *Frame) Increment() int { return int(f.Word(0) & MaxWindow) }

// EndsStream is for DATA and HEADERS.
func (f *Frame) EndsStream() bool { return f.flags&endStream != 0 }

// IsAck is for SETTINGS and PING.
func (f *Frame) IsAck() bool { return f.flags&acknowledge != 0 }

// content returns the payload of a DATA or HEADERS frame without padding and priority.
func (f *Frame) content() ([]byte, error) {
	rest, padding := f.Payload, 0
	if f.flags&padded != 0 {
		if len(rest) == 0 {
			return nil, FrameSizeError
		}
		rest, padding = rest[1:], int(rest[0])
	}
	if f.Kind == Headers && f.flags&prioritised != 0 {
		if len(rest) < prioritySize {
			return nil, FrameSizeError
		}
		if binary.BigEndian.Uint32(rest)&MaxWindow == f.Stream {
			return nil, ProtocolError
		}
		rest = rest[prioritySize:]
	}
	if padding > len(rest) {
		return nil, ProtocolError
	}
	return rest[:len(rest)-padding], nil
}

func appendHeader(dst []byte, kind Kind, flags uint8, stream uint32, size int) []byte {
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(size)<<8|uint32(kind)), flags)
	return binary.BigEndian.AppendUint32(dst, stream)
}
