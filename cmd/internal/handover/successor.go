package handover

import (
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Successor is a process that has taken over.
type Successor struct {
	PID int
	// Ended gets nil if it exits with status 0, as after a stop or a further upgrade, and else how it died.
	Ended <-chan error
}

// childInfo is the start of the kernel's siginfo_t for a child, which unix.Siginfo does not spell out.
type childInfo struct {
	_, _, code   int32
	_            [0]uintptr
	_, _, status int32
}

// awaitEnd leaves the child unreaped. When this process exits, the service manager inherits it and learns how it ended.
func awaitEnd(pid int) error {
	const exited = 1 // CLD_EXITED
	var info unix.Siginfo
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil)
	}
	child := (*childInfo)(unsafe.Pointer(&info))
	switch {
	case err != nil:
		return err
	case child.code != exited:
		return fmt.Errorf("signal: %v", syscall.Signal(child.status))
	case child.status != 0:
		return fmt.Errorf("exit status %d", child.status)
	}
	return nil
}
