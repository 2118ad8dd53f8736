package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// lineage is a proxy and its successors, which share a log and a process group.
type lineage struct {
	*process
	// link is the path that it is started by, as under a folder of releases.
	link, policy string
	pid          int
	attempts     int
}

func startLineage(t *testing.T, policy string, environ ...string) *lineage {
	t.Helper()
	return startLineageFrom(t, binary, policy, environ...)
}

func startLineageFrom(t *testing.T, program, policy string, environ ...string) *lineage {
	t.Helper()
	dir := t.TempDir()
	l := &lineage{link: filepath.Join(dir, "current"), policy: writeFile(t, filepath.Join(dir, "policy.yaml"), policy+"\nmax_keys: 10000\nstate_dir: state\n")}
	l.install(program)
	l.process = &process{t: t, cmd: command(t.Context(), l.link, "--config", l.policy), exited: make(chan struct{})}
	l.cmd.Env = append(l.cmd.Env, environ...)
	// So that Wait returns only once the last successor has closed the log.
	l.cmd.Stdout, l.cmd.Stderr, l.cmd.WaitDelay, l.cmd.SysProcAttr.Setpgid = l.process, l.process, 0, true
	if err := l.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	l.pid = l.cmd.Process.Pid
	go func() {
		_ = l.cmd.Wait() // the status is in ProcessState
		close(l.exited)
	}()
	t.Cleanup(func() {
		if !l.hasExited() {
			_ = syscall.Kill(-l.cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
		}
		<-l.exited
		if t.Failed() {
			t.Log(l.log())
		}
	})
	l.listening().operator()
	return l
}

func (l *lineage) install(program string) {
	os.Remove(l.link)
	if err := os.Symlink(program, l.link); err != nil {
		panic(err)
	}
}

func (l *lineage) send(s syscall.Signal) {
	l.t.Helper()
	if err := syscall.Kill(l.pid, s); err != nil {
		l.t.Fatal(err)
	}
}

// upgrade returns the line that tells how it went.
func (l *lineage) upgrade() string {
	l.t.Helper()
	l.send(syscall.SIGUSR2)
	l.attempts++
	event := l.awaitMatches(`msg=upgraded pid=(\d+)|msg="upgrade failed.*`, l.attempts)[l.attempts-1]
	if event[1] != "" {
		l.pid = must(strconv.Atoi(event[1]))
	}
	return event[0]
}

func (l *lineage) awaitStopped(count int) { l.t.Helper(); l.awaitMatches("msg=stopped cut=0", count) }

// traffic sends requests until it is stopped, half on new connections, and none of them twice.
type traffic struct {
	answered atomic.Int64
	stop     func()
}

func sendTraffic(t *testing.T, addr, target string) *traffic {
	var (
		clients sync.WaitGroup
		stopped atomic.Bool
	)
	load := &traffic{stop: func() { stopped.Store(true); clients.Wait() }}
	t.Cleanup(load.stop)
	for i := range 4 {
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: i%2 == 0}, Timeout: patience}
		clients.Go(func() {
			defer client.CloseIdleConnections()
			for ; !stopped.Load(); time.Sleep(time.Millisecond) {
				response, err := client.Post("http://"+addr+target, "text/plain", strings.NewReader("once"))
				if err != nil || response.StatusCode != http.StatusOK {
					t.Errorf("a request was lost: %v %v", response, err)
					return
				}
				response.Body.Close()
				load.answered.Add(1)
			}
		})
	}
	return load
}

func (load *traffic) awaitMore(t *testing.T) {
	t.Helper()
	before := load.answered.Load()
	eventually(t, "more answers", func() bool { return t.Failed() || load.answered.Load() > before+8 })
}

func TestUpgradesLoseNothingAndCountNothingTwice(t *testing.T) {
	t.Parallel()
	upgradeUnderLoad(t, binary, 5)
}

func TestUpgradingFromTheReleaseLosesNothing(t *testing.T) {
	t.Parallel()
	upgradeUnderLoad(t, releasedBinary(t), 1)
}

// upgradeUnderLoad begins with the first program, and upgrades to the present one in each round.
func upgradeUnderLoad(t *testing.T, first string, rounds int) {
	for _, store := range []string{"the state folder", "Redis"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			const plenty = 1_000_000
			policy := fmt.Sprintf(`
listen: 127.0.0.1:0
upstream: %s
shm: table
rate: off
conn_rate: off
limits:
  scarce: {rate: 1/day}
  counted: {rate: %d/day, algorithm: fixed_window}
  paid: {credits: 1, by: all, initial: %[2]d}
routes: [{path: /scarce, limits: scarce}, {path: /paid, limits: [counted, paid]}]
`, says(t, ""), plenty)
			if store == "Redis" {
				policy += "redis: redis://" + startRedis(t).addr
			}
			l := startLineageFrom(t, first, policy)
			l.install(binary)
			o := l.operator()
			admits(t, 1, alice.at(l.process, "/scarce")).want(t, 429)
			o.call("POST", "/api/bans", `{"ip":"127.0.2.1"}`).want(t, 200)
			load := sendTraffic(t, l.addr, "/paid")
			for round := range rounds {
				load.awaitMore(t)
				wantParts(t, l.upgrade(), "upgraded")
				l.awaitStopped(round + 1)
				o.call("POST", "/api/reload", "").want(t, 200)
				alice.at(l.process, "/scarce")().want(t, 429)
				bob.get(l.addr).want(t, reset)
				if pid := o.status().PID; pid != l.pid {
					t.Fatalf("process %d has the admin port, want %d", pid, l.pid)
				}
			}
			if running := must(os.Readlink(fmt.Sprintf("/proc/%d/exe", l.pid))); running != must(filepath.EvalSymlinks(binary)) {
				t.Fatalf("%s serves, want the present binary", running)
			}
			load.awaitMore(t)
			load.stop()
			answered := int(load.answered.Load())
			eventually(t, "one debit for each answer", func() bool { return o.balance("all") == plenty-answered })
			o.run("client 127.0.0.1", 0, fmt.Sprint("counted ", answered, " ", plenty))
			l.send(syscall.SIGTERM)
			l.awaitStopped(rounds + 1)
			if isOpen(l.addr) || isOpen(o.addr) {
				t.Error("a port outlived the last process")
			}
		})
	}
}

