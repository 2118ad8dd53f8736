package spool

import (
	"cmp"
	"errors"
	"io"
	"math"
	"sync"

	"golang.org/x/sys/unix"

	"seawall/netedge/offload"
)

// memorySize is the most that a queue keeps in memory by choice.
const memorySize = 32 << 10

// chunk holds a queue's memory and one more piece, on their way to the disk or from it.
type chunk [memorySize + 128<<10]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// Offloader suspends a request while work runs in the pool. A netedge.Conn is one.
type Offloader interface {
	Offload(pool *offload.Pool, work func()) error
}

// ErrBudget means that the store's budget is spent.
var ErrBudget = errors.New("the spool is full")

// ErrShare means that the queues with a cap hold all of the budget that they may.
var ErrShare = errors.New("the spool's share for replies is full")

// errRingFull means that the queue is at its own cap.
var errRingFull = errors.New("the queue is at its cap")

// Queue is a first-in, first-out run of bytes: those in its file, then those in memory.
// The zero value keeps to memory. Room, Peek and ReadAt may suspend the request.
type Queue struct {
	store *Store
	conn  Offloader
	// ring is the size at which the file wraps round, and so the queue's cap.
	ring int64

	fd          int
	hasFile     bool
	read, wrote int64 // positions in the file, before wrapping
	reserved    int64

	memory []byte
	taken  int // bytes at the start of memory that have left the queue
	// borrowed is behind memory while that holds more than memorySize, and own is the buffer it replaced.
	borrowed *chunk
	own      []byte
}

// Use lets the queue spill up to limit bytes to the store; a limit of zero is none.
func (q *Queue) Use(store *Store, limit int64, conn Offloader) {
	q.store, q.ring, q.conn = store, cmp.Or(limit, math.MaxInt64), conn
}

func (q *Queue) capped() bool { return q.ring != math.MaxInt64 }

// Len returns the number of bytes held.
func (q *Queue) Len() int64 { return q.wrote - q.read + int64(len(q.memory)-q.taken) }

// OnDisk reports whether the queue holds part of the budget.
func (q *Queue) OnDisk() bool { return q.reserved > 0 }

// Append copies the bytes to memory. The next Room moves an excess to the disk.
func (q *Queue) Append(p []byte) {
	held := q.memory[q.taken:]
	if len(held)+len(p) > memorySize && q.borrowed == nil {
		q.borrowed, q.own = chunks.Get().(*chunk), q.memory
		q.memory, q.taken = append(q.borrowed[:0], held...), 0
	}
	if q.taken > 0 && len(p) > 0 {
		q.memory, q.taken = append(q.memory[:0], held...), 0
	}
	q.memory = append(q.memory, p...)
}

// Room returns nil if the queue should be given more, and otherwise why not.
func (q *Queue) Room() error {
	for q.borrowed != nil {
		if err := q.spill(); err != nil {
			return err
		}
	}
	return nil
}

// Overflows reports whether Room would turn to the disk.
func (q *Queue) Overflows() bool { return q.borrowed != nil }

// Claim sets disk aside for all that the queue holds and so many bytes more, or for none of it. It takes at
// most a quarter of what is left of the share, so that large claims leave room for small ones.
func (q *Queue) Claim(coming int64) error {
	size := q.Len() + coming
	if q.store == nil || size > q.ring {
		return errRingFull
	}
	if !q.store.shareHolds(4 * size) {
		return ErrShare
	}
	if err := q.store.reserve(size, true); err != nil {
		return err
	}
	q.reserved += size
	return nil
}

// Starved reports whether a failure of Room is the store's, rather than this queue's own cap.
func Starved(err error) bool { return err != nil && !errors.Is(err, errRingFull) }

// spill writes as much of memory as fits before the file wraps round.
func (q *Queue) spill() error {
	if q.store == nil || q.wrote-q.read == q.ring {
		return errRingFull
	}
	at := q.wrote % q.ring
	size := min(int64(len(q.memory)-q.taken), q.ring-at, q.ring-(q.wrote-q.read))
	if at+size > q.reserved {
		if err := q.store.reserve(at+size-q.reserved, q.capped()); err != nil {
			return err
		}
		q.reserved = at + size
	}
	n, err := q.onDisk(func() (int, error) { return q.writeFile(q.memory[q.taken:][:size], at) })
	if !q.hasFile { // or it would be evicted for space that it does not have
		q.store.release(q.reserved, q.capped())
		q.reserved = 0
	}
	q.wrote += int64(n)
	q.dropMemory(n)
	return err
}

func (q *Queue) onDisk(call func() (int, error)) (n int, err error) {
	if notRun := q.conn.Offload(&q.store.disk, func() { n, err = call() }); notRun != nil {
		return 0, notRun
	}
	return max(n, 0), err
}

func (q *Queue) writeFile(p []byte, at int64) (int, error) {
	if !q.hasFile {
		fd, err := q.store.open()
		if err != nil {
			return 0, err
		}
		q.fd, q.hasFile = fd, true
	}
	return unix.Pwrite(q.fd, p, at)
}

func (q *Queue) dropMemory(n int) {
	q.taken += n
	if held := q.memory[q.taken:]; q.borrowed != nil && len(held) <= memorySize {
		q.memory, q.taken = append(q.own[:0], held...), 0
		chunks.Put(q.borrowed)
		q.borrowed, q.own = nil, nil
	}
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
	size := min(int64(len(buffer)), int64(len(chunk{})), q.wrote-position, q.ring-at)
	if n, _ := unix.Preadv2(q.fd, [][]byte{buffer[:size]}, at, unix.RWF_NOWAIT); n > 0 {
		return buffer[:n], nil
	}
	// The buffer may be the loop's, which other requests use meanwhile.
	private := chunks.Get().(*chunk)
	defer chunks.Put(private)
	n, err := q.onDisk(func() (int, error) { return unix.Pread(q.fd, private[:size], at) })
	if n == 0 {
		return nil, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	return buffer[:copy(buffer, private[:n])], nil
}

// Advance removes n bytes that Peek returned.
func (q *Queue) Advance(n int) {
	if q.read == q.wrote {
		q.dropMemory(n)
		return
	}
	q.read += int64(n)
	if q.read == q.wrote {
		q.read, q.wrote = 0, 0 // a reader that keeps up reuses the same pages
	}
}

// ReadAt reads without removing; offset 0 is the oldest byte.
func (q *Queue) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && q.read+offset+int64(n) < q.wrote {
		piece, err := q.readFile(p[n:], q.read+offset+int64(n))
		if err != nil {
			return n, err
		}
		n += len(piece)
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
	if q.store == nil && len(q.memory) == 0 {
		return
	}
	// Closing frees the file's pages, which takes milliseconds for a large one.
	if fd := q.fd; q.hasFile && !q.store.disk.Submit(func() { _ = unix.Close(fd) }) {
		_ = unix.Close(fd) // an unlinked file has nothing to lose
	}
	if q.reserved > 0 {
		q.store.release(q.reserved, q.capped())
	}
	q.dropMemory(len(q.memory) - q.taken)
	*q = Queue{memory: q.memory[:0]}
}
