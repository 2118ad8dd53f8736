package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"seawall/l7/admin"
)

func TestTop(t *testing.T) {
	t.Parallel()
	const slow, costly visitor = "127.0.3.1", "127.0.4.1"
	slowHeadsEnded := make(chan struct{})
	p := start(t, site(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/costly" {
			<-slowHeadsEnded
		}
	}), "--rate", "8/h", "--header-timeout", "1s")
	o := p.operator()
	o.run("top", 0, "0 of 0 clients")
	for range 12 {
		alice.get(p.addr)
	}
	o.run("allow "+string(bob), 0)
	for range 40 {
		bob.get(p.addr).want(t, 200)
	}
	for range 4 {
		go costly.send(p.addr, "GET", "/costly", "")
	}
	for range 8 {
		fmt.Fprint(slow.connect(t, p.addr), "GET / HTTP/1.1\r\n")
	}
	eventually(t, "the slow heads to end", func() bool { return o.status().Refused["slow_header"] == 8 })
	close(slowHeadsEnded)
	eventually(t, "the costly requests", func() bool { return o.status().Passed == 52 })

	for query, want := range map[string]visitor{"": alice, "by=requests": bob, "by=upstream_time": costly, "by=score": slow, "state=allowed": bob, "state=watched,tightened": slow} {
		if top := ask[admin.Top](o, "/api/top?limit=1&"+query); len(top.Clients) != 1 || top.Clients[0].IP != string(want) {
			t.Errorf("%s: got %+v, want %s", query, top, want)
		}
	}
	o.run("top", 0, string(slow)+" score", "3 of 3 clients", "SCORE "+string(alice))
	o.run("top --by requests --limit 1 --json", 0, string(bob), `"allowed"`)
	o.run("status", 0, "passed 52", "good clients refused 0")
	o.run("top --by size", 2, "--by", "want refused")
	o.run("top --state angry", 2, "--state", "watched")
	o.run("top --limit 0", 2, "--limit")
	o.call("GET", "/api/top?limit=501", "").want(t, 400, "from 1 to 500")
}

func TestTopIsLiveOnATerminal(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"))
	screen := must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	defer screen.Close()
	if err := unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	terminal := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN))), os.O_RDWR|syscall.O_NOCTTY, 0))
	top := &process{t: t, cmd: command(t.Context(), binary, "top", "--admin", p.operator().addr)}
	top.cmd.Stdout, top.cmd.Env = terminal, append(top.cmd.Env, "TERM=xterm")
	if err := top.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	terminal.Close()
	go func() { _, _ = io.Copy(top, screen) }() // it ends with an error when top does

	top.await("0 of 0 clients")
	alice.get(p.addr).want(t, 200)
	top.await(string(alice))
	p.kill()
	top.await("no answer from the admin port")
	top.signal(syscall.SIGINT)
	if err := top.cmd.Wait(); err != nil || !strings.Contains(top.log(), "\x1b[H") {
		t.Errorf("%v after %q", err, top.log())
	}
}
