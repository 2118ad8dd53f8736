// Package proxyproto reads and writes the header of HAProxy's PROXY protocol, versions 1 and 2.
package proxyproto

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

const (
	textPrefix   = "PROXY "
	maxTextSize  = 107
	binaryPrefix = "\r\n\r\n\x00\r\nQUIT\n"
	fixedSize    = 16
	// maxBinarySize leaves room for the TLVs that cloud balancers add; a longer header is malformed.
	maxBinarySize = 4096

	commandLocal = 0x20
	commandProxy = 0x21
	familyInet   = 0x1
	familyInet6  = 0x2
	familyUnix   = 0x3
	streamBit    = 0x1

	// The first byte of the TLV of typeSSL has clientSSLBit if the client came over TLS.
	typeSSL, clientSSLBit = 0x20, 0x1
)

// ErrMalformed means that the bytes are not, and cannot become, a PROXY header.
var ErrMalformed = errors.New("malformed PROXY protocol header")

// Header holds the ends of the original connection. Both are invalid when the sender speaks for
// itself, as in a health check.
type Header struct {
	Source, Destination netip.AddrPort
	// TLS says that the client came to the sender over TLS. It is read, and never written.
	TLS bool
}

// Parse reads the header at the start of data and returns its size, or 0 if it is not whole yet.
func Parse(data []byte) (Header, int, error) {
	switch {
	case mayStartWith(data, textPrefix):
		return parseText(data)
	case mayStartWith(data, binaryPrefix):
		return parseBinary(data)
	}
	return Header{}, 0, ErrMalformed
}

func mayStartWith(data []byte, prefix string) bool {
	n := min(len(data), len(prefix))
	return string(data[:n]) == prefix[:n]
}

func parseText(data []byte) (Header, int, error) {
	end := bytes.IndexByte(data[:min(len(data), maxTextSize)], '\n')
	if end < 0 && len(data) < maxTextSize {
		return Header{}, 0, nil
	}
	if end < 0 || data[end-1] != '\r' {
		return Header{}, 0, ErrMalformed
	}
	words := strings.Split(string(data[len(textPrefix):end-1]), " ")
	if words[0] == "UNKNOWN" {
		return Header{}, end + 1, nil
	}
	if len(words) != 5 || words[0] != "TCP4" && words[0] != "TCP6" {
		return Header{}, 0, ErrMalformed
	}
	source, destination := parseEnd(words[1], words[3]), parseEnd(words[2], words[4])
	if !source.IsValid() || !destination.IsValid() {
		return Header{}, 0, ErrMalformed
	}
	return Header{Source: source, Destination: destination}, end + 1, nil
}

func parseEnd(host, port string) netip.AddrPort {
	addr, addrErr := netip.ParseAddr(host)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if addrErr != nil || portErr != nil {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr.WithZone("").Unmap(), uint16(number))
}

func parseBinary(data []byte) (Header, int, error) {
	if len(data) < fixedSize {
		return Header{}, 0, nil
	}
	command, family := data[12], data[13]>>4
	size := fixedSize + int(binary.BigEndian.Uint16(data[14:]))
	if command != commandLocal && command != commandProxy || family > familyUnix || size > maxBinarySize {
		return Header{}, 0, ErrMalformed
	}
	if len(data) < size {
		return Header{}, 0, nil
	}
	if command == commandLocal || family != familyInet && family != familyInet6 {
		return Header{}, size, nil
	}
	width := 4
	if family == familyInet6 {
		width = 16
	}
	block := data[fixedSize:size]
	if len(block) < 2*width+4 {
		return Header{}, 0, ErrMalformed
	}
	end := func(i int) netip.AddrPort {
		addr, _ := netip.AddrFromSlice(block[i*width:][:width])
		return netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(block[2*width+2*i:]))
	}
	return Header{end(0), end(1), saysTLS(block[2*width+4:])}, size, nil
}

// saysTLS reads the TLVs as far as they are whole.
func saysTLS(tlvs []byte) bool {
	const typeAndLength = 3
	for len(tlvs) >= typeAndLength {
		end := typeAndLength + int(binary.BigEndian.Uint16(tlvs[1:]))
		if end > len(tlvs) {
			break
		}
		if tlvs[0] == typeSSL && end > typeAndLength {
			return tlvs[typeAndLength]&clientSSLBit != 0
		}
		tlvs = tlvs[end:]
	}
	return false
}

// Append writes the header in version 1 or 2.
func (h Header) Append(dst []byte, version int) []byte {
	switch {
	case h.Source.IsValid():
	case version == 1:
		return append(dst, textPrefix+"UNKNOWN\r\n"...)
	default:
		return append(append(dst, binaryPrefix...), commandLocal, 0, 0, 0)
	}
	source, destination := h.Source.Addr(), h.Destination.Addr()
	word, family := "TCP4", byte(familyInet)
	if !source.Is4() || !destination.Is4() {
		word, family = "TCP6", familyInet6
		source, destination = netip.AddrFrom16(source.As16()), netip.AddrFrom16(destination.As16())
	}
	if version == 1 {
		return fmt.Appendf(dst, "%s%s %s %s %d %d\r\n", textPrefix, word, source, destination,
			h.Source.Port(), h.Destination.Port())
	}
	dst = append(append(dst, binaryPrefix...), commandProxy, family<<4|streamBit)
	dst = binary.BigEndian.AppendUint16(dst, uint16(source.BitLen()/4+4))
	dst = append(append(dst, source.AsSlice()...), destination.AsSlice()...)
	dst = binary.BigEndian.AppendUint16(dst, h.Source.Port())
	return binary.BigEndian.AppendUint16(dst, h.Destination.Port())
}
