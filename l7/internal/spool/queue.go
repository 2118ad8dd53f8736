package spool

import (
	"errors"
	"io"
	"math"

	"golang.org/x/sys/unix"
)

// memorySize is the most that a queue keeps in memory by choice.
const memorySize = 32 << 10

// ErrBudget means that the store's budget is spent.
var ErrBudget = errors.New("the spool is full")

// ErrShare means that the queues with a cap hold all of the budget that they may.
var ErrShare = errors.New("the spool's share for replies is full")

// errRingFull means that the queue is at its own cap.
var errRingFull = errors.New("the queue is at its cap")

// Queue is a first-in, first-out run of bytes: those in its file, then those in memory.
// The zero value keeps to memory.
type Queue struct {
	store *Store
	// ring is the size at which the file wraps round, and so the queue's cap.
	ring int64

	fd          int
	hasFile     bool
	read, wrote int64 // positions in the file, before wrapping
	reserved    int64

	memory []byte
	taken  int // bytes at the start of memory that have left the queue
	// trouble is why memory holds more than it should.
	trouble error
}

// Use lets the queue spill up to limit bytes to the store; a limit of zero is none.
func (q *Queue) Use(store *Store, limit int64) {
	if q.store, q.ring = store, limit; limit == 0 {
		q.ring = math.MaxInt64
	}
}

func (q *Queue) capped() bool { return q.ring != math.MaxInt64 }

// Len returns the number of bytes held.
func (q *Queue) Len() int64 { return q.wrote - q.read + int64(len(q.memory)-q.taken) }

// OnDisk reports whether the queue holds part of the budget.
func (q *Queue) OnDisk() bool { return q.reserved > 0 }

// Append always takes the bytes. What the file cannot take stays in memory, and Room then says so.
func (q *Queue) Append(p []byte) {
	if len(p) == 0 {
		return
	}
	if len(q.memory)-q.taken+len(p) > memorySize && q.spill() == nil {
		var n int
		n, q.trouble = q.writeFile(p)
		p = p[n:]
	}
	if q.taken > 0 && len(p) > 0 {
		q.memory, q.taken = append(q.memory[:0], q.memory[q.taken:]...), 0
	}
	q.memory = append(q.memory, p...)
}

// Room returns nil if the queue should be given more, and otherwise why not.
func (q *Queue) Room() error {
	if q.trouble != nil && len(q.memory)-q.taken > memorySize {
		return q.spill()
	}
	return nil
}

// Starved reports whether a failure of Room is the store's, rather than this queue's own cap.
func Starved(err error) bool { return err != nil && !errors.Is(err, errRingFull) }

func (q *Queue) spill() error {
	var n int
	n, q.trouble = q.writeFile(q.memory[q.taken:])
	q.dropMemory(n)
	return q.trouble
}

func (q *Queue) dropMemory(n int) {
	if q.taken += n; q.taken == len(q.memory) {
		q.memory, q.taken = q.memory[:0], 0
	}
}

func (q *Queue) writeFile(p []byte) (written int, err error) {
	for written < len(p) {
		if q.store == nil || q.wrote-q.read == q.ring {
			return written, errRingFull
		}
		at := q.wrote % q.ring
		size := min(int64(len(p)-written), q.ring-at, q.ring-(q.wrote-q.read))
		if err = q.grow(at + size); err != nil {
			return written, err
		}
		n, err := unix.Pwrite(q.fd, p[written:][:size], at)
		if err != nil {
			return written, err
		}
		written += n
		q.wrote += int64(n)
	}
	return written, nil
}

func (q *Queue) grow(size int64) (err error) {
	if size > q.reserved {
		if err = q.store.reserve(size-q.reserved, q.capped()); err != nil {
			return err
		}
		q.reserved = size
	}
	if !q.hasFile {
		q.fd, err = openUnlinked(*q.store.dir.Load())
		q.hasFile = err == nil
	}
	return err
}

// Peek returns some of the oldest bytes, read into buffer if they are on disk.
func (q *Queue) Peek(buffer []byte) ([]byte, error) {
	if q.read == q.wrote {
		return q.memory[q.taken:], nil
	}
	return q.readFile(buffer, q.read)
}

func (q *Queue) readFile(buffer []byte, position int64) ([]byte, error) {
	at := position % q.ring
	n, err := unix.Pread(q.fd, buffer[:min(int64(len(buffer)), q.wrote-position, q.ring-at)], at)
	if err == nil && n == 0 {
		err = io.ErrUnexpectedEOF
	}
	return buffer[:max(n, 0)], err
}

// Advance removes n bytes that Peek returned.
func (q *Queue) Advance(n int) {
	if q.read == q.wrote {
		q.dropMemory(n)
		return
	}
	if q.read += int64(n); q.read == q.wrote {
		q.read, q.wrote = 0, 0 // a reader that keeps up reuses the same pages
	}
}

// ReadAt reads without removing; offset 0 is the oldest byte.
func (q *Queue) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && q.read+offset+int64(n) < q.wrote {
		piece, err := q.readFile(p[n:], q.read+offset+int64(n))
		if n += len(piece); err != nil {
			return n, err
		}
	}
	if at := offset + int64(n) - (q.wrote - q.read); at >= 0 && at < int64(len(q.memory)-q.taken) {
		n += copy(p[n:], q.memory[q.taken+int(at):])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// Reset empties the queue and gives its disk space back.
func (q *Queue) Reset() {
	if q.hasFile {
		_ = unix.Close(q.fd) // an unlinked file has nothing to lose
	}
	if q.reserved > 0 {
		q.store.release(q.reserved, q.capped())
	}
	memory := q.memory[:0]
	if cap(memory) > 2*memorySize {
		memory = nil
	}
	*q = Queue{memory: memory}
}
