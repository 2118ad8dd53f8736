package hello

import (
	"crypto/sha256"
	"encoding/binary"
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

const hexDigits = "0123456789abcdef"

// Fingerprint reads the records of a ClientHello. It reports false if they are not whole and sound.
func Fingerprint(records []byte) (Fingerprints, bool) {
	var joined [usualSize]byte
	h, ok := parse(message(joined[:0], records))
	if !ok {
		return Fingerprints{}, false
	}
	var list [usualCodes]uint16
	extensions := h.appendExtensionTypes(list[:0])
	slices.Sort(extensions)
	exact := h.ja4(extensions)
	return Fingerprints{Exact: exact, Steady: h.ja4(slices.DeleteFunc(extensions, variesWithSession))}, true
}

func variesWithSession(extension uint16) bool {
	return extension == preSharedKey || extension == earlyData || extension == sessionTicket || extension == padding
}

// ja4 takes the types of the extensions, sorted.
func (h *offer) ja4(extensions []uint16) (fingerprint JA4) {
	var list [usualCodes]uint16
	var text [5 * usualCodes]byte
	ciphers := appendCodes(list[:0], h.ciphers)
	slices.Sort(ciphers)

	out := append(fingerprint[:0], 't')
	out = append(out, versionName(h.highestVersion())...)
	if slices.Contains(extensions, serverName) {
		out = append(out, 'd')
	} else {
		out = append(out, 'i')
	}
	out = appendCount(out, len(ciphers))
	out = appendCount(out, len(extensions))
	out = appendProtocol(out, h.firstProtocol)
	out = appendDigest(out, appendHexList(text[:0], ciphers))

	hashed := slices.DeleteFunc(append(list[:0], extensions...), func(e uint16) bool { return e == serverName || e == alpn })
	listed := appendHexList(text[:0], hashed)
	if signatures := appendCodes(list[:0], h.signatures); len(signatures) > 0 {
		listed = appendHexList(append(listed, '_'), signatures)
	}
	appendDigest(out, listed)
	return fingerprint
}

func (h *offer) highestVersion() uint16 {
	var list [8]uint16
	if versions := appendCodes(list[:0], h.versions); len(versions) > 0 {
		return slices.Max(versions)
	}
	return h.legacyVersion
}

func versionName(version uint16) string {
	switch version {
	case 0x0304:
		return "13"
	case 0x0303:
		return "12"
	case 0x0302:
		return "11"
	case 0x0301:
		return "10"
	case 0x0300:
		return "s3"
	case 0x0002:
		return "s2"
	}
	return "00"
}

func appendCount(out []byte, count int) []byte {
	count = min(count, 99)
	return append(out, '0'+byte(count/10), '0'+byte(count%10))
}

// appendProtocol writes the ends of the name, or of its hex form if they are not letters or digits.
func appendProtocol(out, name []byte) []byte {
	if len(name) == 0 {
		return append(out, "00"...)
	}
	first, last := name[0], name[len(name)-1]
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
		var pair [2]byte
		binary.BigEndian.PutUint16(pair[:], code)
		out = hex.AppendEncode(out, pair[:])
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
