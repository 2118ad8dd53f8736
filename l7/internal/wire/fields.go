package wire

import (
	"bytes"
	"iter"
)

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

// Clear removes all lines.
func (f *Fields) Clear() { f.raw, f.lines, f.kinds = nil, f.lines[:0], 0 }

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

// Values yields those of the lines of a kind.
func (f *Fields) Values(kind Kind) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := 0; f.Has(kind) && i < len(f.lines); i++ {
			if f.lines[i].kind&kind != 0 && !yield(f.Value(i)) {
				return
			}
		}
	}
}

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
	for list := range f.Values(kind) {
		if HasItem(list, word) {
			return true
		}
	}
	return false
}

// HasItem reports whether a field's value has the lower-case word among its items.
func HasItem(list []byte, word string) bool {
	for item := []byte(nil); len(list) > 0; {
		item, list = NextItem(list)
		if EqualFold(item, word) {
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

// RemoveAll removes the lines of a kind.
func (f *Fields) RemoveAll(kind Kind) {
	for i := range f.lines {
		if f.lines[i].kind&kind != 0 {
			f.Remove(i)
		}
	}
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

// scanHead is scan for a head. It allows one way to frame a body, a length or chunks, where fasthttp takes
// both at once and the coding "identity".
func (f *Fields) scanHead(data []byte, at, maxLines int) (end int, err error) {
	const maxLengthDigits = 18
	end, err = f.scan(data, at, maxLines)
	switch {
	case err != nil:
		return 0, err
	case f.Has(TransferEncoding) && (f.Has(ContentLength) || !EqualFold(f.First(TransferEncoding), "chunked")),
		len(f.First(ContentLength)) > maxLengthDigits:
		return 0, ErrMalformed
	}
	return end, f.removeConnectionFields()
}

// removeConnectionFields removes those that Connection names, except those that frame or forward.
func (f *Fields) removeConnectionFields() error {
	// maxOptions bounds the work of matching options against fields.
	const maxOptions = 32
	count := 0
	for list := range f.Values(Connection) {
		if string(list) == "keep-alive" {
			count, list = count+1, nil
		}
		for option := []byte(nil); len(list) > 0; count++ {
			if count >= maxOptions {
				return ErrMalformed
			}
			option, list = NextItem(list)
			if !EqualFold(option, "keep-alive") && !EqualFold(option, "close") && !EqualFold(option, "upgrade") {
				f.removeNamed(option)
			}
		}
	}
	return nil
}

func (f *Fields) removeNamed(name []byte) {
	for i := range f.lines {
		if f.lines[i].kind&(Framing|Forwarding) == 0 && len(f.Name(i)) == len(name) && bytes.EqualFold(f.Name(i), name) {
			f.Remove(i)
		}
	}
}
