package socket

import (
	"context"
	"errors"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/resolve"
	"seawall/netedge/internal/sys"
)

// Listen returns a listening descriptor for each address of host:port, or one for both families if it has no host.
func Listen(address string) (fds []int, err error) {
	// The port that the kernel picks for a host's first address may be taken at its others.
	const picks = 16
	for range picks {
		fds, err = listenAll(address)
		if !errors.Is(err, unix.EADDRINUSE) || !strings.HasSuffix(address, ":0") {
			break
		}
	}
	return fds, err
}

func listenAll(address string) (fds []int, err error) {
	if strings.HasPrefix(address, ":") {
		fd, err := listen("tcp", address)
		return []int{fd}, err
	}
	addrs, err := resolve.LookUp(context.Background(), address)
	slices.SortFunc(addrs, netip.AddrPort.Compare)
	for _, addr := range slices.Compact(addrs) {
		network := "tcp6"
		if addr.Addr().Unmap().Is4() {
			network = "tcp4"
		}
		if len(fds) > 0 {
			addr = netip.AddrPortFrom(addr.Addr(), sys.LocalAddr(fds[0]).Port()) // port 0 is chosen once
		}
		var fd int
		fd, err = listen(network, addr.String())
		if errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EADDRNOTAVAIL) {
			continue // this host lacks the family
		}
		if err != nil {
			CloseAll(fds)
			return nil, err
		}
		fds = append(fds, fd)
	}
	if len(fds) == 0 {
		return nil, err
	}
	return fds, nil
}

func listen(network, address string) (int, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), network, address)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return -1, errno // the caller names the address
	}
	if err != nil {
		return -1, err
	}
	defer listener.Close()
	fd, err := Duplicate(listener.(*net.TCPListener))
	// Package net falls back to a backlog of 128 without /proc/sys. The kernel lowers this to net.core.somaxconn.
	_ = unix.Listen(fd, math.MaxInt32)
	return fd, err
}

// Duplicate avoids File.Fd, which may make the socket blocking for every process that shares it.
func Duplicate(socket syscall.Conn) (fd int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return -1, err
	}
	controlErr := raw.Control(func(original uintptr) {
		fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
		err = errors.Join(err, unix.SetNonblock(int(original), true))
	})
	return fd, errors.Join(controlErr, err)
}

func CloseAll(fds []int) {
	for _, fd := range fds {
		sys.Close(fd)
	}
}
