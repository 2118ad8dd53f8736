package hello

import (
	"crypto/tls"

	"golang.org/x/crypto/cryptobyte"
)

// The types of extension that Read looks into, besides those that a fingerprint treats apart.
const signatureAlgorithms, supportedVersions = 13, 43

// longestList is twice that of any real client. Fingerprints of thousands of codes would cost more than a handshake.
const longestList = 256

// Hello is what a ClientHello shows before any key is computed. Reading the next one reuses its memory.
type Hello struct {
	// Info has the ServerName, and what a fingerprint needs.
	Info tls.ClientHelloInfo
	// Ticket is the first that the client offers, if any.
	Ticket  []byte
	message []byte
}

// Read takes records that are [Whole]. It only serves to rank a client, so it accepts more than crypto/tls does,
// but for very long lists.
func (h *Hello) Read(records []byte) (ok bool) {
	info := &h.Info
	h.Ticket, *info = nil, tls.ClientHelloInfo{
		CipherSuites: info.CipherSuites[:0], Extensions: info.Extensions[:0], SupportedVersions: info.SupportedVersions[:0],
		SignatureSchemes: info.SignatureSchemes[:0], SupportedProtos: info.SupportedProtos[:0],
	}
	const randomSize = 32
	var body, ciphers, extensions, skipped cryptobyte.String
	var version uint16
	message := h.join(records)
	ok = message.Skip(1) && message.ReadUint24LengthPrefixed(&body) && body.ReadUint16(&version) && body.Skip(randomSize) &&
		body.ReadUint8LengthPrefixed(&skipped) && body.ReadUint16LengthPrefixed(&ciphers) && body.ReadUint8LengthPrefixed(&skipped) &&
		(body.Empty() || body.ReadUint16LengthPrefixed(&extensions))
	info.CipherSuites = appendList(info.CipherSuites, ciphers)
	for ok && !extensions.Empty() && len(info.Extensions) <= longestList {
		var kind uint16
		var content cryptobyte.String
		ok = extensions.ReadUint16(&kind) && extensions.ReadUint16LengthPrefixed(&content) && h.readExtension(kind, content)
		info.Extensions = append(info.Extensions, kind)
	}
	if len(info.SupportedVersions) == 0 {
		info.SupportedVersions = append(info.SupportedVersions, min(version, tls.VersionTLS13))
	}
	return ok && max(len(info.CipherSuites), len(info.Extensions), len(info.SignatureSchemes), len(info.SupportedVersions)) <= longestList
}

// join puts the fragments of the handshake's records together.
func (h *Hello) join(records cryptobyte.String) cryptobyte.String {
	h.message = h.message[:0]
	var fragment cryptobyte.String
	for len(records) > 0 && records[0] == handshakeRecord && records.Skip(3) && records.ReadUint16LengthPrefixed(&fragment) {
		h.message = append(h.message, fragment...)
	}
	return h.message
}

func (h *Hello) readExtension(kind uint16, content cryptobyte.String) (ok bool) {
	var list, first cryptobyte.String
	switch info := &h.Info; kind {
	case serverName:
		var nameType uint8
		ok = content.ReadUint16LengthPrefixed(&list) && list.ReadUint8(&nameType) && list.ReadUint16LengthPrefixed(&first)
		if nameType == 0 {
			info.ServerName = string(first)
		}
	case alpn:
		if ok = content.ReadUint16LengthPrefixed(&list) && list.ReadUint8LengthPrefixed(&first) && !first.Empty(); ok {
			info.SupportedProtos = append(info.SupportedProtos, string(first))
		}
	case signatureAlgorithms:
		ok = content.ReadUint16LengthPrefixed(&list)
		info.SignatureSchemes = appendList(info.SignatureSchemes, list)
	case supportedVersions:
		ok = content.ReadUint8LengthPrefixed(&list)
		info.SupportedVersions = appendList(info.SupportedVersions, list)
	case sessionTicket:
		h.Ticket, ok = content, true
	case preSharedKey: // it comes last, so it counts over a ticket of TLS 1.2
		ok = content.ReadUint16LengthPrefixed(&list) && list.ReadUint16LengthPrefixed(&first)
		h.Ticket = first
	default:
		return true
	}
	return ok
}

func appendList[Code ~uint16](codes []Code, list cryptobyte.String) []Code {
	for code := uint16(0); len(codes) <= longestList && list.ReadUint16(&code); {
		codes = append(codes, Code(code))
	}
	return codes
}
