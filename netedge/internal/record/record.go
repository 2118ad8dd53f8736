// Package record seals and opens a server's TLS 1.3 records once crypto/tls has made the handshake (RFC 8446 §5).
//
// A tls.Conn keeps its largest buffers for as long as it lives, and copies each byte twice. A [Session] holds two
// sets of keys and nothing else, and works in its caller's memory.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	headerSize = 5
	tagSize    = 16
	maxText    = 16 << 10
	// MaxSize is that of a whole record.
	MaxSize = headerSize + maxText + 256
	// firstText fits a record into one packet, so that a browser can read it at once. Each further record may be larger by as much.
	firstText = 1186
	// maxEmpty caps the records in a row that carry no data, while none is sent either.
	maxEmpty = 16
)

// The types of content.
const (
	alertType     = 21
	handshakeType = 22
	dataType      = 23
)

// Alert is a fault of the peer's, as the protocol numbers it.
type Alert uint8

// The alerts that a Session sends or acts on.
const (
	CloseNotify       Alert = 0
	unexpectedMessage Alert = 10
	badRecordMAC      Alert = 20
	recordOverflow    Alert = 22
	illegalParameter  Alert = 47
	decodeError       Alert = 50
	userCanceled      Alert = 90
)

func (a Alert) Error() string { return fmt.Sprintf("a TLS record is bad (alert %d)", uint8(a)) }

var errPeerGaveUp = errors.New("the peer sent a TLS alert")

// keyUpdate is the message without its last byte, which asks for one in return. A client may send no other.
const keyUpdate = "\x18\x00\x00\x01"

// Session is one connection's. After an error it must open nothing more.
type Session struct {
	in, out keys
	// updateBytes counts those of a key update that have come, as it may be split over records.
	updateBytes, empty uint8
	owesUpdate         bool
}

// Start takes over from a handshake that has already sent so many records with the server's secret.
func (s *Session) Start(suiteID uint16, clientSecret, serverSecret []byte, sent uint64) error {
	suite := suites[suiteID]
	if suite == nil || len(clientSecret) != suite.hash().Size() || len(serverSecret) != len(clientSecret) {
		return fmt.Errorf("no keys for the cipher suite %#x", suiteID)
	}
	err := errors.Join(s.in.use(suite, clientSecret), s.out.use(suite, serverSecret))
	s.out.sequence = sent
	return err
}

// Size returns how many bytes the record at the start of data has, or 0 if some are still to come.
// One that claims to be larger than MaxSize ends with its header.
func Size(data []byte) int {
	if len(data) < headerSize {
		return 0
	}
	switch size := headerSize + int(binary.BigEndian.Uint16(data[3:])); {
	case size > MaxSize:
		return headerSize
	case size <= len(data):
		return size
	}
	return 0
}

// Open returns the data of one record, if it has any: in room if that is large enough, or else in the record's own
// place. The error is io.EOF once the peer has closed, and an [Alert] if the peer is to be told.
func (s *Session) Open(room, record []byte) (data []byte, inRoom bool, err error) {
	header, sealed := record[:headerSize], record[headerSize:]
	switch {
	case header[0] != dataType:
		return nil, false, unexpectedMessage
	case int(binary.BigEndian.Uint16(header[3:])) != len(sealed) || len(sealed) > maxText+1+tagSize:
		return nil, false, recordOverflow
	}
	inRoom = len(room) >= len(sealed)-tagSize
	if !inRoom {
		room = sealed
	}
	text, err := s.in.aead.Open(room[:0], s.in.nextNonce(), sealed, header)
	if err != nil {
		return nil, false, badRecordMAC
	}
	end := len(text) - 1
	for end >= 0 && text[end] == 0 {
		end-- // padding
	}
	switch {
	case end < 0:
		return nil, false, unexpectedMessage
	case text[end] == dataType && end > 0 && s.updateBytes == 0:
		s.empty = 0
		return text[:end], inRoom, nil
	}
	return nil, false, s.control(text[end], text[:end])
}

func (s *Session) control(kind byte, content []byte) error {
	s.empty++
	switch {
	case s.empty > maxEmpty:
	case kind == handshakeType && len(content) > 0:
		return s.readUpdate(content)
	case s.updateBytes > 0:
	case kind == dataType:
		return nil
	case kind != alertType:
	case len(content) != 2:
		return decodeError
	case Alert(content[1]) == CloseNotify:
		return io.EOF
	case Alert(content[1]) == userCanceled:
		return nil
	default:
		return errPeerGaveUp
	}
	return unexpectedMessage
}

// readUpdate wants the message to end with its record, as the keys change there.
func (s *Session) readUpdate(content []byte) error {
	rest := keyUpdate[s.updateBytes:]
	known := min(len(content), len(rest))
	switch {
	case string(content[:known]) != rest[:known] || len(content) > known+1:
		return unexpectedMessage
	case len(content) == known:
		s.updateBytes += uint8(known)
		return nil
	case content[known] > 1:
		return illegalParameter
	}
	s.updateBytes, s.owesUpdate = 0, s.owesUpdate || content[known] == 1
	return s.in.update()
}

// OwesUpdate reports whether the peer has asked for new keys, and AppendUpdate has not answered.
func (s *Session) OwesUpdate() bool { return s.owesUpdate }

// AppendUpdate announces new keys, which all later records have.
func (s *Session) AppendUpdate(dst []byte) ([]byte, error) {
	s.owesUpdate = false
	dst = s.seal(dst, handshakeType, &[3][]byte{[]byte(keyUpdate + "\x00")}, maxText)
	return dst, s.out.update()
}

// AppendAlert appends the last record.
func (s *Session) AppendAlert(dst []byte, alert Alert) []byte {
	const warning, fatal = 1, 2
	level := byte(fatal)
	if alert == CloseNotify {
		level = warning
	}
	return s.seal(dst, alertType, &[3][]byte{{level, byte(alert)}}, maxText)
}

// AppendData takes up to limit bytes off the parts, and returns how many.
func (s *Session) AppendData(dst []byte, parts *[3][]byte, limit int) (_ []byte, taken int) {
	s.empty, taken = 0, min(limit, len(parts[0])+len(parts[1])+len(parts[2]))
	for left := taken; left > 0; {
		size := min(left, int(min(firstText*(s.out.sequence+1), maxText)))
		dst, left = s.seal(dst, dataType, parts, size), left-size
	}
	return dst, taken
}

// seal takes up to size bytes off the parts for one record.
func (s *Session) seal(dst []byte, kind byte, parts *[3][]byte, size int) []byte {
	size = min(size, len(parts[0])+len(parts[1])+len(parts[2]))
	dst = append(slices.Grow(dst, headerSize+size+1+tagSize), dataType, 3, 3)
	dst = binary.BigEndian.AppendUint16(dst, uint16(size+1+tagSize))
	start := len(dst)
	for i, part := range parts {
		n := min(len(part), size)
		dst, parts[i], size = append(dst, part[:n]...), part[n:], size-n
	}
	dst = append(dst, kind)
	return dst[:start+len(s.out.aead.Seal(dst[start:start], s.out.nextNonce(), dst[start:], dst[start-headerSize:start]))]
}
