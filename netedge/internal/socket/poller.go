// Package socket moves bytes through the non-blocking sockets of one loop, in few system calls.
// It knows nothing of TLS, slots or deadlines.
package socket

import (
	"errors"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/sys"
)

const (
	// FirstGeneration leaves the lower ones to mark descriptors that are not Sockets.
	FirstGeneration = 2
	// busyWaitMillis is the longest that a busy loop waits without telling the Go scheduler.
	busyWaitMillis = 2
)

// Poller is an epoll instance and what its sockets share.
type Poller struct {
	// FellShort is called when the kernel has not taken all that a socket posted.
	FellShort func(fd int32)
	// KeepProcessor lets a busy loop hold on to its Go processor while it waits.
	KeepProcessor bool

	epoll      int
	generation uint32
	busy       bool // the last wait brought events
	batch      sys.Batch
	outbox     outbox
	ahead      readAhead
	pipes      pipePool
}

func (p *Poller) Open(withRing bool) (err error) {
	p.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err == nil && withRing {
		_ = p.batch.UseRing() // it only saves system calls
	}
	p.outbox.text = make([]byte, 0, outboxSize)
	return err
}

func (p *Poller) Close() {
	p.TrimPipes(true)
	p.batch.Close()
	sys.Close(p.epoll)
}

// Control is epoll_ctl. The descriptor's events carry the generation in their Pad.
func (p *Poller) Control(operation, fd int, events, generation uint32) error {
	return unix.EpollCtl(p.epoll, operation, fd, &unix.EpollEvent{Events: events, Fd: int32(fd), Pad: int32(generation)})
}

// Wait hides a busy loop's short waits from the Go scheduler. Otherwise the runtime's monitor takes
// the loop's processor away every 10 ms, and then wakes dozens of times.
func (p *Poller) Wait(buffer []unix.EpollEvent, millis int) []unix.EpollEvent {
	var n int
	var err error
	if millis == 0 || p.busy && p.KeepProcessor {
		n, err = sys.EpollWait(p.epoll, buffer, min(millis, busyWaitMillis))
	} else {
		n, err = unix.EpollWait(p.epoll, buffer, millis)
	}
	if err != nil && !errors.Is(err, unix.EINTR) {
		panic("netedge: epoll_wait: " + err.Error())
	}
	p.busy = n > 0 || err != nil
	return buffer[:max(n, 0)]
}
