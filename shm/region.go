package shm

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Options says which file to map and what its body looks like.
type Options struct {
	Path    string // "" maps private memory
	Version uint32 // of the body's layout
	Size    int    // of the body, in bytes
	Log     *slog.Logger
	// Inherited is what a predecessor's Share returned for the same Path. The caller still closes it.
	Inherited *os.File
	// Tentative leaves it to the caller to Commit.
	Tentative bool
}

// Region is this process's attachment to a mapped file.
type Region struct {
	file      *os.File // nil for private memory
	mem       []byte
	header    header
	column    int
	inherited bool // the column still holds what an ended process left in it
	started   time.Time
	startedAt int64

	path    string
	log     *slog.Logger
	flaw    error // of the file that was found
	isDraft bool
}

// Open maps the file, making it if it is missing and replacing it, with a warning, if it cannot be used.
func Open(o Options) (*Region, error) {
	if o.Size <= 0 {
		return nil, fmt.Errorf("a counter table cannot have %d bytes", o.Size)
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	r := &Region{path: o.Path, log: o.Log}
	if o.Path == "" {
		if err := r.mapPrivate(o); err != nil {
			return nil, fmt.Errorf("counter table of %d bytes: %w", o.Size, err)
		}
	} else if err := r.mapFile(o); err != nil {
		return nil, fmt.Errorf("counter table %s: %w", o.Path, err)
	}
	started, mono := pairClocks()
	r.started, r.startedAt = started, mono+r.header.ClockOffset
	if !o.Tentative {
		r.Commit()
	}
	return r, nil
}

// Commit puts this process's file in the place of one that it could not use, and that another process still has.
func (r *Region) Commit() {
	if r.isDraft {
		r.log.Warn(replacedWarning, "file", r.path, "cause", r.flaw.Error())
		r.isDraft = os.Rename(r.path+draftSuffix, r.path) != nil // Warnings then tells of it
	}
}

// Share returns the file for a successor's Options, or nil if that has to go by its name.
func (r *Region) Share() *os.File {
	if r.file == nil {
		return nil
	}
	f, _ := reopen(r.file)
	return f
}

// Warnings says what was or is wrong with the file.
func (r *Region) Warnings() (warnings []string) {
	if r.flaw != nil && !errors.Is(r.flaw, errOtherLayout) {
		warnings = append(warnings, fmt.Sprintf("the counter table %s was damaged, so counts and automatic bans started afresh: %v", r.path, r.flaw))
	}
	if r.file != nil && !isNamed(r.file, r.path) {
		warnings = append(warnings, fmt.Sprintf("the counter table %s has been deleted or replaced; its counts outlive an upgrade, but not a restart", r.path))
	}
	return warnings
}

const readWrite = unix.PROT_READ | unix.PROT_WRITE

func (r *Region) mapPrivate(o Options) (err error) {
	r.header = newHeader(o)
	r.mem, err = unix.Mmap(-1, 0, headerSize+o.Size, readWrite, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	return err
}

func (r *Region) mapFile(o Options) (err error) {
	if err := r.openFile(o); err != nil {
		return err
	}
	r.mem, err = unix.Mmap(int(r.file.Fd()), 0, headerSize+o.Size, readWrite, unix.MAP_SHARED)
	if err != nil {
		return errors.Join(err, r.closeFile())
	}
	_ = unix.Madvise(r.mem, unix.MADV_RANDOM) // or on a disk one touch reads megabytes ahead
	for start, end := range r.Touched {
		_ = unix.Fadvise(int(r.file.Fd()), int64(headerSize+start), int64(end-start), unix.FADV_WILLNEED) // it only saves time
	}
	if err := r.attach(); err != nil {
		return errors.Join(err, unix.Munmap(r.mem), r.closeFile())
	}
	unlock(r.file, setupByte)
	return nil
}

// Body is the shared memory: aligned to 4096 bytes, and zero in a new file.
func (r *Region) Body() []byte { return r.mem[headerSize:] }

// Touched yields, in order, the stretches of the body that may hold anything but zeros. They begin at multiples of 512.
// Reading the rest would only bring it into memory.
func (r *Region) Touched(yield func(start, end int) bool) {
	size := int64(len(r.mem))
	for at := int64(headerSize); at < size; {
		// Private memory has no file, and costs nothing to read.
		start, err := r.file.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return
		}
		end, endErr := r.file.Seek(start, unix.SEEK_HOLE)
		if err != nil || endErr != nil || end <= at {
			start, end = at, size
		}
		if at = min(end, size); start >= at || !yield(int(start-headerSize), int(at-headerSize)) {
			return
		}
	}
}

// Column is this process's own, from 0 to Columns-1.
func (r *Region) Column() int { return r.column }

// Seed is a secret random number that lasts as long as the file.
func (r *Region) Seed() uint64 { return r.header.Seed }

// NodeID is a public random number that lasts as long as the file.
func (r *Region) NodeID() uint64 { return r.header.NodeID }

// Now is in nanoseconds, close to Unix time. It never jumps, and all attached processes agree on it.
func (r *Region) Now() int64 { return r.startedAt + int64(time.Since(r.started)) }

// Close detaches from the file, which stays. Blank private pages take the body's place, so a goroutine
// that still touches it neither crashes nor changes the file.
func (r *Region) Close() error {
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&r.mem[0]), uintptr(len(r.mem)), readWrite,
		unix.MAP_FIXED|unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if r.file == nil {
		return err
	}
	unlock(r.file, r.column) // a child between fork and exec would keep the lock past the close
	return errors.Join(err, r.closeFile())
}

func (r *Region) closeFile() error {
	if draft := r.path + draftSuffix; r.isDraft && isNamed(r.file, draft) {
		_ = os.Remove(draft) // or else the next start does
	}
	return r.file.Close()
}