func TestAFailedUpgradeChangesNothing(t *testing.T) {
	t.Parallel()
	policy := fmt.Sprintf("upstream: %s\nrate: off\nconn_rate: off\nlisten:\n- 127.0.0.1:0\n", says(t, ""))
	l := startLineage(t, policy)
	o, load := l.operator(), sendTraffic(t, l.addr, "/")
	for program, want := range map[string]string{l.link + "-missing": "no such file", l.policy: "permission denied", "/bin/true": "exit status 0"} {
		l.install(program)
		wantParts(t, l.upgrade(), "this process goes on", want)
	}
	l.install(binary)
	for text, want := range map[string]string{policy + "rat: 1/s": "did you mean rate?", policy + "- " + says(t, ""): "already in use"} {
		writeFile(t, l.policy, text)
		wantParts(t, l.upgrade(), "this process goes on", want)
		load.awaitMore(t)
	}
	if pid := o.status().PID; pid != l.cmd.Process.Pid {
		t.Errorf("process %d has the admin port", pid)
	}
	writeFile(t, l.policy, policy)
	wantParts(t, l.upgrade(), "upgraded")
	wantParts(t, l.log(), "private memory")
	load.awaitMore(t)
}

func TestAnUpgradeLetsRequestsFinishAndClosesLostPorts(t *testing.T) {
	t.Parallel()
	upstream, arrived, release := heldSite(t)
	policy := fmt.Sprintf("upstream: %s\nshm: table\nmax_keys: 10000\nready_path: /ready\ndrain_delay: 1h\nlisten:\n- 127.0.0.1:0\n", upstream)
	l := startLineage(t, strings.Replace(policy, "max_keys: 10000\n", "", 1)+"- 127.0.200.3:0")
	second := l.listener(1)
	writeFile(t, l.policy, policy)
	replies := make(chan reply, 3)
	for round := range 3 {
		go func() { replies <- alice.get(l.addr) }()
		<-arrived
		if outcome := l.upgrade(); round == 2 {
			wantParts(t, outcome, "upgrade failed", "3 processes")
		} else {
			l.awaitMatches("msg=\"draining", round+1)
			eventually(t, "the successor alone on the admin port", func() bool { return l.operator().status().PID == l.pid })
		}
		alice.at(l.process, "/ready")().want(t, 200)
	}
	eventually(t, "the end of the lost port", func() bool { return !isOpen(second) })
	close(release)
	for range 3 {
		(<-replies).want(t, 200, "late")
	}
	l.awaitStopped(2)
	eventually(t, "room in the table", func() bool { return strings.Contains(l.upgrade(), "upgraded") })
}

func TestSystemdIsTold(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "notify")
	socket := must(net.ListenPacket("unixgram", path))
	defer socket.Close()
	hears := func(want string) {
		t.Helper()
		message := make([]byte, 256)
		_ = socket.SetDeadline(time.Now().Add(patience)) // a failure shows in the read
		size, _, _ := socket.ReadFrom(message)
		wantParts(t, string(message[:size]), want)
	}
	l := startLineage(t, "listen: 127.0.0.1:0\nupstream: "+says(t, "hello"), "NOTIFY_SOCKET="+path)
	hears(fmt.Sprintf("MAINPID=%d\nREADY=1", l.pid))
	l.upgrade()
	hears(fmt.Sprintf("MAINPID=%d\nREADY=1", l.pid))
	l.send(syscall.SIGHUP)
	hears("RELOADING=1\nMONOTONIC_USEC=")
	hears("READY=1")
	l.send(syscall.SIGTERM)
	hears("STOPPING=1")
}

func TestUnderSystemdASuccessorsDeathEndsTheDrain(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "notify")
	defer must(net.ListenPacket("unixgram", path)).Close()
	upstream, arrived, release := heldSite(t)
	defer close(release)
	l := startLineage(t, "listen: 127.0.0.1:0\ndrain_timeout: 1h\nupstream: "+upstream, "NOTIFY_SOCKET="+path)
	held := must(net.Dial("tcp", l.addr))
	defer held.Close()
	fmt.Fprint(held, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	<-arrived
	l.upgrade()
	l.send(syscall.SIGKILL)
	eventually(t, "the end of the old process", l.hasExited)
	wantParts(t, fmt.Sprint(l.log(), l.cmd.ProcessState), "died while this one drained: signal: killed", "exit status 1")
}

func TestTheReadyCheckFailsForTheDelay(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"), "--ready-path", "/ready", "--drain-delay", "1h", "--rate", "1/h")
	admits(t, 1, alice.at(p, "/")).want(t, 429)
	admits(t, 3, alice.at(p, "/ready")).want(t, 200)
	p.signal(syscall.SIGTERM)
	p.await("no longer ready")
	alice.at(p, "/ready")().want(t, 503)
	bob.get(p.addr).want(t, 200, "hello")
	if !p.operator().status().Draining {
		t.Error("the status does not say that it drains")
	}
	wantParts(t, p.stop(), "stopped")
	wantParts(t, start(t, says(t, "hello"), "--drain-delay", "50ms").stop(), "stopped")
}
