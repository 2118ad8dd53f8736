package wire

import (
	"bytes"
	"encoding/binary"
)

// Kind marks the fields that a proxy acts on. Kinds are bits, so that a set of them is one word.
type Kind uint32

// The kinds of field; all others have none.
const (
	Host Kind = 1 << iota
	ContentLength
	TransferEncoding
	Connection
	// HopByHop is a field for this connection alone that has no other kind, or one that Connection names.
	HopByHop
	TE
	Upgrade
	Expect
	ForwardedFor
	ForwardedProto
	ForwardedHost
	// ForwardedOther is Forwarded and the remaining X-Forwarded fields.
	ForwardedOther
	RealIP
	// Lookalike spells a framing or forwarding field with underscores.
	Lookalike
	Accept
	Authorization
	ContentType
	Cookie
	Date
	Origin
)

const (
	// Framing are the fields that say where a message goes and where it ends.
	Framing = Host | ContentLength | TransferEncoding
	// Forwarding are the fields in which a proxy speaks about the client.
	Forwarding = ForwardedFor | ForwardedProto | ForwardedHost | ForwardedOther | RealIP
	// PerHop are the fields that end at the next recipient (RFC 9110 §7.6.1).
	PerHop = TransferEncoding | Connection | HopByHop | TE | Upgrade
)

type knownName struct {
	name string
	kind Kind
}

var namesByLength = func() (table [20][]knownName) {
	for _, known := range []knownName{
		{"host", Host}, {"content-length", ContentLength}, {"transfer-encoding", TransferEncoding},
		{"connection", Connection}, {"keep-alive", HopByHop}, {"proxy-connection", HopByHop},
		{"proxy-authorization", HopByHop}, {"http2-settings", HopByHop}, {"te", TE}, {"upgrade", Upgrade},
		{"expect", Expect}, {"x-forwarded-for", ForwardedFor}, {"x-forwarded-proto", ForwardedProto},
		{"x-forwarded-host", ForwardedHost}, {"forwarded", ForwardedOther}, {"x-real-ip", RealIP},
		{"accept", Accept}, {"authorization", Authorization}, {"content-type", ContentType},
		{"cookie", Cookie}, {"date", Date}, {"origin", Origin},
	} {
		table[len(known.name)] = append(table[len(known.name)], known)
	}
	return table
}()

func kindOf(name []byte) Kind {
	const forwardedPrefix = "x-forwarded-"
	first := name[0] | 0x20
	for i := 0; len(name) < len(namesByLength) && i < len(namesByLength[len(name)]); i++ {
		switch known := &namesByLength[len(name)][i]; {
		case first != known.name[0]:
		case sameToken(name, known.name):
			return known.kind
		case known.kind&(Framing|Forwarding) != 0 && SameName(name, known.name):
			return Lookalike
		}
	}
	switch {
	case first != 'x' || len(name) <= len(forwardedPrefix) || !SameName(name[:len(forwardedPrefix)], forwardedPrefix):
		return 0
	case bytes.IndexByte(name, '_') >= 0:
		return Lookalike
	}
	return ForwardedOther
}

// sameToken compares a token with a lower-case word of its length, eight bytes at a time. Of a token's characters,
// only a capital becomes a letter, digit or hyphen when its bit 0x20 is set.
func sameToken(token []byte, word string) bool {
	const lower = 0x2020202020202020
	same := func(at int) bool {
		return binary.LittleEndian.Uint64(token[at:])|lower == binary.LittleEndian.Uint64([]byte(word[at:]))
	}
	if last := len(token) - 8; last >= 0 {
		return same(0) && same(last/2) && same(last)
	}
	return EqualFold(token, word)
}
