package accesslog

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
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

// stickyReader repeats an error, which a look ahead would otherwise swallow.
type stickyReader struct {
	io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.Reader.Read(p)
	}
	return n, s.err
}

// returnsAsLineEnds reads a file whose lines end in CR alone.
type returnsAsLineEnds struct{ io.Reader }

func (r returnsAsLineEnds) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for i, c := range p[:n] {
		if c == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}

// decode takes off compression and encodings, which it tells by the first bytes.
func decode(source io.Reader) (*bufio.Reader, error) {
	const mostLayers = 4
	for range mostLayers {
		r := bufio.NewReaderSize(&stickyReader{Reader: source}, bufferSize)
		start, _ := r.Peek(bufferSize)
		begins := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
		switch {
		case begins("\x1f\x8b"):
			var err error
			if source, err = gzip.NewReader(r); err != nil {
				return nil, err
			}
		case begins("BZh"):
			source = bzip2.NewReader(r)
		case begins("\x28\xb5\x2f\xfd"), begins("\xfd7zXZ"), begins("PK\x03\x04"), begins("\x04\x22\x4d\x18"):
			return nil, errors.New("it is compressed, but not with gzip or bzip2; unpack it into a pipe, as in: zstdcat access.log.zst | seawall learn -")
		case begins("\xff\xfe"), len(start) > 3 && start[0] != 0 && start[1] == 0 && start[3] == 0:
			source = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(r)
		case begins("\xfe\xff"), len(start) > 3 && start[0] == 0 && start[1] != 0 && start[2] == 0:
			source = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(r)
		case bytes.IndexByte(start, '\n') < 0 && bytes.IndexByte(start, '\r') >= 0:
			source = returnsAsLineEnds{r}
		default:
			return r, nil
		}
	}
	return nil, errors.New("it is packed too many times over")
}

func openFile(source Source, order int, o *Options, tally *Tally) (f *file, err error) {
	f = &file{name: source.Name, order: order, tally: tally, parser: parser{forwardedFor: o.ForwardedFor}}
	if f.lines, err = decode(countingReader{source.Reader, &tally.Bytes}); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", f.name, err)
	}
	if o.LengthField >= 0 {
		sample, _ := f.lines.Peek(bufferSize)
		f.parser.lengthField, f.parser.unloggedHead = studyLengths(bytes.Clone(sample), o.LengthField)
	}
	return f, nil
}

// advance reads up to the next request; ok is false at the end.
func (f *file) advance() (ok bool, _ error) {
	for {
		line, tooLong, err := f.readLine()
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF):
			f.tally.cutOff(f.name)
			return false, nil
		case err != nil && !errors.Is(err, io.EOF):
			return false, fmt.Errorf("cannot read %s after line %d: %w", f.name, f.number, err)
		case err != nil && len(line) == 0:
			return false, nil
		}
		f.number++
		if line = tidy(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		if err = errLong; !tooLong {
			err = f.parser.parse(&f.next, line)
		}
		if f.tally.count(f, line, err); err == nil {
			return true, nil
		}
	}
}

func (f *file) readLine() (line []byte, tooLong bool, err error) {
	if line, err = f.lines.ReadSlice('\n'); err == nil {
		return line, false, nil
	}
	for f.long = f.long[:0]; ; line, err = f.lines.ReadSlice('\n') {
		// A log that was truncated under its writer begins with a hole of any length.
		if len(f.long) == 0 {
			line = bytes.TrimLeft(line, "\x00")
		}
		if tooLong = tooLong || len(f.long)+len(line) > longestLine; !tooLong {
			f.long = append(f.long, line...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return f.long, tooLong, err
		}
	}
}

// tidy takes off blanks, control characters and byte order marks, which joined files have in the middle too.
func tidy(line []byte) []byte {
	for len(line) > 0 && line[len(line)-1] <= ' ' {
		line = line[:len(line)-1]
	}
	for len(line) > 0 {
		if line[0] <= ' ' {
			line = line[1:]
		} else if line[0] == 0xef && bytes.HasPrefix(line, []byte("\ufeff")) {
			line = line[len("\ufeff"):]
		} else {
			break
		}
	}
	return line
}
