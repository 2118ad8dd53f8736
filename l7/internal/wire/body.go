package wire

import (
	"bytes"
	"strconv"
)

const (
	maxChunkLine = 4 << 10
	maxTrailers  = 16 << 10
	// framingPerByte is how much framing one byte of data may bring beyond the first maxChunkLine,
	// so that extensions cannot make a small body endless.
	framingPerByte = 128
	maxSizeDigits  = 15
	// NotInTrailers are the fields that a recipient might act on as if they stood in the head. They are not passed on.
	NotInTrailers = Framing | Forwarding | PerHop | Lookalike | Expect | Authorization | ContentType | Cookie
)

// Piece is a part of a body, without framing.
type Piece struct {
	Data []byte
	// Trailers is nil unless the last piece has some.
	Trailers *Fields
	Last     bool
	// Lent says that Data stays in place until the request ends, so a slow reader needs no copy of it.
	Lent bool
}

type bodyState uint8

const (
	bodyDone bodyState = iota
	inLength
	inRest
	inSizeLine
	inChunk
	atChunkCR
	atChunkLF
	inTrailers
)

// Body takes the framing off a body, piece by piece. The zero value is a body that has ended.
type Body struct {
	// Lenient is for replies. It allows bare line feeds where they have one meaning, and drops bad trailers.
	Lenient bool

	state     bodyState
	remaining int64
	size      int64
	framing   int64
	// line holds an unfinished size line, and later the trailer section.
	line     []byte
	trailers Fields
}

// Reset starts a body of the given length, Chunked or UntilClose.
func (b *Body) Reset(size int64) {
	b.remaining, b.size, b.framing, b.line, b.trailers.lines = max(size, 0), 0, 0, b.line[:0], b.trailers.lines[:0]
	switch size {
	case 0:
		b.state = bodyDone
	case Chunked:
		b.state = inSizeLine
	case UntilClose:
		b.state = inRest
	default:
		b.state = inLength
	}
}

// Done reports whether the body has ended.
func (b *Body) Done() bool { return b.state == bodyDone }

// Size returns the bytes of data so far.
func (b *Body) Size() int64 { return b.size }

// Left returns how much of a declared length is still to come, and 0 for any other body.
func (b *Body) Left() int64 {
	if b.state != inLength {
		return 0
	}
	return b.remaining
}

// Skip counts bytes, of those that are Left, that went by unseen.
func (b *Body) Skip(n int) { b.tookData(int64(n)) }

// EndOfInput reports whether the body is whole if its connection ends here.
func (b *Body) EndOfInput() bool {
	if b.state == inRest || b.Lenient && b.state == inTrailers && len(b.line) == 0 {
		b.state = bodyDone
	}
	return b.Done()
}

// Decode moves the data in input to its start and returns it, with whatever follows the body's end.
func (b *Body) Decode(input []byte) (piece Piece, rest []byte, err error) {
	data, rest := input[:0], input
	for len(rest) > 0 && b.state != bodyDone && err == nil {
		switch b.state {
		case inRest:
			b.size += int64(len(rest))
			return Piece{Data: rest}, nil, nil
		case inLength, inChunk:
			n := int(min(int64(len(rest)), b.remaining))
			if len(rest) == len(input) {
				data = input[:n]
			} else {
				data = append(data, rest[:n]...)
			}
			rest = rest[n:]
			b.tookData(int64(n))
		case atChunkCR:
			rest, err = b.expect(rest, '\r', atChunkLF)
		case atChunkLF:
			rest, err = b.expect(rest, '\n', inSizeLine)
		case inSizeLine:
			rest, err = b.readSizeLine(rest)
		default:
			rest, err = b.readTrailers(rest)
		}
	}
	piece = Piece{Data: data, Last: b.Done()}
	if piece.Last && b.trailers.Len() > 0 {
		piece.Trailers = &b.trailers
	}
	return piece, rest, err
}

