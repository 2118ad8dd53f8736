// Package journal keeps lines of text in a file of the state folder, and adds to them without writing the rest again.
//
// The file is a header, a comment that gives the file's length, and the lines. It may have been saved by an
// editor, or without that comment.
package journal

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"seawall/counters/statedir"
)

const (
	notePrefix = "# length "
	noteFormat = notePrefix + "%012d\n"
	// The file is written afresh when it has this many lines more than twice those that count.
	spareLines = 1024
)

// File is not safe for concurrent use. Save needs the file's lock, and Load should have it.
type File struct {
	Path, Header string

	seen      fs.FileInfo // nil if there was no file
	lines     int
	isDamaged bool
	canAppend bool
}

// Changed reports whether the file differs from what was last loaded or saved.
func (f *File) Changed() bool {
	info, err := os.Stat(f.Path)
	if err != nil || f.seen == nil {
		return f.seen != nil || !statedir.IsMissing(err)
	}
	return !os.SameFile(info, f.seen) || !info.ModTime().Equal(f.seen.ModTime()) || info.Size() != f.seen.Size()
}

// IsDamaged reports whether the last Load found a flaw, and the file has not been saved since.
func (f *File) IsDamaged() bool { return f.isDamaged }

// Load offers each line to take, which reports whether it is whole. One that has no end may be cut short.
func (f *File) Load(take func(line string, hasEnd bool) bool) (flaw string, err error) {
	info, _ := os.Stat(f.Path) // Read has the error
	content, err := statedir.Read(f.Path)
	if statedir.IsMissing(err) {
		f.seen, f.lines, f.isDamaged, f.canAppend = nil, 0, false, false
		return "", nil
	}
	if err != nil {
		return "", err
	}
	if flaw, err = f.Parse(content, take); err != nil {
		return "", fmt.Errorf("%s: %w", f.Path, err)
	}
	f.seen = info
	return flaw, nil
}

// Parse is Load for content that has been read.
func (f *File) Parse(content []byte, take func(line string, hasEnd bool) bool) (flaw string, err error) {
	number, isHeaded := 0, false
	for raw := range strings.Lines(string(bytes.TrimPrefix(content, []byte("\ufeff")))) {
		number++
		line := strings.TrimSpace(raw)
		length, _ := strconv.Atoi(strings.TrimPrefix(line, notePrefix))
		switch {
		case strings.HasPrefix(line, notePrefix) && length > len(content):
			flaw = fmt.Sprintf("it is %d bytes long, and was %d", len(content), length)
		case line == "" || line[0] == '#':
		case line == f.Header:
			isHeaded = true
		case take(line, strings.HasSuffix(raw, "\n")):
		default:
			if err := statedir.CheckVersion([]byte(line), f.Header); err != nil && !isHeaded {
				return "", err
			}
			flaw = cmp.Or(flaw, fmt.Sprintf("line %d cannot be read", number))
		}
	}
	if !isHeaded {
		flaw = fmt.Sprintf("it does not begin with %q", f.Header)
	}
	f.lines, f.isDamaged = number, flaw != ""
	f.canAppend = !f.isDamaged && bytes.HasSuffix(content, []byte("\n")) && f.beginsAsWritten(content)
	return flaw, nil
}

func (f *File) beginsAsWritten(content []byte) bool {
	head := f.head(0)
	return bytes.HasPrefix(content, []byte(f.Header+"\n"+notePrefix)) && bytes.IndexByte(content[len(f.Header)+1:], '\n') == len(head)-len(f.Header)-2
}

func (f *File) head(length int) []byte { return fmt.Appendf(nil, "%s\n"+noteFormat, f.Header, length) }

// Save adds lines. Where it cannot, or the file has grown far beyond the count that matter, it writes all in its place.
func (f *File) Save(added []byte, count int, all func() []byte) error {
	if !f.canAppend || f.lines > 2*count+spareLines {
		return f.Rewrite(all())
	}
	if len(added) == 0 {
		return nil
	}
	end := f.seen.Size()
	if err := statedir.Append(f.Path, end, added, len(f.Header)+1, fmt.Appendf(nil, noteFormat, end+int64(len(added)))); err != nil {
		return err
	}
	return f.saved(f.lines, added, end+int64(len(added)))
}

// Rewrite replaces the file.
func (f *File) Rewrite(lines []byte) error {
	if f.isDamaged {
		if err := statedir.SetAside(f.Path); err != nil {
			return err
		}
	}
	size := len(f.head(0)) + len(lines)
	if err := statedir.Replace(f.Path, append(f.head(size), lines...)); err != nil {
		return err
	}
	return f.saved(0, lines, int64(size))
}

func (f *File) saved(before int, lines []byte, size int64) (err error) {
	f.seen, err = os.Stat(f.Path)
	if err == nil && f.seen.Size() != size {
		err = fmt.Errorf("%s was changed while it was being saved", f.Path)
	}
	f.lines, f.isDamaged, f.canAppend = before+bytes.Count(lines, []byte("\n")), false, err == nil
	return err
}
