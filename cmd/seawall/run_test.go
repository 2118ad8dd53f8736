package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// heldSite answers only once release is closed, and says when a request has arrived.
func heldSite(t *testing.T) (addr string, arrived, release chan struct{}) {
	arrived, release = make(chan struct{}, 16), make(chan struct{})
	return site(t, func(w http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		select {
		case <-release:
			fmt.Fprint(w, "late")
		case <-r.Context().Done():
		}
	}), arrived, release
}

// keptAlive is a connection that stays open between requests.
type keptAlive struct{ net.Conn }

func (v visitor) connect(t *testing.T, addr string) keptAlive {
	conn := must(v.dial(addr))
	t.Cleanup(func() { conn.Close() })
	return keptAlive{conn}
}

func (c keptAlive) get() reply {
	fmt.Fprint(c, "GET / HTTP/1.1\r\nHost: app.example\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return reply{status: reset, body: err.Error()}
	}
	return reply{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

func TestDrainFinishesTheRequestInFlight(t *testing.T) {
	t.Parallel()
	upstream, arrived, release := heldSite(t)
	p := start(t, upstream)
	answer := make(chan reply, 1)
	go func() { answer <- alice.get(p.addr) }()
	<-arrived
	p.signal(syscall.SIGTERM)
	eventually(t, "the port to close", func() bool { return !isOpen(p.addr) })
	close(release)
	(<-answer).want(t, 200, "late")
	wantParts(t, p.lastLine(), "msg=stopped", "cut=0")
}

func TestDrainIsCutShort(t *testing.T) {
	t.Parallel()
	for name, timeout := range map[string]string{"by a second signal": "off", "by its timeout": "50ms"} {
		t.Run(name, func(t *testing.T) {
			upstream, arrived, _ := heldSite(t)
			p := start(t, upstream, "--drain-timeout", timeout)
			answer := make(chan reply, 1)
			go func() { answer <- alice.get(p.addr) }()
			<-arrived
			p.signal(syscall.SIGINT)
			p.await("draining")
			if timeout == "off" {
				p.signal(syscall.SIGINT)
			}
			wantParts(t, p.lastLine(), "cut=1")
			(<-answer).want(t, reset)
		})
	}
}

func TestFirstRefusalLogsItsFlag(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"), "--rate", "2/h", "--max-body", "1KiB")
	for _, status := range []int{200, 200, 429, 429, 429} {
		alice.get(p.addr).want(t, status)
	}
	bob.send(p.addr, "POST", "/", strings.Repeat("x", 1025)).want(t, 413)
	wantParts(t, p.stop(), "refused=4", "refused.rate=3", "refused.size=1")
	wantParts(t, p.await("client="+string(alice)), "msg=refused", "setting=--rate")
	wantParts(t, p.await("client="+string(bob)), "msg=refused", "setting=--max-body")
	if lines := strings.Count(p.log(), "reason=rate"); lines != 1 {
		t.Errorf("a run of refusals logged %d lines, want 1", lines)
	}
}

func TestDryRunRefusesNothingAndSaysWhatItWould(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"), "--rate", "2/h", "--dry-run")
	for range 5 {
		alice.get(p.addr).want(t, 200, "hello")
	}
	wantParts(t, p.stop(), " refused=0", "would_refuse=3", "would_refuse.rate=3")
	wantParts(t, p.await("would refuse"), "client="+string(alice), "setting=--rate")
}

func TestSpentLimitsOutliveAKillAndSlotsDoNot(t *testing.T) {
	t.Parallel()
	args := []string{"--shm", filepath.Join(t.TempDir(), "table"), "--rate", "2/h", "--conns-per-ip", "1"}
	upstream := says(t, "hello")
	p := start(t, upstream, args...)
	spender, holder := alice.connect(t, p.addr), bob.connect(t, p.addr)
	for _, status := range []int{200, 200, 429} {
		spender.get().want(t, status)
	}
	holder.get().want(t, 200)
	bob.get(p.addr).want(t, reset)
	p.kill()

	p = start(t, upstream, args...)
	alice.get(p.addr).want(t, 429, `"reason":"rate"`)
	bob.get(p.addr).want(t, 200)
}

func TestDefaultTable(t *testing.T) {
	t.Parallel()
	addr := freeAddr()
	_, port, _ := net.SplitHostPort(addr)
	path := fmt.Sprintf("/dev/shm/seawall-%d-%s", os.Geteuid(), port)
	t.Cleanup(func() { os.Remove(path) })
	args := []string{"--listen", addr, "--upstream", says(t, "hello"), "--rate", "1/h", "--max-keys", "1000"}
	for _, status := range []int{200, 429} {
		p := spawn(t, binary, args...).listening()
		alice.get(addr).want(t, status)
		p.stop()
	}

	// Anyone can plant a link there, which must neither be followed nor keep the site down.
	target := writeFile(t, filepath.Join(t.TempDir(), "precious"), "precious")
	if os.Remove(path) != nil || os.Symlink(target, path) != nil {
		t.Fatal("cannot replace the table with a link")
	}
	p := spawn(t, binary, args...).listening()
	wantParts(t, p.await("private memory"), "WARN", "--shm")
	alice.get(addr).want(t, 200)
	if content := string(must(os.ReadFile(target))); content != "precious" {
		t.Error("the link's target was written to")
	}
}

func TestTwoNodesShareTheAddressLimit(t *testing.T) {
	t.Parallel()
	redis := startRedis(t, "--requirepass", "hunter2")
	upstream := says(t, "hello")
	args := []string{"--redis", "redis://:hunter2@" + redis.addr, "--rate", "20/day", "--conn-rate", "off", "--sync-interval", "10ms"}
	a, b := start(t, upstream, args...), start(t, upstream, args...)

	// A node may serve before it has reached Redis, so new clients try until one finds both joined.
	clients := 0
	eventually(t, "a client that two nodes hold to one limit", func() bool {
		clients++
		client := visitor(fmt.Sprintf("127.1.%d.%d", clients/250, 1+clients%250))
		admitted := 0
		for _, p := range []*process{a, b} {
			for client.get(p.addr).status == http.StatusOK {
				admitted++
			}
		}
		if admitted < 20 {
			t.Fatalf("a client was refused after %d requests of 20", admitted)
		}
		return admitted <= 22
	})

	redis.kill()
	for _, p := range []*process{a, b} {
		for range 20 {
			bob.get(p.addr).want(t, 200)
		}
		bob.get(p.addr).want(t, 429)
		p.await("level=WARN.*(?i:redis)")
	}
	late := start(t, upstream, args...)
	alice.get(late.addr).want(t, 200)
	for _, p := range []*process{a, b, late} {
		p.stop()
		if strings.Contains(p.log(), "hunter2") {
			t.Error("the password was logged")
		}
	}
}

// cpuTime is what the process has used so far.
func (p *process) cpuTime() time.Duration {
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))))
	fields := strings.Fields(stat[strings.LastIndex(stat, ")"):])
	const userTicks, systemTicks, tick = 12, 13, 10 * time.Millisecond
	return time.Duration(must(strconv.Atoi(fields[userTicks]))+must(strconv.Atoi(fields[systemTicks]))) * tick
}

