// Package sys makes the system calls of the request path.
//
// Every descriptor is non-blocking, so the calls skip the scheduler's bookkeeping for calls that
// may block. They return a bare errno and allocate nothing. They enter through package syscall, as
// the same entry in x/sys adds an assembly wrapper that shows in profiles.
package sys

import (
	"encoding/binary"
	"net/netip"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Recv reads from a socket.
func Recv(fd int, p []byte) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), 0, 0, 0)
	return int(n), errno
}

// Discard drops up to limit received bytes of a TCP socket without copying them.
func Discard(fd, limit int) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), 0, uintptr(limit), unix.MSG_TRUNC, 0, 0)
	return int(n), errno
}

// Send writes to a socket.
func Send(fd int, p []byte) (int, unix.Errno) { return send(fd, p, 0) }

func send(fd int, p []byte, flags uintptr) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags|unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

// SendParts writes three slices to a socket in one call.
func SendParts(fd int, parts *[3][]byte) (int, unix.Errno) {
	if len(parts[1])+len(parts[2]) == 0 {
		return Send(fd, parts[0])
	}
	var vectors [len(parts)]unix.Iovec
	for i, part := range parts {
		vectors[i].Base = unsafe.SliceData(part)
		vectors[i].SetLen(len(part))
	}
	message := unix.Msghdr{Iov: &vectors[0]}
	message.SetIovlen(len(vectors))
	n, _, errno := syscall.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	return int(n), errno
}

// Splice moves up to limit bytes between a socket and a pipe inside the kernel.
func Splice(from, to, limit int) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(limit),
		unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
	return int(n), errno
}

// Accept takes one connection from a TCP listener. An IPv4-mapped peer is unmapped.
func Accept(listener int) (fd int, peer netip.AddrPort, errno unix.Errno) {
	var raw unix.RawSockaddrInet6
	size := uint32(unix.SizeofSockaddrInet6)
	n, _, errno := syscall.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), uintptr(unsafe.Pointer(&raw)),
		uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
	if errno != 0 {
		return -1, peer, errno
	}
	addr := netip.AddrFrom16(raw.Addr).Unmap()
	if raw.Family == unix.AF_INET {
		addr = netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&raw)).Addr)
	}
	port := binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&raw.Port))[:])
	return int(n), netip.AddrPortFrom(addr, port), 0
}

// Unacknowledged returns the bytes written to a socket that its peer has not confirmed.
func Unacknowledged(fd int) int64 {
	var queued int32
	_, _, _ = syscall.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCOUTQ, uintptr(unsafe.Pointer(&queued))) // a failure leaves zero
	return int64(queued)
}

// Close closes a descriptor; the kernel still delivers what a socket has queued.
func Close(fd int) {
	_, _, _ = syscall.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) // the descriptor is gone whatever the result
}

// Reset closes a socket with an RST, so that the kernel drops its queues at once.
func Reset(fd int) {
	linger := unix.Linger{Onoff: 1}
	_, _, _ = syscall.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_LINGER,
		uintptr(unsafe.Pointer(&linger)), unix.SizeofLinger, 0) // a plain close is the fallback
	Close(fd)
}

// Sockaddr converts an address for bind or connect, and names its family.
func Sockaddr(addr netip.AddrPort) (unix.Sockaddr, int) {
	if ip := addr.Addr().Unmap(); ip.Is4() {
		return &unix.SockaddrInet4{Addr: ip.As4(), Port: int(addr.Port())}, unix.AF_INET
	}
	return &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())}, unix.AF_INET6
}

// LocalAddr returns the address that a TCP socket is bound to.
func LocalAddr(fd int) netip.AddrPort {
	switch name, _ := unix.Getsockname(fd); name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	return netip.AddrPort{}
}

// EpollWait keeps the caller's Go processor for as long as it waits.
func EpollWait(epoll int, events []unix.EpollEvent, milliseconds int) (int, error) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(unsafe.SliceData(events))),
		uintptr(len(events)), uintptr(milliseconds), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// ThreadTime returns the CPU time that the calling thread has used.
func ThreadTime() time.Duration {
	var spent unix.Timespec
	_, _, _ = syscall.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_THREAD_CPUTIME_ID, uintptr(unsafe.Pointer(&spent)), 0) // a failure leaves zero
	return time.Duration(spent.Nano())
}

// Yield lets another thread have the core.
func Yield() { _, _, _ = syscall.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) } // it cannot fail
