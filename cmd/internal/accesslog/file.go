package accesslog

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	bufferSize = 64 << 10
	// A longer line is counted as unreadable.
	longestLine = 1 << 20
)

// file yields the entries of one log, in the order of its lines.
type file struct {
	name   string
	order  int
	lines  *bufio.Reader
	number int64
	long   []byte
	parser parser
	// next is the entry that is up, and points into the buffers.
	next  Entry
	tally *Tally
}

// countingReader adds up what is read of a file as it is stored.
type countingReader struct {
	io.Reader
	total *int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	*c.total += int64(n)
	return n, err
}

// lineEnds turns CR into LF, and the LF of a CRLF into a blank, so that each kind of line end counts once.
type lineEnds struct {
	io.Reader
	previous byte
}

func (r *lineEnds) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.previous != '\r' && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	for i, c := range p[:n] {
		if c == '\r' {
			p[i] = '\n'
		} else if c == '\n' && r.previous == '\r' {
			p[i] = ' '
		}
		r.previous = c
	}
	return n, err
}

// unpack takes off compression, which it tells by the first bytes.
func unpack(source io.Reader) (_ io.Reader, err error) {
	const mostLayers, longestMagic = 4, 5
	for range mostLayers {
		r := bufio.NewReaderSize(source, bufferSize)
		start, _ := r.Peek(longestMagic) // the next read meets the same error
		begins := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
		switch {
		case begins("\x1f\x8b"):
			source, err = gzip.NewReader(r)
		case begins("BZh"):
			source = bzip2.NewReader(r)
		case begins("\x28\xb5\x2f\xfd"), begins("\xfd7zXZ"), begins("PK\x03\x04"), begins("\x04\x22\x4d\x18"):
			err = errors.New("it is compressed, but not with gzip or bzip2; unpack it into a pipe, as in: zstdcat access.log.zst | seawall learn -")
		default:
			return r, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, errors.New("it is packed too many times over")
}

func openFile(source Source, order int, o *Options, tally *Tally) (*file, error) {
	content, err := unpack(countingReader{source.Reader, &tally.Bytes})
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", source.Name, err)
	}
	text := transform.NewReader(content, unicode.BOMOverride(transform.Nop))
	f := &file{name: source.Name, order: order, tally: tally, parser: parser{lengthField: o.LengthField, forwardedFor: o.ForwardedFor}}
	f.lines = bufio.NewReaderSize(&lineEnds{Reader: text}, bufferSize)
	sample, _ := f.lines.Peek(bufferSize) // the next read meets the same error
	f.parser.habits = studyHabits(bytes.Clone(sample), o.LengthField)
	return f, nil
}

// advance reads up to the next request; ok is false at the end.
func (f *file) advance() (ok bool, _ error) {
	for {
		line, tooLong, err := f.readLine()
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF):
			f.tally.firstCutOff = cmp.Or(f.tally.firstCutOff, f.name)
			return false, nil
		case err != nil && !errors.Is(err, io.EOF):
			return false, fmt.Errorf("cannot read %s after line %d: %w", f.name, f.number, err)
		case err != nil && len(line) == 0:
			return false, nil
		}
		f.number++
		line = tidy(line)
		if len(line) == 0 || line[0] == '#' {
			continue
		}
		err = errLong
		if !tooLong {
			err = f.parser.parse(&f.next, line)
		}
		f.tally.count(f, line, err)
		if err == nil {
			return true, nil
		}
	}
}

func (f *file) readLine() (line []byte, tooLong bool, err error) {
	line, err = f.lines.ReadSlice('\n')
	if err == nil {
		return line, false, nil
	}
	for f.long = f.long[:0]; ; line, err = f.lines.ReadSlice('\n') {
		// A log that was truncated under its writer begins with a hole of any length.
		if len(f.long) == 0 {
			line = bytes.TrimLeft(line, "\x00")
		}
		tooLong = tooLong || len(f.long)+len(line) > longestLine
		if !tooLong {
			f.long = append(f.long, line...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return f.long, tooLong, err
		}
	}
}

// tidy takes off blanks, control characters and byte order marks, which joined files have in the middle too.
func tidy(line []byte) []byte {
	return bytes.TrimFunc(line, func(r rune) bool { return r <= ' ' || r == '\ufeff' })
}
