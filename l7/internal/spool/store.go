// Package spool holds bytes between a fast side and a slow one: a little in memory, the rest in an
// unlinked file, within a budget that all queues share.
//
// File calls run in a pool while the request waits. Only a read that the page cache can answer is made on the loop.
package spool

import (
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"seawall/netedge/offload"
)

// Store is the disk budget. Its settings may change while queues hold space.
type Store struct {
	dir         atomic.Pointer[string]
	fault       atomic.Pointer[error]
	limit, used atomic.Int64
	// usedByCapped is the part of used that queues with a cap hold. Those can do without the disk, so
	// they leave a quarter of the budget to the others.
	usedByCapped atomic.Int64
	disk         offload.Pool
}

// Configure sets the folder and the budget; a limit of zero is none. They hold even after an error, since the folder may be mended.
func (s *Store) Configure(dir string, limit int64) error {
	if dir == "" {
		dir = os.TempDir()
	}
	if s.dir.Swap(&dir) == nil {
		s.disk.Workers, s.disk.Queue = 16, 4096
	}
	s.limit.Store(limit)
	fd, err := s.open()
	if err != nil {
		return s.Fault()
	}
	return unix.Close(fd)
}

// Fault says why the last file could not be made, or returns nil.
func (s *Store) Fault() error {
	cause := s.fault.Load()
	if cause == nil {
		return nil
	}
	return fmt.Errorf("cannot spool to %s, so a request body over %d KiB gets 503 unless it is streamed (--body stream), "+
		"and a slow reader holds its upstream; name a usable folder with --spool-dir: %w", *s.dir.Load(), memorySize>>10, *cause)
}

func (s *Store) open() (int, error) {
	fd, err := openUnlinked(*s.dir.Load())
	if err != nil {
		s.fault.Store(&err)
		return fd, err
	}
	s.fault.Store(nil)
	return fd, nil
}

// Used returns the bytes that queues hold on disk.
func (s *Store) Used() int64 { return s.used.Load() }

// Fits reports whether size bytes could ever be held.
func (s *Store) Fits(size int64) bool {
	limit := s.limit.Load()
	return limit == 0 || size <= limit || size <= memorySize
}

func shareOf(limit int64) int64 { return limit - limit/4 }

func (s *Store) shareHolds(size int64) bool {
	limit := s.limit.Load()
	return limit == 0 || s.usedByCapped.Load()+size <= shareOf(limit)
}

func (s *Store) reserve(size int64, capped bool) (err error) {
	limit := s.limit.Load()
	if s.used.Add(size) > limit {
		err = ErrBudget
	}
	if capped && s.usedByCapped.Add(size) > shareOf(limit) {
		err = ErrShare
	}
	if err == nil || limit == 0 {
		return nil
	}
	s.release(size, capped)
	return err
}

func (s *Store) release(size int64, capped bool) {
	s.used.Add(-size)
	if capped {
		s.usedByCapped.Add(-size)
	}
}

func openUnlinked(dir string) (int, error) {
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != unix.EOPNOTSUPP && err != unix.EISDIR { //nolint:errorlint // a bare errno
		return fd, err
	}
	// This file system has no O_TMPFILE.
	file, err := os.CreateTemp(dir, "seawall-spool-")
	if err != nil {
		return -1, err
	}
	defer file.Close()
	if err = os.Remove(file.Name()); err != nil {
		return -1, err
	}
	return unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
}
