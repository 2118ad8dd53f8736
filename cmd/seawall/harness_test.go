package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. It is long, as only a failing test ever uses it up.
const patience = 30 * time.Second

// binary is the path of the built command.
var binary string

func TestMain(m *testing.M) {
	// A test that runs itself again in a network namespace takes its parent's binary.
	const builtVariable = "PARENT_TEST_BINARY"
	binary = os.Getenv(builtVariable)
	if binary != "" {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "seawall-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "seawall")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building seawall: %v\n%s", err, out))
	}
	if err := os.Setenv(builtVariable, binary); err != nil {
		panic(err)
	}
	// These tests mostly wait for other processes, so more run at once than there are cores. A flag still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// command runs apart from the developer's own settings, and dies with the tests.
func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "SEAWALL_") || strings.HasPrefix(name, "GIT_") || strings.HasSuffix(name, "_PROXY")
	})
	// Each process has a state folder and an admin port of its own, unless its flags say otherwise.
	cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+must(os.MkdirTemp(filepath.Dir(binary), "state-")),
		"STATE_DIRECTORY=", "NOTIFY_SOCKET=", "SEAWALL_ADMIN=127.0.0.1:0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = time.Second
	return cmd
}

// finish runs seawall to its end, and returns its exit status and all its output.
func finish(t *testing.T, environ []string, args ...string) (int, string) {
	t.Helper()
	return finishProgram(t, binary, environ, args...)
}

func finishProgram(t *testing.T, program string, environ []string, args ...string) (int, string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	cmd := command(ctx, program, args...)
	cmd.Env = append(cmd.Env, environ...)
	out, err := cmd.CombinedOutput()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), string(out)
}

// process is a running server whose output is kept.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	exited chan struct{}
	mu     sync.Mutex
	out    bytes.Buffer
	// addr is the first address that it listens on.
	addr string
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Write(data)
}

func (p *process) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.String()
}

func spawn(t *testing.T, program string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: command(t.Context(), program, args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // the status is in ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		<-p.exited
		if t.Failed() {
			t.Logf("%s %s:\n%s", program, strings.Join(args, " "), p.log())
		}
	})
	return p
}

// start runs seawall on a free port, in front of the upstream.
func start(t *testing.T, upstream string, args ...string) *process {
	t.Helper()
	return spawn(t, binary, append([]string{"--listen", "127.0.0.1:0", "--upstream", upstream}, args...)...).listening()
}

func (p *process) listening() *process {
	p.t.Helper()
	p.addr = p.listener(0)
	return p
}

// listener returns the address of the listener that was opened in the given place, from 0.
func (p *process) listener(index int) string {
	p.t.Helper()
	return p.awaitMatches(`msg=listening addr=(\S+)`, index+1)[index][1]
}

// await returns the first line that matches.
func (p *process) await(pattern string) string {
	p.t.Helper()
	return p.awaitMatches(".*"+pattern+".*", 1)[0][0]
}

func (p *process) awaitMatches(pattern string, count int) (matches [][]string) {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	eventually(p.t, "the event "+pattern, func() bool {
		hadExited := p.hasExited()
		matches = expression.FindAllStringSubmatch(p.log(), -1)
		if len(matches) < count && hadExited {
			p.t.Fatalf("exited before the event %s", pattern)
		}
		return len(matches) >= count
	})
	return matches
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) signal(s syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) kill() {
	p.t.Helper()
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// lastLine waits for a clean exit.
func (p *process) lastLine() string {
	p.t.Helper()
	eventually(p.t, "the exit", p.hasExited)
	if status := p.cmd.ProcessState.ExitCode(); status != 0 {
		p.t.Errorf("exit status %d, want 0", status)
	}
	log := strings.TrimSpace(p.log())
	return log[strings.LastIndex(log, "\n")+1:]
}

func (p *process) stop() (lastLine string) {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	return p.lastLine()
}

// site serves the handler, and returns its address.
func site(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// says is a site that reads each request and gives one answer.
func says(t *testing.T, answer string) string {
	return site(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, answer)
	})
}

// freeAddr is for servers that cannot take port 0. It uses a loopback address that no client here
// connects from, so that no outgoing connection takes the port meanwhile.
func freeAddr() string {
	listener := must(net.Listen("tcp", "127.0.200.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func startRedis(t *testing.T, args ...string) *process {
	t.Helper()
	addr := freeAddr()
	host, port, _ := net.SplitHostPort(addr)
	p := spawn(t, "redis-server", append([]string{"--bind", host, "--port", port, "--save", "", "--protected-mode", "no", "--dir", t.TempDir()}, args...)...)
	p.await("Ready to accept connections")
	p.addr = addr
	return p
}

// visitor is a client with a loopback address of its own.
type visitor string

const (
	alice visitor = "127.0.1.1"
	bob   visitor = "127.0.2.1"
)

func (v visitor) dial(addr string) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(string(v))}, Timeout: patience}
	conn, err := dialer.Dial("tcp", addr)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(patience))
	}
	return conn, err
}

// reply has the status reset if the connection ended without one.
type reply struct {
	status int
	header http.Header
	body   string
}

const reset = 0

// send makes one request on a new connection. The fields are names and values in turn.
func (v visitor) send(addr, method, target, body string, fields ...string) reply {
	request := must(http.NewRequest(method, "http://"+addr+target, strings.NewReader(body)))
	for pair := range slices.Chunk(fields, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return v.dial(addr) }}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return reply{status: reset, body: err.Error()}
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{status: reset, body: err.Error()}
	}
	return reply{response.StatusCode, response.Header, string(content)}
}

func (v visitor) get(addr string, fields ...string) reply {
	return v.send(addr, http.MethodGet, "/", "", fields...)
}

func (r reply) want(t *testing.T, status int, parts ...string) {
	t.Helper()
	if r.status != status {
		t.Fatalf("got %d %q, want %d", r.status, r.body, status)
	}
	wantParts(t, r.body, parts...)
}
