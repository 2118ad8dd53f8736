package hello

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"slices"
)

// JA4 is the fingerprint of a TLS client, as in t13d1516h2_8daaf6152771_e5627efa2ab1. It follows
// FoxIO's specification of that name.
type JA4 [36]byte

// Fingerprints are those of one ClientHello.
type Fingerprints struct {
	Exact JA4
	// Steady leaves out the extensions that come and go as a client resumes its sessions.
	Steady JA4
}

// The types of extension that a fingerprint treats apart.
const (
	serverName    = 0
	alpn          = 16
	padding       = 21
	sessionTicket = 35
	preSharedKey  = 41
	earlyData     = 42
)

const (
	// Lists within usualCodes are handled without allocating.
	usualCodes = 128
	hexDigits  = "0123456789abcdef"
)

// Fingerprint takes those of a hello that crypto/tls or [Hello.Read] has read.
func Fingerprint(h *tls.ClientHelloInfo) Fingerprints {
	var list [usualCodes]uint16
	extensions := appendCodes(list[:0], h.Extensions)
	slices.Sort(extensions)
	exact := ja4(h, extensions)
	return Fingerprints{Exact: exact, Steady: ja4(h, slices.DeleteFunc(extensions, variesWithSession))}
}

// appendCodes leaves out the codes that clients pick at random to keep servers tolerant (RFC 8701).
func appendCodes[Code ~uint16](codes []uint16, offered []Code) []uint16 {
	for _, code := range offered {
		if code&0x0f0f != 0x0a0a || code>>8 != code&0xff {
			codes = append(codes, uint16(code))
		}
	}
	return codes
}

func variesWithSession(extension uint16) bool {
	return extension == preSharedKey || extension == earlyData || extension == sessionTicket || extension == padding
}

// ja4 takes the types of the extensions, sorted.
func ja4(h *tls.ClientHelloInfo, extensions []uint16) (fingerprint JA4) {
	var list [usualCodes]uint16
	var text [5 * usualCodes]byte
	ciphers := appendCodes(list[:0], h.CipherSuites)
	slices.Sort(ciphers)

	out := append(fingerprint[:0], protocolName(h.SupportedVersions)...)
	if slices.Contains(extensions, serverName) {
		out = append(out, 'd')
	} else {
		out = append(out, 'i')
	}
	out = appendCount(out, len(ciphers))
	out = appendCount(out, len(extensions))
	out = appendProtocol(out, h.SupportedProtos)
	out = appendDigest(out, appendHexList(text[:0], ciphers))

	hashed := slices.DeleteFunc(append(list[:0], extensions...), func(e uint16) bool { return e == serverName || e == alpn })
	listed := appendHexList(text[:0], hashed)
	if signatures := appendCodes(list[:0], h.SignatureSchemes); len(signatures) > 0 {
		listed = appendHexList(append(listed, '_'), signatures)
	}
	appendDigest(out, listed)
	return fingerprint
}

// protocolName leaves out the names below TLS 1.2, as no such handshake succeeds.
func protocolName(versions []uint16) string {
	var list [usualCodes]uint16
	switch slices.Max(appendCodes(append(list[:0], 0), versions)) {
	case tls.VersionTLS13:
		return "t13"
	case tls.VersionTLS12:
		return "t12"
	}
	return "t00"
}

func appendCount(out []byte, count int) []byte {
	count = min(count, 99)
	return append(out, '0'+byte(count/10), '0'+byte(count%10))
}

// appendProtocol writes the ends of the first name, or of its hex form if they are not letters or digits.
func appendProtocol(out []byte, names []string) []byte {
	if len(names) == 0 {
		return append(out, "00"...)
	}
	first, last := names[0][0], names[0][len(names[0])-1] // crypto/tls refuses an empty one
	if isAlphanumeric(first) && isAlphanumeric(last) {
		return append(out, first, last)
	}
	return append(out, hexDigits[first>>4], hexDigits[last&0xf])
}

func isAlphanumeric(c byte) bool { return c-'0' < 10 || (c|0x20)-'a' < 26 }

func appendHexList(out []byte, codes []uint16) []byte {
	for i, code := range codes {
		if i > 0 {
			out = append(out, ',')
		}
		out = hex.AppendEncode(out, []byte{byte(code >> 8), byte(code)})
	}
	return out
}

// appendDigest writes zeros for an empty list.
func appendDigest(out, list []byte) []byte {
	var digest [sha256.Size]byte
	if len(list) > 0 {
		digest = sha256.Sum256(list)
	}
	return hex.AppendEncode(append(out, '_'), digest[:6])
}
