package configs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf16"

	"golang.org/x/sys/unix"
)

// largestFile holds several million address ranges.
const largestFile = 256 << 20

// readText reads a file as editors save it, and returns UTF-8 with plain line ends.
func readText(path string) (string, error) {
	content, err := readFile(path)
	if err != nil {
		return "", err
	}
	decoded, err := decodeText(content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return decoded, nil
}

func readFile(path string) ([]byte, error) {
	var content []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, largestFile+1))
	}
	if pathError := new(fs.PathError); errors.As(err, &pathError) {
		return nil, fmt.Errorf("cannot read %s: %w", path, pathError.Err)
	}
	if len(content) > largestFile {
		return nil, fmt.Errorf("%s is larger than %s", path, formatSize(largestFile))
	}
	return content, err
}

func decodeText(content []byte) (string, error) {
	switch {
	case bytes.HasPrefix(content, []byte{0x1f, 0x8b}), bytes.HasPrefix(content, []byte("PK\x03\x04")):
		return "", errors.New("the file is compressed; unpack it first")
	case len(content) < 2:
	case content[0] == 0xff && content[1] == 0xfe, content[0] != 0 && content[1] == 0:
		content = fromUTF16(content, binary.LittleEndian)
	case content[0] == 0xfe && content[1] == 0xff, content[0] == 0 && content[1] != 0:
		content = fromUTF16(content, binary.BigEndian)
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return "", errors.New("the file is not text; save it as UTF-8")
	}
	// Files that were joined have byte order marks in the middle too; DOS ends a file with Ctrl-Z.
	plain := strings.ReplaceAll(strings.TrimSuffix(string(content), "\x1a"), "\ufeff", "")
	for _, lineEnd := range []string{"\r\r\n", "\r\n", "\r"} {
		plain = strings.ReplaceAll(plain, lineEnd, "\n")
	}
	return plain, nil
}

func fromUTF16(content []byte, order binary.ByteOrder) []byte {
	units := make([]uint16, len(content)/2)
	for i := range units {
		units[i] = order.Uint16(content[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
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

// isBeingWritten reports whether a process has the file open for writing, in which case the kernel
// refuses a read lease. It cannot tell for another user's file, or on every file system.
func isBeingWritten(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd) // which ends the lease
	var system unix.Statfs_t
	if unix.Fstatfs(fd, &system) != nil || isRemote(uint32(system.Type)) {
		return false
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}

// isRemote names the file systems that refuse a lease even when nobody writes.
func isRemote(magic uint32) bool {
	return magic == unix.NFS_SUPER_MAGIC || magic == unix.CIFS_SUPER_MAGIC || magic == unix.SMB2_SUPER_MAGIC
}
