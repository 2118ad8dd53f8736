package configs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// largestFile holds several million address ranges.
const largestFile = 256 << 20

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, largestFile+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	if len(content) > largestFile {
		return nil, fmt.Errorf("%s is larger than %s", path, formatSize(largestFile))
	}
	return content, nil
}

var errNotText = errors.New("the file is not text; unpack it if it is compressed, and save it as UTF-8, or as UTF-16 with a byte order mark")

// decodeText takes a file as editors save it, and returns UTF-8 with plain line ends.
func decodeText(content []byte) (string, error) {
	const gzipStart = "\x1f\x8b"
	decoded, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(content))
	if err != nil || strings.Contains(decoded, "\x00") || strings.HasPrefix(decoded, gzipStart) {
		return "", errNotText
	}
	// Files that were joined have byte order marks in the middle too; DOS ends a file with Ctrl-Z.
	plain := strings.ReplaceAll(strings.TrimSuffix(decoded, "\x1a"), "\ufeff", "")
	for _, lineEnd := range []string{"\r\r\n", "\r\n", "\r"} {
		plain = strings.ReplaceAll(plain, lineEnd, "\n")
	}
	return plain, nil
}

// excerpt shortens a piece of a file for an error.
func excerpt(s string) string {
	const longest = 60
	if len(s) > longest {
		return strings.ToValidUTF8(s[:longest], "") + "..."
	}
	return s
}

// stamp differs after any change to a file, a swap of a link on its path included. A missing file has
// the zero stamp, and so has a pipe, which can be read only once.
type stamp struct {
	inode             uint64
	size              int64
	modified, changed unix.Timespec
}

func stampOf(path string) stamp {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return stamp{}
	}
	return stamp{inode: stat.Ino, size: stat.Size, modified: stat.Mtim, changed: stat.Ctim}
}

// idOf is zero for a file that is missing.
func idOf(path string) fileID {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	return fileID{stat.Dev, stat.Ino}
}

// isBeingWritten reports whether a process has the file open for writing, in which case the kernel
// refuses a read lease. It cannot tell for another user's file, or on every file system.
func isBeingWritten(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd) // which ends the lease
	// These file systems refuse a lease even when nobody writes.
	remote := []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}
	var system unix.Statfs_t
	if unix.Fstatfs(fd, &system) != nil || slices.Contains(remote, uint32(system.Type)) {
		return false
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}
