package wire

import "bytes"

// Named returns the first value of the field with that lower-case name, or nil.
func (f *Fields) Named(name string) []byte {
	for i := range f.lines {
		if EqualFold(f.Name(i), name) {
			return f.Value(i)
		}
	}
	return nil
}

// FilterCookies takes out the cookies that keep rejects, and removes a line that is left empty. It
// overwrites the parsed bytes, so keep must not hold on to its arguments.
func (f *Fields) FilterCookies(keep func(name, value []byte) bool) {
	for i := 0; f.Has(Cookie) && i < len(f.lines); i++ {
		if f.lines[i].kind&Cookie != 0 {
			f.shorten(i, filterCookies(f.Value(i), keep))
		}
	}
}

// filterCookies moves the pairs that stay to the front, byte for byte, and returns their length.
func filterCookies(list []byte, keep func(name, value []byte) bool) int {
	size, kept, dropped := 0, false, false
	for rest, more := list, true; more; {
		var pair []byte
		pair, rest, more = bytes.Cut(rest, []byte{';'})
		if !keep(SplitCookie(pair)) {
			dropped = true
			continue
		}
		if dropped && len(TrimSpace(pair)) == 0 {
			continue
		}
		if kept {
			size += copy(list[size:], ";")
		} else {
			pair = bytes.TrimLeft(pair, " \t")
		}
		size += copy(list[size:], pair)
		kept = true
	}
	return len(TrimSpace(list[:size]))
}

// SplitCookie returns the two sides of "name=value".
func SplitCookie(pair []byte) (name, value []byte) {
	name, value, _ = bytes.Cut(pair, []byte{'='})
	return TrimSpace(name), TrimSpace(value)
}

func (f *Fields) shorten(i, size int) {
	line := &f.lines[i]
	if size == len(f.Value(i)) {
		return
	}
	line.valueEnd = line.valueStart + uint32(size)
	line.end = line.valueEnd + uint32(copy(f.raw[line.valueEnd:], "\r\n"))
	if size == 0 {
		f.Remove(i)
	}
}

// ReplaceFields puts other lines, which end in a blank one, in place of the request's. They must frame
// it in the same way.
func (r *Request) ReplaceFields(lines []byte) error {
	_, err := r.scanHead(lines, 0, maxRequestFields)
	return err
}
