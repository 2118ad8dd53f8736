package main

import (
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
	var err error
	add := func(c proxy.Contender, missing error) {
		l.contenders, err = append(l.contenders, c), errors.Join(err, missing)
	}
	for _, name := range o.proxies {
		switch name {
		case "seawall":
			for _, binary := range o.binaries {
				label, path, named := strings.Cut(binary, "=")
				if !named {
					path = binary
				}
				add(proxy.Seawall(label, path, o.extra))
			}
		case "nginx":
			add(proxy.Nginx())
		case "haproxy":
			add(proxy.HAProxy())
		}
	}
	if err != nil {
		return nil, err
	}
	l.dir, err = os.MkdirTemp("", "seawall-bench-")
	return l, err
}

// contendersFor leaves out the peers that lack the work's key exchange. Of those that Debian has, both do.
func (l *lab) contendersFor(work load.Work) (able []proxy.Contender, err error) {
	for _, c := range l.contenders {
		switch {
		case !c.Peer || !work.PostQuantum:
		case c.Name == "nginx" && l.newNginx != "":
			c, err = proxy.NginxAt(l.newNginx)
		default:
			continue
		}
		able = append(able, c)
	}
	return able, err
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
	child.Server
	secure bool
}

// startServer returns once the server gives the origin's small reply.
func startServer(ctx context.Context, front child.Front, origin netip.AddrPort, secure bool) (server, error) {
	s, err := child.Serve(ctx, front, origin, func(ctx context.Context, port *loopback.Port) error {
		return server{child.Server{Port: port}, secure}.expect(ctx, http.StatusOK)
	})
	return server{s, secure}, err
}

func (l *lab) startOrigin(ctx context.Context, prefix ...string) (server, error) {
	origin, err := proxy.Origin()
	if err != nil {
		return server{}, err
	}
	if err := os.WriteFile(filepath.Join(l.dir, "large"), make([]byte, largeReply), 0o600); err != nil {
		return server{}, err
	}
	return startServer(ctx, func(listen, _ netip.AddrPort) (*exec.Cmd, error) {
		cmd, err := origin.Command(proxy.Place{Listen: listen, Dir: l.dir}, proxy.Settings{MaxConns: 16384})
		if err != nil {
			return nil, err
		}
		return prefixed(prefix, cmd), nil
	}, netip.AddrPort{}, false)
}

// withOrigin makes a section that runs with one origin.
func withOrigin(run func(*lab, context.Context, *loopback.Port) error) func(*lab, context.Context) error {
	return func(l *lab, ctx context.Context) error {
		origin, err := l.startOrigin(ctx)
		if err != nil {
			return err
		}
		defer origin.Close()
		return run(l, ctx, origin.Port)
	}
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
	if s.GRPC {
		started, err := child.Serve(ctx, l.front(c, s), origin.Addr(), callGRPC)
		return server{started, true}, err
	}
	return startServer(ctx, l.front(c, s), origin.Addr(), s.TLS != 0)
}

func (l *lab) front(c proxy.Contender, s proxy.Settings) child.Front {
	return func(listen, origin netip.AddrPort) (*exec.Cmd, error) {
		return l.proxyCommand(c, proxy.Place{Listen: listen, Origin: origin}, s)
	}
}

// named says whose failure err is, if it is one.
func named(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

// eachBuild measures the contenders that are Seawall. One that fails does not stop the others.
func (l *lab) eachBuild(measure func(proxy.Contender) error) (err error) {
	for _, c := range l.contenders {
		if !c.Peer {
			err = errors.Join(err, named(c.Name, measure(c)))
		}
	}
	return err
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
	return prefixed(slices.Concat(l.onProxyCore, l.wrapper), cmd), nil
}

func prefixed(prefix []string, cmd *exec.Cmd) *exec.Cmd {
	args := slices.Concat(prefix, cmd.Args)
	outer := exec.Command(args[0], args[1:]...)
	outer.Env, outer.Dir = cmd.Env, cmd.Dir
	return outer
}

// expect makes one request from 127.0.0.1, the load tools' address.
func (s server) expect(ctx context.Context, status int) error {
	conn, err := loopback.Client{}.Dial(ctx, s.Port)
	if err != nil {
		return err
	}
	defer conn.Close()
	return exchange(s.speak(conn), status)
}

// speak adds TLS to a new connection, if the server wants it.
func (s server) speak(conn net.Conn, protocols ...string) net.Conn {
	if s.secure {
		return tls.Client(conn, loopback.TLS(protocols...))
	}
	return conn
}

var usualFields = []string{"User-Agent: seawall-bench", "Accept: */*"}

// exchange makes one request, whose reply must have the status, and for a 200 the origin's body.
func exchange(conn net.Conn, status int) error {
	got, err := load.Exchange(conn, "/", usualFields...)
	if err != nil {
		return err
	}
	if got.Status != status || status == http.StatusOK && string(got.Body) != proxy.SmallReply {
		return fmt.Errorf("got %d %.80q, want status %d", got.Status, got.Body, status)
	}
	return nil
}
