package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// server is a real redis-server on loopback, which ends with the test.
type server struct {
	t       testing.TB
	port    int
	config  string
	process *exec.Cmd
	admin   *redis.Client
}

// freePort looks below the kernel's ephemeral range, so that no outgoing connection takes it meanwhile.
func freePort(t testing.TB) int {
	for range 1000 {
		port := 12000 + (os.Getpid()*97+int(portsTried.Add(1)))%20000
		if l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			l.Close()
			return port
		}
	}
	t.Fatal("no free port")
	return 0
}

var portsTried atomic.Int64

// newServer prepares a server. Each line is one of its configuration; "sentinel" lines make it a Sentinel.
func newServer(t testing.TB, lines ...string) *server {
	dir := t.TempDir()
	s := &server{t: t, port: freePort(t), config: filepath.Join(dir, "redis.conf")}
	options := &redis.Options{Addr: s.addr(), MaxRetries: -1, DialerRetries: 1, Protocol: 2, DisableIdentity: true}
	for _, line := range lines {
		if password, ok := strings.CutPrefix(line, "requirepass "); ok {
			options.Password = password
		}
	}
	lines = append([]string{fmt.Sprintf("port %d\nbind 127.0.0.1\ndir %q", s.port, dir)}, lines...)
	if !isSentinel(strings.Join(lines, "\n")) {
		lines = append(lines, `save ""`, "repl-diskless-sync-delay 0")
	}
	must(t, os.WriteFile(s.config, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	quietRedis()
	s.admin = redis.NewClient(options)
	t.Cleanup(func() {
		s.admin.Close()
		s.kill()
	})
	return s
}

func isSentinel(config string) bool { return strings.Contains(config, "sentinel monitor") }

func startServer(t testing.TB, lines ...string) *server { return newServer(t, lines...).start() }

func (s *server) start() *server {
	config, err := os.ReadFile(s.config)
	must(s.t, err)
	s.process = exec.Command("redis-server", s.config)
	if isSentinel(string(config)) {
		s.process.Args = append(s.process.Args, "--sentinel")
	}
	s.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := s.process.Start(); err != nil {
		s.t.Fatalf("these tests need redis-server: %v", err)
	}
	eventually(s.t, "Redis listens", func() bool {
		conn, err := net.Dial("tcp", s.addr())
		return err == nil && conn.Close() == nil
	})
	return s
}

func (s *server) kill() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

func (s *server) signal(sig syscall.Signal) { must(s.t, s.process.Process.Signal(sig)) }
func (s *server) addr() string              { return "127.0.0.1:" + strconv.Itoa(s.port) }
func (s *server) url() string               { return "redis://" + s.addr() }

func (s *server) do(args ...any) any {
	s.t.Helper()
	reply, err := s.admin.Do(context.Background(), args...).Result()
	if !errors.Is(err, redis.Nil) {
		must(s.t, err)
	}
	return reply
}

func (s *server) says(text string, args ...any) bool {
	return strings.Contains(fmt.Sprint(s.do(args...)), text)
}

func (s *server) keys(pattern string) []string {
	keys, err := s.admin.Keys(context.Background(), pattern).Result()
	must(s.t, err)
	return keys
}

// relay stands between the nodes and Redis. It can send new connections elsewhere, and lose replies.
type relay struct {
	url  string
	to   atomic.Pointer[server]
	lose atomic.Pointer[string] // the reply to the next request that holds this text is lost with its connection
	lost atomic.Int64
}

func startRelay(t *testing.T, to *server) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &relay{url: "redis://" + listener.Addr().String()}
	r.to.Store(to)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { r.carry(near) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return r
}

func (r *relay) carry(near net.Conn) {
	defer near.Close()
	far, err := net.Dial("tcp", r.to.Load().addr())
	if err != nil {
		return
	}
	var doomed atomic.Bool
	go func() {
		defer far.Close()
		_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
			if text := r.lose.Load(); text != nil && strings.Contains(string(b), *text) && r.lose.CompareAndSwap(text, nil) {
				doomed.Store(true)
			}
			return far.Write(b)
		}), near)
	}()
	_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
		if doomed.Load() {
			r.lost.Add(1)
			return 0, io.ErrClosedPipe
		}
		return near.Write(b)
	}), far)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t testing.TB, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}
