package statedir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	lockWait   = 2 * time.Second
	lockSuffix = ".lock"
	// Patience is how long a caller who has other work waits for a disk.
	Patience = 3 * time.Second
)

// ErrStalled is the cause to give once Patience has run out.
var ErrStalled = errors.New("the disk does not answer")

// IsDiskFault tells a disk that is full, read-only or failing from a mistake in the settings.
func IsDiskFault(err error) bool {
	return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EROFS) || errors.Is(err, unix.EIO)
}

// IsMissing reports an error that says that there is no such file.
func IsMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

// Lock keeps other processes from the file at path until unlock is called or this process ends.
// The lock is on a file beside it, since Replace gives path a new inode.
func Lock(path string) (unlock func(), err error) { return lock(path, lockWait) }

// Claim is Lock for a file that has one owner for life. It fails at once while another has the file.
// remove deletes the file and its lock.
func Claim(path string) (release, remove func(), err error) {
	release, err = lock(path, 0)
	return release, func() {
		_ = os.Remove(path) // if it stays, it is claimed again
		_ = os.Remove(path + lockSuffix)
		release()
	}, err
}

func lock(path string, wait time.Duration) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path+lockSuffix, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(wait); ; time.Sleep(time.Millisecond) {
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return func() {
				_ = unix.Flock(int(f.Fd()), unix.LOCK_UN) // a child between fork and exec would keep it past the close
				f.Close()
			}, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || !time.Now().Before(deadline) {
			f.Close()
			return nil, fmt.Errorf("locking %s: %w", path, err)
		}
	}
}

// Open opens a regular file for reading. A named pipe in its place would block for ever.
func Open(path string) (*os.File, fs.FileInfo, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// Read returns the content of a regular file.
func Read(path string) ([]byte, error) {
	f, _, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

// Replace gives the file at path new content, durably. The caller holds its lock.
func Replace(path string, content []byte) error {
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	// The new content is in place, so a caller must not take it for unsaved. Some file systems cannot sync a folder.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
	return nil
}

// SetAside copies a damaged file, which may then be replaced. The caller holds its lock.
func SetAside(path string) error {
	content, err := Read(path)
	if IsMissing(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return Replace(path+".damaged", content)
}

// Append writes at the end of a file, durably or not at all. The caller holds its lock.
// Then it overwrites the file's note of its own length, by which a reader knows that it was cut short.
// That comes last, so that a crash never leaves it too high.
func Append(path string, end int64, added []byte, noteAt int, note []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteAt(added, end)
	if err := errors.Join(err, f.Sync()); err != nil {
		return errors.Join(err, f.Truncate(end))
	}
	_, _ = f.WriteAt(note, int64(noteAt)) // the older note is still true
	return nil
}

// CheckVersion fails if the content begins like the header, which ends in a version, but with another one.
// Such a file is not damaged, and must be left to the Seawall that wrote it.
func CheckVersion(content []byte, header string) error {
	var version, own int
	var kind string
	_, _ = fmt.Sscanf(header, "seawall %s %d", &kind, &own) // it is a constant
	if _, err := fmt.Sscanf(string(content[:min(len(content), 64)]), "seawall "+kind+" %d", &version); err == nil && version != own {
		return fmt.Errorf("%w: it does not begin with %q; mend or remove it", ErrVersion, header)
	}
	return nil
}

// ErrVersion is the error of CheckVersion.
var ErrVersion = errors.New("the file is of another version")
