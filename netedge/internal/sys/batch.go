package sys

import (
	"cmp"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// BatchSize is the most calls that a Batch holds.
const BatchSize = 128

// From linux/io_uring.h.
const (
	opSend, opRecv = 26, 27
	// A kernel that knows these two (5.19) also fails a call with MSG_DONTWAIT rather than parking it.
	setupSubmitAll, setupCooperative = 1 << 7, 1 << 8
	enterGetEvents                   = 1
	submissionsOffset                = 0x10000000
)

type ringParameters struct {
	submissions, completions, flags uint32
	_                               [7]uint32
	submit, complete                ringOffsets
}

type ringOffsets struct {
	head, tail, mask, size uint32
	// Of these, the submission ring has its array third, and the completion ring its entries second.
	further [6]uint32
}

type submission struct {
	operation       uint8
	_               [3]uint8
	fd              int32
	_, address      uint64
	size, sendFlags uint32
	index           uint64
	_               [3]uint64
}

type completion struct {
	index  uint64
	result int32
	_      uint32
}

type call struct {
	operation uint8
	fd        int32
	flags     uint32
	buffer    []byte
}

func (c *call) make() (int, unix.Errno) {
	if c.operation == opRecv {
		return Recv(int(c.fd), c.buffer)
	}
	return send(int(c.fd), c.buffer, uintptr(c.flags))
}

// Batch makes many sends and receives in one system call, through io_uring. None of them waits, so nothing
// is in flight between two runs. The zero value makes a system call for each.
type Batch struct {
	calls   []call
	results [BatchSize]int32

	ring                       int
	maps                       [2][]byte
	submitted, ready, consumed *uint32
	submissions                *[BatchSize]submission
	completions                *[2 * BatchSize]completion
}

// UseRing fails where io_uring is old, switched off or filtered, as in most containers. The batch works regardless.
func (b *Batch) UseRing() error {
	p := ringParameters{flags: setupSubmitAll | setupCooperative}
	fd, _, errno := syscall.RawSyscall(unix.SYS_IO_URING_SETUP, BatchSize, uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return errno
	}
	b.ring = int(fd)
	array, entries := p.submit.further[2], p.complete.further[1]
	size := max(int(array)+4*BatchSize, int(entries)+int(unsafe.Sizeof(*b.completions)))
	const access, sharing = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_POPULATE
	var ringErr, submissionsErr error
	b.maps[0], ringErr = unix.Mmap(b.ring, 0, size, access, sharing)
	b.maps[1], submissionsErr = unix.Mmap(b.ring, submissionsOffset, int(unsafe.Sizeof(*b.submissions)), access, sharing)
	if err := cmp.Or(ringErr, submissionsErr); err != nil {
		b.closeRing()
		return err
	}
	at := func(offset uint32) unsafe.Pointer { return unsafe.Pointer(&b.maps[0][offset]) }
	b.submitted, b.ready, b.consumed = (*uint32)(at(p.submit.tail)), (*uint32)(at(p.complete.tail)), (*uint32)(at(p.complete.head))
	b.submissions, b.completions = (*[BatchSize]submission)(unsafe.Pointer(&b.maps[1][0])), (*[2 * BatchSize]completion)(at(entries))
	for i := range uint32(BatchSize) {
		*(*uint32)(at(array + 4*i)) = i
	}
	return nil
}

// HasRing reports whether a run is one system call.
func (b *Batch) HasRing() bool { return b.submissions != nil }

// Close gives the ring up.
func (b *Batch) Close() {
	if b.HasRing() {
		b.closeRing()
	}
}

func (b *Batch) closeRing() {
	for _, mapping := range b.maps {
		_ = unix.Munmap(mapping) // fails only for one that was never made
	}
	Close(b.ring)
	b.maps, b.submissions = [2][]byte{}, nil
}

// Send adds a write to the next run.
func (b *Batch) Send(fd int32, p []byte) { b.calls = append(b.calls, call{opSend, fd, 0, p}) }

// SendLast is Send for bytes that are to wait in the kernel for the shutdown that follows, and leave in one packet with it.
func (b *Batch) SendLast(fd int32, p []byte) {
	b.calls = append(b.calls, call{opSend, fd, unix.MSG_MORE, p})
}

// Recv adds a read to the next run.
func (b *Batch) Recv(fd int32, p []byte) { b.calls = append(b.calls, call{opRecv, fd, 0, p}) }

// Result is that of the last run's call i.
func (b *Batch) Result(i int) (int, unix.Errno) {
	if b.results[i] < 0 {
		return 0, unix.Errno(-b.results[i])
	}
	return int(b.results[i]), 0
}

// Run makes the calls that were added.
func (b *Batch) Run() {
	made := 0
	if b.HasRing() && len(b.calls) > 1 {
		made = b.runInRing()
	}
	for i := made; i < len(b.calls); i++ {
		n, errno := b.calls[i].make()
		b.results[i] = int32(n)
		if errno != 0 {
			b.results[i] = -int32(errno)
		}
	}
	b.calls = b.calls[:0]
}

// runInRing returns how many calls it made, which is less than all if the kernel lacks memory or refuses.
func (b *Batch) runInRing() (made int) {
	first := *b.submitted
	for i, c := range b.calls {
		b.submissions[(first+uint32(i))%BatchSize] = submission{
			operation: c.operation, fd: c.fd, address: uint64(uintptr(unsafe.Pointer(unsafe.SliceData(c.buffer)))), size: uint32(len(c.buffer)),
			sendFlags: c.flags | unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL, index: uint64(i),
		}
	}
	atomic.StoreUint32(b.submitted, first+uint32(len(b.calls)))
	made = b.enter(len(b.calls), 0)
	if made < len(b.calls) {
		atomic.StoreUint32(b.submitted, first+uint32(made))
	}
	// A call that failed may be reported a moment later.
	next := *b.consumed
	for int(atomic.LoadUint32(b.ready)-next) < made {
		b.enter(0, made)
	}
	for i := range uint32(made) {
		done := &b.completions[(next+i)%uint32(len(b.completions))]
		b.results[done.index] = done.result
	}
	atomic.StoreUint32(b.consumed, next+uint32(made))
	return made
}

func (b *Batch) enter(submit, await int) (submitted int) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(b.ring), uintptr(submit), uintptr(await), enterGetEvents, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}
