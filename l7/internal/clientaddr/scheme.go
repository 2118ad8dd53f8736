package clientaddr

import (
	"bytes"

	"seawall/l7/internal/wire"
)

// SaysHTTPS reports whether a trusted proxy's fields say that the client came over TLS. X-Forwarded-Proto
// comes first, as that is what the upstream gets.
func SaysHTTPS(fields *wire.Fields, trusted Trusted) bool {
	if fields.Has(wire.ForwardedProto) {
		return isSecure(fields.First(wire.ForwardedProto))
	}
	if !fields.Has(wire.ForwardedOther) {
		return false
	}
	if proto := forwardedProto(fields, trusted); proto != nil {
		return isSecure(bytes.Trim(proto, `"`))
	}
	return isSecure(fields.Named("x-forwarded-scheme")) || wire.EqualFold(fields.Named("x-forwarded-ssl"), "on")
}

func isSecure(schemes []byte) bool {
	first, _ := wire.NextItem(schemes)
	return wire.EqualFold(first, "https") || wire.EqualFold(first, "wss")
}

// forwardedProto reads Forwarded from the right, as far as the element about the client.
func forwardedProto(fields *wire.Fields, trusted Trusted) (proto []byte) {
	for element := range fromTheRight(fields, "forwarded") {
		if given := parameter(element, "proto"); given != nil {
			proto = given
		}
		if addr, ok := parse(parameter(element, "for")); !ok || !trusted.Contains(addr) {
			break
		}
	}
	return proto
}