func (b *Body) tookData(n int64) {
	b.size += n
	b.remaining -= n
	switch {
	case b.remaining > 0:
	case b.state == inChunk:
		b.state = atChunkCR
	default:
		b.state = bodyDone
	}
}

func (b *Body) expect(input []byte, c byte, next bodyState) ([]byte, error) {
	if input[0] != c && b.Lenient && input[0] == '\n' {
		c, next = '\n', inSizeLine
	}
	if input[0] != c {
		return nil, ErrMalformed
	}
	b.state = next
	return input[1:], nil
}

// collectLine adds input up to the end of a line to b.line, and reports whether the line has ended.
func (b *Body) collectLine(input []byte, limit int) (rest []byte, ended bool, err error) {
	n := bytes.IndexByte(input, '\n') + 1
	ended = n > 0
	if !ended {
		n = len(input)
	}
	if len(b.line)+n > limit {
		return nil, false, ErrMalformed
	}
	b.line = append(b.line, input[:n]...)
	if ended && !bytes.HasSuffix(b.line, []byte("\r\n")) {
		// Some readers take a line feed for a part of an extension.
		if !b.Lenient || b.state == inSizeLine && bytes.IndexByte(b.line, ';') >= 0 {
			return nil, false, ErrMalformed
		}
		b.line = append(b.line[:len(b.line)-1], "\r\n"...)
	}
	return input[n:], ended, nil
}

func (b *Body) readSizeLine(input []byte) ([]byte, error) {
	rest, ended, err := b.collectLine(input, maxChunkLine)
	if !ended {
		return rest, err
	}
	b.framing += int64(len(b.line))
	size, ok := parseChunkSize(b.line[:len(b.line)-2])
	if !ok || (b.framing-maxChunkLine)/framingPerByte > b.size {
		return nil, ErrMalformed
	}
	b.line, b.remaining, b.state = b.line[:0], size, inChunk
	if size == 0 {
		b.state = inTrailers
	}
	return rest, nil
}

// parseChunkSize checks extensions only for control characters, as they are dropped.
func parseChunkSize(line []byte) (size int64, ok bool) {
	digits := 0
	for ; digits < len(line); digits++ {
		value := bytes.IndexByte([]byte("0123456789abcdef"), Lower(line[digits]))
		if value < 0 {
			break
		}
		if size>>(4*(maxSizeDigits-1)) != 0 {
			return 0, false
		}
		size = size<<4 | int64(value)
	}
	extension := TrimSpace(line[digits:])
	return size, digits > 0 && (len(extension) == 0 || extension[0] == ';' && IsFieldValue(extension))
}

func (b *Body) readTrailers(input []byte) ([]byte, error) {
	rest, ended, err := b.collectLine(input, maxTrailers)
	if !ended || len(b.line) > 2 && !bytes.HasSuffix(b.line, []byte("\n\r\n")) {
		return rest, err
	}
	if end, err := b.trailers.scan(b.line, 0, maxRequestFields); err != nil || end != len(b.line) {
		if !b.Lenient {
			return nil, ErrMalformed
		}
		b.trailers.Clear()
	}
	b.state = bodyDone
	return rest, nil
}

// AppendChunkStart writes the line before the piece's data, or nothing for no data.
func (p *Piece) AppendChunkStart(dst []byte) []byte {
	if len(p.Data) == 0 {
		return dst
	}
	return append(strconv.AppendInt(dst, int64(len(p.Data)), 16), "\r\n"...)
}

// AppendChunkEnd writes what follows the piece's data, and after the last piece the end of the body.
func (p *Piece) AppendChunkEnd(dst []byte) []byte {
	if len(p.Data) > 0 {
		dst = append(dst, "\r\n"...)
	}
	if !p.Last {
		return dst
	}
	dst = append(dst, "0\r\n"...)
	if p.Trailers != nil {
		dst = p.Trailers.AppendExcept(dst, NotInTrailers)
	}
	return append(dst, "\r\n"...)
}
