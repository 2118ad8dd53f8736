package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
)

const largeReply = 1 << 20

// lab is what the sections share: the contenders, a folder, and the means to start servers.
type lab struct {
	options
	out, progress io.Writer
	dir           string
	contenders    []proxy.Contender
	bars          []bar // of the chart
	cores         []int
	onProxyCore   []string // a prefix for commands; the rest inherit this process's core
}

func newLab(o options, out, progress io.Writer) (*lab, error) {
	l := &lab{options: o, out: out, progress: progress}
	for _, name := range o.proxies {
		var err error
		switch name {
		case "seawall":
			for _, binary := range o.binaries {
				label, path, named := strings.Cut(binary, "=")
				if !named {
					path = binary
				}
				if err = l.enter(proxy.Seawall(label, path, o.extra)); err != nil {
					break
				}
			}
		case "nginx":
			err = l.enter(proxy.Nginx())
		case "haproxy":
			err = l.enter(proxy.HAProxy())
		}
		if err != nil {
			return nil, err
		}
	}
	var err error
	l.dir, err = os.MkdirTemp("", "seawall-bench-")
	return l, err
}

func (l *lab) enter(c proxy.Contender, err error) error {
	l.contenders = append(l.contenders, c)
	return err
}

// openLimits keeps every counter running, with numbers too high to refuse anything.
// Timeouts and the body cap are Seawall's defaults.
func openLimits(maxConns int) proxy.Settings {
	return proxy.Settings{
		Rate: 10_000_000, Per: proxy.Second, Burst: 20_000_000, ConnRate: 10_000_000, ConnsPerIP: 20_000,
		MaxConns: maxConns, MaxBody: 10 << 20,
		HeaderTimeout: 10 * time.Second, StallTimeout: 15 * time.Second, IdleTimeout: time.Minute,
	}
}

// server is a running proxy or origin.
type server struct {
	*child.Process
	port   *loopback.Port
	secure bool
}

func (s server) stop() {
	s.Stop()
	_ = s.port.Close()
}

// startServer returns once the command's server gives the origin's small reply.
func startServer(ctx context.Context, secure bool, command func(listen netip.AddrPort) (*exec.Cmd, error)) (server, error) {
	port, err := loopback.Reserve()
	if err != nil {
		return server{}, err
	}
	s := server{port: port, secure: secure}
	cmd, err := command(port.Addr())
	if err == nil {
		s.Process, err = child.Start(ctx, cmd, func(ctx context.Context) error { return s.expect(ctx, http.StatusOK) })
	}
	if err != nil {
		_ = port.Close()
	}
	return s, err
}

func (l *lab) startOrigin(ctx context.Context) (server, error) {
	origin, err := proxy.Origin()
	if err != nil {
		return server{}, err
	}
	if err := os.WriteFile(filepath.Join(l.dir, "large"), make([]byte, largeReply), 0o600); err != nil {
		return server{}, err
	}
	return startServer(ctx, false, func(listen netip.AddrPort) (*exec.Cmd, error) {
		return origin.Command(proxy.Place{Listen: listen, Dir: l.dir}, proxy.Settings{MaxConns: 16384})
	})
}

// serve runs an origin in this process.
func serve(handler http.Handler) (port *loopback.Port, stop func(), err error) {
	if port, err = loopback.Reserve(); err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp4", port.Addr().String())
	if err != nil {
		return nil, nil, errors.Join(err, port.Close())
	}
	origin := &http.Server{Handler: handler}
	go func() { _ = origin.Serve(listener) }() // ends at Close
	return port, func() { _, _ = origin.Close(), port.Close() }, nil
}

// await polls until condition holds, and returns how long that took.
func await(ctx context.Context, what string, condition func() bool) (time.Duration, error) {
	const longest = 15 * time.Second
	start := time.Now()
	for !condition() {
		if err := load.Sleep(ctx, 5*time.Millisecond); err != nil {
			return 0, err
		}
		if time.Since(start) > longest {
			return 0, fmt.Errorf("waited %v for %s", longest, what)
		}
	}
	return time.Since(start), nil
}

func (l *lab) startProxy(ctx context.Context, c proxy.Contender, origin *loopback.Port, s proxy.Settings) (server, error) {
	return startServer(ctx, s.TLS != 0, func(listen netip.AddrPort) (*exec.Cmd, error) {
		return l.proxyCommand(c, proxy.Place{Listen: listen, Origin: origin.Addr()}, s)
	})
}

// builds are the contenders that are Seawall.
func (l *lab) builds() []proxy.Contender {
	return slices.DeleteFunc(slices.Clone(l.contenders), func(c proxy.Contender) bool { return c.Peer })
}

// proxyCommand gives each instance a new folder, so that none inherits counts.
func (l *lab) proxyCommand(c proxy.Contender, at proxy.Place, s proxy.Settings) (_ *exec.Cmd, err error) {
	if at.Dir, err = os.MkdirTemp(l.dir, "proxy-"); err != nil {
		return nil, err
	}
	cmd, err := c.Command(at, s)
	if err != nil {
		return nil, err
	}
	args := slices.Concat(l.onProxyCore, l.wrapper, cmd.Args)
	pinned := exec.Command(args[0], args[1:]...)
	pinned.Env, pinned.Dir = cmd.Env, cmd.Dir
	return pinned, nil
}

// expect makes one request from 127.0.0.1, the load tools' address.
func (s server) expect(ctx context.Context, status int) error {
	conn, err := loopback.Client{}.Dial(ctx, s.port)
	if err != nil {
		return err
	}
	defer conn.Close()
	return exchange(s.speak(conn), status)
}

// speak adds TLS to a new connection, if the server wants it.
func (s server) speak(conn net.Conn) net.Conn {
	if s.secure {
		return tls.Client(conn, loopback.TLS())
	}
	return conn
}

// openHead is an ordinary request without its final blank line.
const openHead = "GET / HTTP/1.1\r\nHost: site.example\r\nUser-Agent: seawall-bench\r\nAccept: */*\r\n"

// exchange makes one request, whose reply must have the status, and for a 200 the origin's body.
func exchange(conn net.Conn, status int) error {
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	if _, err := io.WriteString(conn, openHead+"\r\n"); err != nil {
		return err
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, 4096))
	if err == nil && (reply.StatusCode != status || status == http.StatusOK && string(body) != proxy.SmallReply) {
		err = fmt.Errorf("got %s %.80q, want status %d", reply.Status, body, status)
	}
	return err
}
