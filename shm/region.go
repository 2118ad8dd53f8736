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
}

// Open maps the file, making it if it is missing and replacing it, with a warning, if it cannot be used.
func Open(o Options) (*Region, error) {
	if o.Size <= 0 {
		return nil, fmt.Errorf("a counter table cannot have %d bytes", o.Size)
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	r := new(Region)
	if o.Path == "" {
		if err := r.mapPrivate(o); err != nil {
			return nil, fmt.Errorf("counter table of %d bytes: %w", o.Size, err)
		}
	} else if err := r.mapFile(o); err != nil {
		return nil, fmt.Errorf("counter table %s: %w", o.Path, err)
	}
	started, mono := pairClocks()
	r.started, r.startedAt = started, mono+r.header.ClockOffset
	return r, nil
}

const readWrite = unix.PROT_READ | unix.PROT_WRITE

func (r *Region) mapPrivate(o Options) (err error) {
	r.header = newHeader(o)
	r.mem, err = unix.Mmap(-1, 0, headerSize+o.Size, readWrite, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	return err
}

func (r *Region) mapFile(o Options) (err error) {
	if r.file, r.header, err = openLocked(o); err != nil {
		return err
	}
	r.mem, err = unix.Mmap(int(r.file.Fd()), 0, headerSize+o.Size, readWrite, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return errors.Join(err, r.file.Close())
	}
	if err := r.attach(); err != nil {
		return errors.Join(err, unix.Munmap(r.mem), r.file.Close())
	}
	unlock(r.file, setupByte)
	return nil
}

// Body is the shared memory: aligned to 4096 bytes, and zero in a new file.
func (r *Region) Body() []byte { return r.mem[headerSize:] }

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
	return errors.Join(err, r.file.Close())
}