func TestRunningOutOfDescriptors(t *testing.T) {
	t.Parallel()
	const limit = 64
	p := spawn(t, "sh", "-c", fmt.Sprintf(`ulimit -n %d && GOMAXPROCS=2 exec "$@"`, limit), "sh", binary,
		"--listen", "127.0.0.1:0", "--upstream", says(t, "hello"), "--max-conns", "1000").listening()
	wantParts(t, p.await("may not fit"), "--max-conns 1000", "open-file limit of 64")
	var crowd []net.Conn
	for range 3 * limit {
		if conn, err := alice.dial(p.addr); err == nil {
			crowd = append(crowd, conn)
		}
	}
	// Only time passing can show a spin. Load on the machine lowers the figure, so it cannot fail the test.
	const watch = time.Second
	before := p.cpuTime()
	time.Sleep(watch)
	if used := p.cpuTime() - before; used > watch/4 {
		t.Errorf("used %v of CPU in %v with nothing to do", used, watch)
	}
	for _, conn := range crowd {
		conn.Close()
	}
	eventually(t, "service to resume", func() bool { return bob.get(p.addr).status == http.StatusOK })
	p.stop()
}

func TestAddressFilesAreReadAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	deny := writeFile(t, filepath.Join(dir, "deny.txt"), "\ufeff; a list\r\n127.0.1.0/24 ; SBL1\r\n")
	allow := writeFile(t, filepath.Join(dir, "allow.txt"), "")
	p := start(t, says(t, "hello"), "--deny", deny, "--allow", allow)
	alice.get(p.addr).want(t, reset)
	bob.get(p.addr).want(t, 200)

	writeFile(t, deny, string(bob)+"\n")
	p.await("file read again.*deny.txt")
	alice.get(p.addr).want(t, 200)
	bob.get(p.addr).want(t, reset)

	writeFile(t, deny, string(alice)+"\n<html>\n")
	wantParts(t, p.await("cannot be used"), "deny.txt:2", "<html>")
	alice.get(p.addr).want(t, 200)
	bob.get(p.addr).want(t, reset)

	writeFile(t, allow, string(bob))
	p.await("file read again.*allow.txt")
	bob.get(p.addr).want(t, 200)
}

func TestSeveralListenersAndUpstreams(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "app.sock")
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "unix") })}
	listener := must(net.Listen("unix", socket))
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	p := start(t, "http://"+says(t, "tcp")+"/", "--upstream", "unix:"+socket, "--listen", "127.0.0.1:0")
	for _, addr := range []string{p.listener(0), p.listener(1)} {
		answers := map[string]bool{}
		eventually(t, "answers from both upstreams", func() bool {
			answers[alice.get(addr).body] = true
			return answers["tcp"] && answers["unix"]
		})
	}
}

func TestProxyProtocolNamesTheClient(t *testing.T) {
	t.Parallel()
	upstream := site(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("X-Real-IP")) })
	p := start(t, upstream, "--proxy-protocol", "--trusted-proxy", string(alice), "--trusted-only")
	balancer := alice.connect(t, p.addr)
	fmt.Fprint(balancer, "PROXY TCP4 203.0.113.7 192.0.2.1 50000 80\r\n")
	balancer.get().want(t, 200, "203.0.113.7")
	bob.get(p.addr).want(t, reset)
}

func TestOutlivesItsLogReader(t *testing.T) {
	t.Parallel()
	cmd := command(t.Context(), binary, "--listen", "127.0.0.1:0", "--upstream", says(t, "hello"), "--rate", "1/h")
	log := must(cmd.StderrPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_, addr, _ := strings.Cut(must(bufio.NewReader(log).ReadString('\n')), "addr=")
	addr = strings.Fields(addr)[0]
	log.Close()
	alice.get(addr).want(t, 200)
	alice.get(addr).want(t, 429)
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("want a clean exit, got %v", err)
	}
}
