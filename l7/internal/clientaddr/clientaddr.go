// Package clientaddr finds the client behind trusted proxies, from the fields that they add.
package clientaddr

import (
	"bytes"
	"iter"
	"net/netip"
	"strconv"
	"strings"
	"unsafe"

	"seawall/l7/internal/wire"
)

// maxHops bounds the walk; a longer chain of trusted addresses ends at the last one read.
const maxHops = 32

// Header is the field that names the client. The zero value reads none.
type Header struct{ name string }

// NewHeader takes a field name in any letter case, or "" for none.
func NewHeader(name string) Header { return Header{strings.ToLower(name)} }

// Name returns the lower-case field name.
func (h Header) Name() string { return h.name }

// Trusted is the set of proxies that may name a client.
type Trusted interface {
	Contains(netip.Addr) bool
}

// Client walks the field from the right, starting at a trusted peer, to the first address that is not
// trusted. All to the left of that is the client's own claim. An item that is no address ends the
// walk at the proxy that wrote it.
func (h Header) Client(fields *wire.Fields, peer netip.Addr, trusted Trusted) netip.Addr {
	client := peer
	for item := range fromTheRight(fields, h.name) {
		addr, ok := h.address(item)
		if !ok {
			break
		}
		client = addr
		if !trusted.Contains(addr) {
			break
		}
	}
	return client
}

// NamesAnother reports whether the field has another address to the left of the client's.
func (h Header) NamesAnother(fields *wire.Fields, client netip.Addr) bool {
	passed := false
	for item := range fromTheRight(fields, h.name) {
		addr, ok := h.address(item)
		if passed && addr != client {
			return ok
		}
		passed = addr == client
	}
	return false
}

func (h Header) address(item []byte) (netip.Addr, bool) {
	if h.name == "forwarded" { // its items are parameter lists (RFC 7239)
		item = parameter(item, "for")
	}
	return parse(item)
}

// fromTheRight yields the last maxHops items of the field with that lower-case name.
func fromTheRight(fields *wire.Fields, name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		hops := 0
		for i := fields.Len() - 1; i >= 0; i-- {
			if !wire.EqualFold(fields.Name(i), name) {
				continue
			}
			for item, list := []byte(nil), fields.Value(i); len(list) > 0; {
				list, item = cutLast(list, ',')
				if len(item) == 0 {
					continue
				}
				hops++
				if !yield(item) || hops == maxHops {
					return
				}
			}
		}
	}
}

// cutLast splits off the last item. It reads quotes from the right, so that an unbalanced one in the
// client's part cannot swallow what a proxy appended.
func cutLast(list []byte, separator byte) (rest, item []byte) {
	quoted := false
	for i := len(list) - 1; i >= 0; i-- {
		switch {
		case list[i] == '"' && (!quoted || i == 0 || list[i-1] != '\\'):
			quoted = !quoted
		case list[i] == separator && !quoted:
			return list[:i], wire.TrimSpace(list[i+1:])
		}
	}
	return nil, wire.TrimSpace(list)
}

func parameter(element []byte, wanted string) []byte {
	for pair := []byte(nil); len(element) > 0; {
		element, pair = cutLast(element, ';')
		if name, value, _ := bytes.Cut(pair, []byte{'='}); wire.EqualFold(wire.TrimSpace(name), wanted) {
			return wire.TrimSpace(value)
		}
	}
	return nil
}

// parse reads an address with or without quotes, brackets, a port or a zone.
func parse(item []byte) (netip.Addr, bool) {
	// The parser keeps no part of its input once the zone is cut off, and a copy would allocate.
	text := strings.Trim(unsafe.String(unsafe.SliceData(item), len(item)), `"`)
	if inside, bracketed := strings.CutPrefix(text, "["); bracketed {
		text, _, _ = strings.Cut(inside, "]")
	} else if colon := strings.LastIndexByte(text, ':'); colon >= 0 && strings.Contains(text[:colon], ".") {
		// Only after a dotted address is the last group a port; in bare IPv6 it is part of the address.
		if zone := strings.IndexByte(text, '%'); zone < 0 {
			text = text[:colon]
		}
	}
	text, _, _ = strings.Cut(text, "%")
	addr, err := netip.ParseAddr(text)
	if colon := strings.LastIndexByte(text, ':'); err != nil && colon >= 0 {
		// Some balancers add a port to bare IPv6 too, which shows only if the whole is no address.
		if _, portErr := strconv.ParseUint(text[colon+1:], 10, 16); portErr == nil {
			addr, err = netip.ParseAddr(text[:colon])
		}
	}
	return addr.Unmap(), err == nil
}
