package framing

import (
	"encoding/binary"

	"seawall/counters"
)

// maxBlockFrames caps the frames of one header block, however small they are.
const maxBlockFrames = 128

// Block is a HEADERS frame and its CONTINUATIONs.
type Block struct {
	// Stream is 0 once the block is whole.
	Stream       uint32
	EndsStream   bool
	Began        counters.Instant
	size, frames int
}

// ReadBlock decodes a HEADERS or CONTINUATION frame, and reports whether its block is whole.
func (c *Conn) ReadBlock(f Frame) (whole bool, err error) {
	b, fragment := &c.Block, f.Payload
	if f.Kind == Headers {
		*b = Block{Stream: f.Stream, EndsStream: f.EndsStream(), Began: c.Task.Now()}
		fragment, err = f.content()
	}
	if err != nil {
		return false, err
	}
	b.size, b.frames = b.size+len(fragment), b.frames+1
	if b.size > c.limits.Block || b.frames > maxBlockFrames {
		return false, EnhanceYourCalm
	}
	if _, err = c.decoder.Write(fragment); err != nil {
		return false, CompressionError
	}
	if f.flags&endHeaders == 0 {
		return false, nil
	}
	if c.decoder.Close() != nil {
		return false, CompressionError
	}
	b.Stream = 0
	return true, nil
}

// SendBlock queues a header block that was made with [AppendField].
func (s *Stream) SendBlock(block []byte) {
	const emptyTheTable = 0x20 // RFC 7541 §6.3
	c := s.conn
	s.lastFrame, s.lastFlush = len(c.output), c.flushes
	for kind, flags := Headers, uint8(0); flags == 0; kind = Continuation {
		var prefix []byte
		if !c.tableShut {
			prefix, c.tableShut = []byte{emptyTheTable}, true
		}
		size := min(len(block), MaxFrameSize-len(prefix))
		if size == len(block) {
			flags = endHeaders
		}
		c.output = append(append(appendHeader(c.output, kind, flags, s.ID, len(prefix)+size), prefix...), block[:size]...)
		block = block[size:]
	}
	c.Wake()
}

// AppendField encodes a field as a plain literal (RFC 7541 §6.2.2). A connection then keeps no table, a
// block is right for any connection, and no secret is compressed together with a client's text.
func AppendField[Name string | []byte](block []byte, name Name, value []byte) []byte {
	block = appendLength(append(block, 0), len(name))
	for i := range len(name) {
		c := name[i]
		if c-'A' <= 'Z'-'A' {
			c += 'a' - 'A'
		}
		block = append(block, c)
	}
	return append(appendLength(block, len(value)), value...)
}

func appendLength(block []byte, n int) []byte {
	const prefixMax = 0x7f
	if n < prefixMax {
		return append(block, byte(n))
	}
	return binary.AppendUvarint(append(block, prefixMax), uint64(n-prefixMax))
}
