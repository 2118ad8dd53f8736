package shm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	draftSuffix   = ".new"
	damagedSuffix = ".damaged"
)

var (
	errReplaced = errors.New("other processes keep replacing it")
	errInUse    = errors.New("it cannot be used, and another process has it open")
)

// openFile finds a sound file and its header, and holds the set-up lock.
func (r *Region) openFile(o Options) error {
	if o.Inherited != nil && r.adopt(o) {
		return nil
	}
	_ = os.Remove(o.Path + draftSuffix) // there is one only if its maker was killed
	err := r.openLocked(o)
	if errors.Is(err, errInUse) {
		o.Path, r.isDraft = o.Path+draftSuffix, true
		err = r.openLocked(o)
	}
	if errors.Is(err, unix.ENOSPC) && os.Remove(r.path+damagedSuffix) == nil {
		o.Log.Warn("the damaged counter table is deleted, as there is no room for two", "file", r.path+damagedSuffix)
		err = r.openLocked(o)
	}
	return err
}

// adopt takes a predecessor's file if it fits, whatever has become of its name.
func (r *Region) adopt(o Options) bool {
	f, err := reopen(o.Inherited)
	if err != nil {
		return false
	}
	info, err := f.Stat()
	if err == nil {
		r.header, err = readHeader(f, info, o)
	}
	if err != nil || waitLock(f, setupByte) != nil {
		f.Close()
		return false
	}
	r.file = f
	return true
}

// reopen is not a dup, which would share the locks.
func reopen(f *os.File) (*os.File, error) {
	return os.OpenFile(fmt.Sprint("/proc/self/fd/", f.Fd()), os.O_RDWR, 0)
}

func (r *Region) openLocked(o Options) error {
	// A turn is repeated only after this process or another has replaced the file.
	for range 8 {
		f, err := os.OpenFile(o.Path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
		if errors.Is(err, unix.ELOOP) {
			return errors.New("it is a symbolic link")
		}
		if err != nil {
			return err
		}
		if r.header, err = r.prepare(f, o); err == nil {
			r.file = f
			return nil
		}
		f.Close()
		if !errors.Is(err, errReplaced) {
			return err
		}
	}
	return errReplaced
}

// prepare locks f and reads or creates its header.
func (r *Region) prepare(f *os.File, o Options) (h header, err error) {
	if err := checkOwner(f); err != nil {
		return h, err
	}
	if err := waitLock(f, setupByte); err != nil {
		return h, err
	}
	info, err := f.Stat()
	if err != nil {
		return h, err
	}
	if !isNamed(f, o.Path) {
		return h, errReplaced
	}
	if info.Size() == 0 {
		return create(f, o)
	}
	h, flaw := readHeader(f, info, o)
	if flaw != nil {
		r.flaw = flaw
		return h, discard(f, flaw, o)
	}
	if h.BootID != bootID() {
		h.startBoot()
		if _, err := f.WriteAt(h.encode(), 0); err != nil {
			return h, err
		}
	}
	return h, reserve(f, o) // a copied file may have holes
}

func isNamed(f *os.File, path string) bool {
	open, openErr := f.Stat()
	named, namedErr := os.Lstat(path)
	return openErr == nil && namedErr == nil && os.SameFile(open, named)
}

// discard makes room for a new file, unless another process uses this one.
func discard(f *os.File, flaw error, o Options) error {
	for column := range Columns {
		if isFree, _ := tryLock(f, column); !isFree {
			return errInUse
		}
	}
	if errors.Is(flaw, errOtherLayout) {
		o.Log.Warn(replacedWarning, "file", o.Path, "cause", flaw.Error())
		return cmp.Or(os.Remove(o.Path), errReplaced)
	}
	o.Log.Warn("counter table set aside; counts start afresh", "file", o.Path, "cause", flaw.Error(), "moved_to", o.Path+damagedSuffix)
	return cmp.Or(os.Rename(o.Path, o.Path+damagedSuffix), errReplaced)
}

const replacedWarning = "counter table replaced; counts start afresh"

func checkOwner(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	switch {
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case int(stat.Uid) != os.Geteuid():
		return fmt.Errorf("it belongs to user %d, and this process runs as user %d", stat.Uid, os.Geteuid())
	case stat.Nlink > 1:
		return errors.New("it has a second name (a hard link)")
	}
	return nil
}

func readHeader(f *os.File, info os.FileInfo, o Options) (header, error) {
	if info.Mode().Perm()&0o077 != 0 {
		return header{}, fmt.Errorf("its mode %04o lets other users in", info.Mode().Perm())
	}
	b := make([]byte, usedOffset)
	n, err := f.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return header{}, err
	}
	return decodeHeader(b[:n], info.Size(), o)
}

func create(f *os.File, o Options) (header, error) {
	h := newHeader(o)
	if err := f.Chmod(0o600); err != nil {
		return h, err
	}
	if err := reserve(f, o); err != nil {
		return h, errors.Join(err, os.Remove(o.Path))
	}
	_, err := f.WriteAt(h.encode(), 0)
	return h, err
}

// reserve claims the file's space now: a full file system would otherwise be a SIGBUS under traffic.
func reserve(f *os.File, o Options) error {
	size := int64(headerSize + o.Size)
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Fallocate(int(f.Fd()), 0, 0, size)
	}
	if errors.Is(err, unix.EOPNOTSUPP) {
		err = appendZeros(f, size)
	}
	if err != nil {
		return fmt.Errorf("reserving %d bytes: %w", size, err)
	}
	return nil
}

func appendZeros(f *os.File, size int64) error {
	end, err := f.Seek(0, io.SeekEnd)
	zeros := make([]byte, 1<<16)
	for ; err == nil && end < size; end += int64(len(zeros)) {
		_, err = f.Write(zeros[:min(int64(len(zeros)), size-end)])
	}
	return err
}
