package loopback

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Port is a free port of 127.0.0.1. It stays bound without listening, so the
// kernel gives it to nobody else, while a server that sets SO_REUSEADDR can
// listen on it.
type Port struct {
	fd   int
	addr netip.AddrPort
}

// Reserve picks a port and holds it until Close.
func Reserve() (*Port, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("reserve a loopback port: %w", err)
	}
	host := [4]byte{127, 0, 0, 1}
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.Bind(fd, &unix.SockaddrInet4{Addr: host}))
	bound, nameErr := unix.Getsockname(fd)
	if err := errors.Join(err, nameErr); err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("reserve a loopback port: %w", err)
	}
	port := uint16(bound.(*unix.SockaddrInet4).Port)
	return &Port{fd, netip.AddrPortFrom(netip.AddrFrom4(host), port)}, nil
}

// Listen reserves a port and listens on it. The caller closes both.
func Listen() (*Port, *net.TCPListener, error) {
	port, err := Reserve()
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(port.addr))
	if err != nil {
		return nil, nil, errors.Join(err, port.Close())
	}
	return port, listener, nil
}

// Serve runs an HTTP server in this process.
func Serve(handler http.Handler) (port *Port, stop func(), err error) {
	port, listener, err := Listen()
	if err != nil {
		return nil, nil, err
	}
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }() // ends at Close
	return port, func() { _, _ = server.Close(), port.Close() }, nil
}

// Accept runs a TCP server in this process until ctx ends. Past maxConns, new connections wait in the kernel's backlog.
// stop ends the context that serve is given, waits for every call of it, and gives the port up.
func Accept(ctx context.Context, maxConns int, serve func(context.Context, *net.TCPConn)) (port *Port, stop func(), err error) {
	port, listener, err := Listen()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var running sync.WaitGroup
	running.Go(func() {
		for held := make(chan struct{}, maxConns); ctx.Err() == nil; {
			held <- struct{}{}
			conn, err := listener.AcceptTCP()
			if err != nil {
				<-held
				time.Sleep(10 * time.Millisecond)
				continue
			}
			running.Go(func() {
				serve(ctx, conn)
				_ = conn.Close()
				<-held
			})
		}
	})
	return port, func() {
		cancel()
		running.Wait()
		_ = port.Close()
	}, nil
}

// Addr is where a server should listen.
func (p *Port) Addr() netip.AddrPort { return p.addr }

// Close gives the port up.
func (p *Port) Close() error { return unix.Close(p.fd) }

// Client is a simulated machine.
type Client struct {
	// Group and Index choose its address: 127.Group.0.0/16 holds a group.
	Group byte
	Index int
	// Window, if set, fixes its receive buffer at that many bytes.
	Window int
}

// GroupSize is the number of addresses in a group. Indexes past it wrap round.
const GroupSize = 254 * 256

// Crowds is the number of crowds that Scattered keeps apart.
const Crowds = 4

const (
	networks  = 1024
	crowdSize = 254 / Crowds * networks // indexes past it wrap round
)

// Scattered is a member of one of several crowds that are strewn over the same /24
// networks of 127.64.0.0/14, so that no range tells one crowd from another.
func Scattered(crowd, index int) Client {
	// An odd stride visits every network, and this one puts neighbours far apart.
	network := (index + crowd*networks/Crowds) * 633 % networks
	host := (index%crowdSize/networks*Crowds + crowd + 97*network) % 254
	return Client{Group: byte(64 + network/256), Index: network%256*254 + host}
}

// Addr is the address that it connects from.
func (c Client) Addr() netip.Addr {
	i := c.Index % GroupSize
	return netip.AddrFrom4([4]byte{127, c.Group, byte(i / 254), byte(1 + i%254)})
}

// Dial connects from the client's own address.
func (c Client) Dial(ctx context.Context, to *Port) (*net.TCPConn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: c.prepare}
	return dialer.DialTCP(ctx, "tcp4", netip.AddrPortFrom(c.Addr(), 0), to.addr)
}

func (c Client) prepare(_, _ string, raw syscall.RawConn) error {
	var err error
	controlErr := raw.Control(func(fd uintptr) {
		// Leaves the choice of port to connect, which is cheap; bind would
		// search the whole range for a port that no socket uses.
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
		if c.Window > 0 {
			err = errors.Join(err, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, c.Window))
		}
	})
	return errors.Join(controlErr, err)
}

// TLS is for a server on a Port, whose certificate is a throwaway one.
// It keeps to the key exchange that every contender has.
func TLS(protocols ...string) *tls.Config {
	return &tls.Config{ServerName: "site.example", InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}, NextProtos: protocols}
}

// Hello returns the first message of a client, which can then be sent again and again at no cost.
func Hello(config *tls.Config) []byte {
	client, server := net.Pipe()
	defer server.Close()
	go func() { _ = tls.Client(client, config).Handshake() }() // it ends with the pipe
	hello := make([]byte, 16<<10)
	n, _ := server.Read(hello) // the hello is one write
	return hello[:n]
}

// Established reports whether the peer has neither closed nor reset conn,
// without reading from it.
func Established(conn *net.TCPConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	established := false
	_ = raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		established = err == nil && info.State == unix.BPF_TCP_ESTABLISHED
	})
	return established
}

// Reset closes conn and leaves no queued bytes or TIME_WAIT entry to weigh on
// the next measurement.
func Reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
