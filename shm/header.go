package shm

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

const (
	headerSize    = 4096
	headerVersion = 1
	magic         = "SEAWALL\x00"
)

// header is the start of the file, little-endian, followed by its xxhash.
type header struct {
	Magic         [8]byte
	HeaderVersion uint32
	BodyVersion   uint32
	BodySize      uint64
	Seed          uint64
	NodeID        uint64
	BootID        uint64
	ClockOffset   int64 // Unix time minus CLOCK_MONOTONIC, fixed once per boot
}

// usedOffset is where one byte per column says that the body may hold something of that column's.
// It lies outside the checksum, since it changes while other processes are attached.
const usedOffset = 128

// errOtherLayout marks a sound file that was made for another version or size.
var errOtherLayout = errors.New("it was made for another version or size")

func newHeader(o Options) header {
	var random [16]byte
	_, _ = rand.Read(random[:]) // never fails
	h := header{
		HeaderVersion: headerVersion,
		BodyVersion:   o.Version,
		BodySize:      uint64(o.Size),
		Seed:          binary.LittleEndian.Uint64(random[:]),
		NodeID:        binary.LittleEndian.Uint64(random[8:]),
	}
	copy(h.Magic[:], magic)
	h.startBoot()
	return h
}

func (h *header) startBoot() {
	h.BootID = bootID()
	h.ClockOffset = time.Now().UnixNano() - monotonic()
}

func (h header) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, h) // fails only for types of no fixed size
	return binary.LittleEndian.AppendUint64(b, xxhash.Sum64(b))
}

// decodeHeader checks the start of a file of fileSize bytes against what o asks for.
func decodeHeader(b []byte, fileSize int64, o Options) (header, error) {
	var h header
	n, err := binary.Decode(b, binary.LittleEndian, &h)
	switch {
	case err != nil || len(b) < n+8 || string(h.Magic[:]) != magic:
		return h, errors.New("it has no Seawall header")
	case h.HeaderVersion != headerVersion:
		return h, fmt.Errorf("its header has version %d, not %d", h.HeaderVersion, headerVersion)
	case binary.LittleEndian.Uint64(b[n:]) != xxhash.Sum64(b[:n]):
		return h, errors.New("its header fails the checksum")
	case uint64(fileSize) != headerSize+h.BodySize:
		return h, fmt.Errorf("it is %d bytes long, and its header says %d", fileSize, headerSize+h.BodySize)
	case h.BodyVersion != o.Version || h.BodySize != uint64(o.Size):
		return h, errOtherLayout
	}
	return h, nil
}

// bootID is zero where /proc is hidden.
func bootID() uint64 {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return 0
	}
	return xxhash.Sum64(id)
}

func monotonic() int64 {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts) // every Linux has this clock
	return ts.Nano()
}

// pairClocks reads Go's clock and CLOCK_MONOTONIC at one moment. It keeps the closest of several tries,
// so that a thread descheduled between the two reads does not set this process apart from the others.
func pairClocks() (at time.Time, mono int64) {
	best := time.Duration(1<<63 - 1)
	for range 8 {
		before := time.Now()
		m := monotonic()
		if gap := time.Since(before); gap < best {
			best, at, mono = gap, before.Add(gap/2), m
		}
	}
	return at, mono
}
