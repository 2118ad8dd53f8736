// Package recenttest makes requests for the tests of the sample and of what reads it.
package recenttest

import (
	"net/netip"
	"strings"

	"seawall/l7/internal/recent"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/wire"
)

// Subject parses a GET of the target, with lines of fields. It returns nil for one that is malformed.
func Subject(client netip.Addr, target string, fields ...string) *routing.Subject {
	head := strings.Join(append([]string{"GET " + target + " HTTP/1.1", "Host: app.example"}, fields...), "\r\n") + "\r\n\r\n"
	subject := &routing.Subject{Request: new(wire.Request), Client: client}
	if _, err := new(wire.Parser).Request(subject.Request, []byte(head)); err != nil {
		return nil
	}
	return subject
}

// Request is Subject as a sample holds it, served to a stranger.
func Request(client netip.Addr, target string, fields ...string) *recent.Request {
	r := new(recent.Request)
	r.Set(Subject(client, target, fields...), &recent.Outcome{})
	return r
}

// Address returns one of sixteen million, each in a network of its own.
func Address(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{byte(n >> 16), byte(n >> 8), byte(n), 1})
}
