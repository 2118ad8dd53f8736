package hello

import "encoding/binary"

// The types of extension that a fingerprint treats apart.
const (
	serverName          = 0
	signatureAlgorithms = 13
	alpn                = 16
	padding             = 21
	sessionTicket       = 35
	preSharedKey        = 41
	earlyData           = 42
	supportedVersions   = 43
)

// A hello within these sizes is read without allocating.
const (
	usualSize  = 2560
	usualCodes = 128
)

// offer is what a ClientHello says that the client can do. It points into the message.
type offer struct {
	legacyVersion uint16
	// ciphers, versions and signatures are lists of two-byte codes.
	ciphers, versions, signatures []byte
	extensions, firstProtocol     []byte
}

// message appends the body of the ClientHello that the records carry. It returns nil if that is not whole.
func message(joined, records []byte) []byte {
	if whole, _ := Whole(records); !whole {
		return nil
	}
	for {
		var fragment []byte
		fragment, records, _ = cutVector(records[recordHeader-2:], 2)
		joined = append(joined, fragment...)
		if body, _, ok := cutVector(joined[1:], messageHeader-1); ok {
			return body
		}
	}
}

// cutVector splits off the bytes that follow a length of so many bytes (RFC 8446 §3.4).
func cutVector(data []byte, lengthSize int) (vector, rest []byte, ok bool) {
	if len(data) < lengthSize {
		return nil, nil, false
	}
	length := 0
	for _, b := range data[:lengthSize] {
		length = length<<8 | int(b)
	}
	data = data[lengthSize:]
	if len(data) < length {
		return nil, nil, false
	}
	return data[:length], data[length:], true
}

func cutExtension(data []byte) (kind uint16, body, rest []byte, ok bool) {
	if len(data) < 2 {
		return 0, nil, nil, false
	}
	body, rest, ok = cutVector(data[2:], 2)
	return binary.BigEndian.Uint16(data), body, rest, ok
}

// parse checks only the outline (RFC 8446 §4.1.2). The handshake refuses what else is wrong.
func parse(body []byte) (h offer, ok bool) {
	const versionAndRandom = 2 + 32
	if len(body) < versionAndRandom {
		return h, false
	}
	h.legacyVersion = binary.BigEndian.Uint16(body)
	_, rest, _ := cutVector(body[versionAndRandom:], 1) // the session; a failure leaves nothing for the next cut
	h.ciphers, rest, _ = cutVector(rest, 2)
	_, rest, ok = cutVector(rest, 1) // compression methods
	if len(rest) == 0 {
		return h, ok
	}
	h.extensions, _, ok = cutVector(rest, 2)
	for rest = h.extensions; ok && len(rest) > 0; {
		var kind uint16
		kind, body, rest, ok = cutExtension(rest)
		switch kind {
		case supportedVersions:
			h.versions, _, _ = cutVector(body, 1)
		case signatureAlgorithms:
			h.signatures, _, _ = cutVector(body, 2)
		case alpn:
			protocols, _, _ := cutVector(body, 2)
			h.firstProtocol, _, _ = cutVector(protocols, 1)
		}
	}
	return h, ok
}

func (h *offer) appendExtensionTypes(types []uint16) []uint16 {
	for rest := h.extensions; len(rest) > 0; {
		var kind uint16
		kind, _, rest, _ = cutExtension(rest)
		if !isGrease(kind) {
			types = append(types, kind)
		}
	}
	return types
}

func appendCodes(codes []uint16, list []byte) []uint16 {
	for ; len(list) >= 2; list = list[2:] {
		if code := binary.BigEndian.Uint16(list); !isGrease(code) {
			codes = append(codes, code)
		}
	}
	return codes
}

// isGrease finds the codes that clients pick at random to keep servers tolerant (RFC 8701).
func isGrease(code uint16) bool { return code&0x0f0f == 0x0a0a && code>>8 == code&0xff }
