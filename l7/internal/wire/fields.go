package wire

import "bytes"

// errShort is a head that runs past the bytes given, which callers cut at their size cap.
var errShort = ErrTooLarge

// field locates one line in a head.
type field struct {
	start, colon, valueStart, valueEnd, end uint32
	kind                                    Kind
}

// Fields are the field lines of a head, in order. They point into the bytes that were parsed.
type Fields struct {
	raw   []byte
	lines []field
	kinds Kind
}

// Len returns the number of lines.
func (f *Fields) Len() int { return len(f.lines) }

// Name returns the name on line i, as it was sent.
func (f *Fields) Name(i int) []byte { return f.raw[f.lines[i].start:f.lines[i].colon] }

// Value returns the value on line i, without the whitespace around it.
func (f *Fields) Value(i int) []byte { return f.raw[f.lines[i].valueStart:f.lines[i].valueEnd] }

// Line returns line i whole, with its CRLF.
func (f *Fields) Line(i int) []byte { return f.raw[f.lines[i].start:f.lines[i].end] }

// Kind returns the kind of line i.
func (f *Fields) Kind(i int) Kind { return f.lines[i].kind }

// Has reports whether any line is of one of the kinds.
func (f *Fields) Has(kinds Kind) bool { return f.kinds&kinds != 0 }

// First returns the first value of a kind, or nil.
func (f *Fields) First(kind Kind) []byte {
	for i := 0; f.Has(kind) && i < len(f.lines); i++ {
		if f.lines[i].kind&kind != 0 {
			return f.Value(i)
		}
	}
	return nil
}

// Lists reports whether any line of a kind has the lower-case word among its items.
func (f *Fields) Lists(kind Kind, word string) bool {
	for i := 0; f.Has(kind) && i < len(f.lines); i++ {
		if f.lines[i].kind&kind != 0 && HasItem(f.Value(i), word) {
			return true
		}
	}
	return false
}

// Remove marks line i as one that is not to be forwarded.
func (f *Fields) Remove(i int) {
	f.lines[i].kind |= HopByHop
	f.kinds |= HopByHop
}

// AppendExcept copies the lines that are of none of the kinds.
func (f *Fields) AppendExcept(dst []byte, kinds Kind) []byte {
	var from, to uint32
	for i := range f.lines {
		switch line := &f.lines[i]; {
		case line.kind&kinds != 0:
		case line.start == to:
			to = line.end
		default:
			dst = append(dst, f.raw[from:to]...)
			from, to = line.start, line.end
		}
	}
	return append(dst, f.raw[from:to]...)
}

// scan reads the lines from data[at:] to the blank line, and returns the index after that.
func (f *Fields) scan(data []byte, at, maxLines int) (int, error) {
	f.raw, f.lines, f.kinds = data, f.lines[:0], 0
	for {
		colon := span(data, at, tokenChar)
		if colon == at {
			return skipLineEnd(data, at)
		}
		if colon == len(data) {
			return 0, errShort
		}
		if data[colon] != ':' {
			return 0, ErrMalformed
		}
		valueStart, valueEnd := colon+1, spanText(data, colon+1)
		end, err := skipLineEnd(data, valueEnd)
		if err != nil {
			return 0, err
		}
		for valueStart < valueEnd && isSpace(data[valueStart]) {
			valueStart++
		}
		for valueStart < valueEnd && isSpace(data[valueEnd-1]) {
			valueEnd--
		}
		kind := kindOf(data[at:colon])
		if f.kinds&kind&Framing != 0 {
			return 0, ErrMalformed
		}
		if len(f.lines) == maxLines {
			return 0, ErrTooLarge
		}
		f.kinds |= kind
		f.lines = append(f.lines, field{uint32(at), uint32(colon), uint32(valueStart), uint32(valueEnd), uint32(end), kind})
		at = end
	}
}

func skipLineEnd(data []byte, at int) (int, error) {
	switch {
	case at+1 < len(data) && data[at] == '\r' && data[at+1] == '\n':
		return at + 2, nil
	case at == len(data) || at+1 == len(data) && data[at] == '\r':
		return 0, errShort
	}
	return 0, ErrMalformed
}

// checkFraming allows one way to frame a body: a length, or in HTTP/1.1 chunks and no other coding.
func (f *Fields) checkFraming(http11 bool) error {
	const maxLengthDigits = 18
	if f.Has(TransferEncoding) && (!http11 || f.Has(ContentLength) || !EqualFold(f.First(TransferEncoding), "chunked")) {
		return ErrMalformed
	}
	if f.Has(ContentLength) {
		digits := f.First(ContentLength)
		if len(digits) == 0 || len(digits) > maxLengthDigits {
			return ErrMalformed
		}
		for _, c := range digits {
			if c-'0' > 9 {
				return ErrMalformed
			}
		}
	}
	return nil
}

// maxConnectionOptions bounds the work of matching options against fields.
const maxConnectionOptions = 32

// connectionOptions are what the Connection lines ask for.
type connectionOptions struct{ close, keepAlive, upgrade bool }

// readConnection also removes the fields that Connection names, except those that frame or forward.
func (f *Fields) readConnection() (options connectionOptions, err error) {
	count := 0
	for i := 0; f.Has(Connection) && i < len(f.lines); i++ {
		if f.lines[i].kind&Connection == 0 {
			continue
		}
		for item, list := []byte(nil), f.Value(i); len(list) > 0; {
			if count++; count > maxConnectionOptions {
				return options, ErrMalformed
			}
			switch item, list = NextItem(list); {
			case EqualFold(item, "keep-alive"):
				options.keepAlive = true
			case EqualFold(item, "close"):
				options.close = true
			case EqualFold(item, "upgrade"):
				options.upgrade = true
			default:
				f.removeNamed(item)
			}
		}
	}
	return options, nil
}

func (f *Fields) removeNamed(name []byte) {
	for i := range f.lines {
		if f.lines[i].kind&(Framing|Forwarding) == 0 && len(f.Name(i)) == len(name) && bytes.EqualFold(f.Name(i), name) {
			f.Remove(i)
		}
	}
}

func (o connectionOptions) persistent(http11 bool) bool { return !o.close && (http11 || o.keepAlive) }
