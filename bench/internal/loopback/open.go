package loopback

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Open is a cheaper Dial, for a connection to each request. It does not wait for the handshake:
// the first write does, and reports its failure. Closing the file resets the connection.
func (c Client) Open(to *Port) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a socket: %w", err)
	}
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1),
		unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
		unix.Bind(fd, &unix.SockaddrInet4{Addr: c.Addr().As4()}))
	if err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("bind to %v: %w", c.Addr(), err)
	}
	err = unix.Connect(fd, &unix.SockaddrInet4{Addr: to.addr.Addr().As4(), Port: int(to.addr.Port())})
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("connect from %v: %w", c.Addr(), err)
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}
