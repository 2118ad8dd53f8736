package h2

import (
	"bytes"

	"seawall/l7/internal/wire"
)

// Representations of RFC 7541 §6. Fields go out as plain literals: the session then keeps no table,
// and no secret is compressed together with a client's text.
const (
	emptyTheTable = 0x20
	literalStatus = 0x08
	literalField  = 0x00
)

// sendBlock writes a status, if there is one, and HTTP/1.1 field lines as a header block.
func (st *Stream) sendBlock(status, lines []byte, flags uint8) {
	s := st.session
	block := s.block[:0]
	if !s.tableShut {
		block, s.tableShut = append(block, emptyTheTable), true
	}
	if status != nil {
		block = append(append(block, literalStatus, byte(len(status))), status...)
	}
	for line := []byte(nil); len(lines) > 0; {
		line, lines, _ = bytes.Cut(lines, []byte("\r\n"))
		if name, value, _ := bytes.Cut(line, []byte{':'}); !wire.EqualFold(name, "connection") {
			block = appendLiteral(block, name, wire.TrimSpace(value))
		}
	}
	if cap(block) <= keptOutput {
		s.block = block
	}

	st.lastFrame, st.lastFlush = len(s.output), s.flushes
	for kind := headersFrame; flags&endHeaders == 0; kind = continuationFrame {
		if kind == continuationFrame {
			flags = 0
		}
		size := min(len(block), maxFrameSize)
		if size == len(block) {
			flags |= endHeaders
		}
		s.output, block = append(appendFrameHeader(s.output, kind, flags, st.id, size), block[:size]...), block[size:]
	}
}

func appendLiteral(block, name, value []byte) []byte {
	block = appendStringLength(append(block, literalField), len(name))
	for _, c := range name {
		if c-'A' <= 'Z'-'A' {
			c += 'a' - 'A'
		}
		block = append(block, c)
	}
	return append(appendStringLength(block, len(value)), value...)
}

func appendStringLength(block []byte, n int) []byte {
	const prefixMax, more = 0x7f, 0x80
	if n < prefixMax {
		return append(block, byte(n))
	}
	block = append(block, prefixMax)
	for n -= prefixMax; n >= more; n >>= 7 {
		block = append(block, byte(n)|more)
	}
	return append(block, byte(n))
}
