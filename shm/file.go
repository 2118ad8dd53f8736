package shm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// openLocked returns a sound file at o.Path and its header, with the set-up lock held.
func openLocked(o Options) (*os.File, header, error) {
	// A turn is repeated only after this process or another has replaced the file.
	for range 8 {
		f, err := os.OpenFile(o.Path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
		if errors.Is(err, unix.ELOOP) {
			return nil, header{}, errors.New("it is a symbolic link")
		}
		if err != nil {
			return nil, header{}, err
		}
		h, ok, err := prepare(f, o)
		if ok {
			return f, h, nil
		}
		f.Close()
		if err != nil {
			return nil, header{}, err
		}
	}
	return nil, header{}, errors.New("other processes keep replacing it")
}

// prepare locks f and reads or creates its header. With neither ok nor an error, the path must be opened again.
func prepare(f *os.File, o Options) (h header, ok bool, err error) {
	if err := checkOwner(f); err != nil {
		return h, false, err
	}
	if err := waitLock(f, setupByte); err != nil {
		return h, false, err
	}
	info, err := f.Stat()
	if err != nil {
		return h, false, err
	}
	if named, err := os.Lstat(o.Path); err != nil || !os.SameFile(info, named) {
		return h, false, nil
	}
	if info.Size() == 0 {
		h, err = create(f, o)
		return h, err == nil, err
	}
	h, flaw := readHeader(f, info, o)
	switch {
	case errors.Is(flaw, errOtherLayout):
		o.Log.Warn("counter table replaced; counts start afresh", "file", o.Path, "cause", flaw.Error())
		return h, false, os.Remove(o.Path)
	case flaw != nil:
		aside := o.Path + ".damaged"
		o.Log.Warn("counter table set aside; counts start afresh", "file", o.Path, "cause", flaw.Error(), "moved_to", aside)
		return h, false, os.Rename(o.Path, aside)
	}
	if h.BootID != bootID() {
		h.startBoot()
		if _, err := f.WriteAt(h.encode(), 0); err != nil {
			return h, false, err
		}
	}
	err = reserve(f, o) // a copied file may have holes
	return h, err == nil, err
}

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
		return h, errors.Join(err, f.Truncate(0))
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
