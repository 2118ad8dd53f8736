package h2

import "encoding/binary"

const (
	preface         = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	frameHeaderSize = 9
	// maxFrameSize is the protocol's default, which we neither raise nor exceed.
	maxFrameSize  = 16 << 10
	defaultWindow = 65535
	maxWindow     = 1<<31 - 1
)

type frameType uint8

const (
	dataFrame frameType = iota
	headersFrame
	priorityFrame
	resetFrame
	settingsFrame
	pushPromiseFrame
	pingFrame
	goAwayFrame
	windowUpdateFrame
	continuationFrame
)

const (
	endStream   = 0x1
	acknowledge = 0x1
	endHeaders  = 0x4
	padded      = 0x8
	prioritised = 0x20
)

const (
	settingEnablePush    = 2
	settingMaxStreams    = 3
	settingInitialWindow = 4
	settingMaxFrameSize  = 5
)

// errorCode as an error ends the whole connection.
type errorCode uint32

const (
	noError          errorCode = 0x0
	protocolError    errorCode = 0x1
	internalError    errorCode = 0x2
	flowControlError errorCode = 0x3
	streamClosed     errorCode = 0x5
	frameSizeError   errorCode = 0x6
	refusedStream    errorCode = 0x7
	compressionError errorCode = 0x9
	enhanceYourCalm  errorCode = 0xb
)

func (errorCode) Error() string { return "HTTP/2 connection error" }

type frame struct {
	kind    frameType
	flags   uint8
	stream  uint32
	payload []byte
}

// cutFrame takes the first frame off data; whole is false if more bytes are needed.
func cutFrame(data []byte) (f frame, rest []byte, whole bool, err error) {
	if len(data) < frameHeaderSize {
		return f, data, false, nil
	}
	size := int(binary.BigEndian.Uint32(data) >> 8)
	if size > maxFrameSize {
		return f, data, false, frameSizeError
	}
	if len(data) < frameHeaderSize+size {
		return f, data, false, nil
	}
	f = frame{frameType(data[3]), data[4], binary.BigEndian.Uint32(data[5:]) & maxWindow, data[frameHeaderSize:][:size]}
	return f, data[frameHeaderSize+size:], true, nil
}

// content returns the payload of a DATA or HEADERS frame without padding and priority.
func (f *frame) content() ([]byte, error) {
	const prioritySize = 5
	skip, padding := 0, 0
	if f.flags&padded != 0 {
		if len(f.payload) == 0 {
			return nil, frameSizeError
		}
		skip, padding = 1, int(f.payload[0])
	}
	if f.kind == headersFrame && f.flags&prioritised != 0 {
		skip += prioritySize
	}
	if skip+padding > len(f.payload) {
		return nil, protocolError
	}
	return f.payload[skip : len(f.payload)-padding], nil
}

func appendFrameHeader(dst []byte, kind frameType, flags uint8, stream uint32, size int) []byte {
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(size)<<8|uint32(kind)), flags)
	return binary.BigEndian.AppendUint32(dst, stream)
}

// appendWordFrame writes a frame whose payload is one number.
func appendWordFrame(dst []byte, kind frameType, stream, word uint32) []byte {
	return binary.BigEndian.AppendUint32(appendFrameHeader(dst, kind, 0, stream, 4), word)
}

func appendSetting(dst []byte, id uint16, value uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(dst, id), value)
}
