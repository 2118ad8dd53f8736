package main

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAccessLogIsRotatedAndLearnedFrom(t *testing.T) {
	t.Parallel()
	const agent = "\"}{<script>\\ \xff\u009b"
	path := filepath.Join(t.TempDir(), "access.log")
	p := start(t, says(t, "hello"), "--access-log", path, "--rate", "2/h", "--admin", "off")
	alice.send(p.addr, "POST", "/first?key=secret", "abc", "User-Agent", agent).want(t, 200)
	eventually(t, "the line", func() bool { return len(must(os.ReadFile(path))) > 0 })
	if err := os.Rename(path, path+".1"); err != nil {
		t.Fatal(err)
	}
	p.signal(syscall.SIGUSR1)
	p.await("access log opened again")
	conn := alice.connect(t, p.addr)
	for range 10 {
		conn.get()
	}
	p.stop()

	var first map[string]any
	if err := json.Unmarshal(must(os.ReadFile(path+".1")), &first); err != nil {
		t.Fatal(err)
	}
	if first["path"] != "/first" || first["request_size"] != 3.0 || first["user_agent"] != strings.ToValidUTF8(agent, "\ufffd") {
		t.Errorf("got %v", first)
	}
	rest := string(must(os.ReadFile(path)))
	if wantParts(t, rest, `"status":200`, `"reason":"rate","limit":"ip"`, `"repeats":8`); strings.Count(rest, "\n") != 3 {
		t.Errorf("want a request, a refusal and a count:\n%s", rest)
	}
	if status, out := finish(t, nil, "replay", "--upstream", p.addr, "--rate", "2/h", path+".1", path); status != 0 || !strings.Contains(out, string(alice)) {
		t.Errorf("replay ended with %d:\n%s", status, out)
	}
}

func TestAccessLogOnStandardOutput(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"), "--access-log", "-")
	p.signal(syscall.SIGUSR1)
	alice.get(p.addr).want(t, 200)
	p.await(`"client":"` + string(alice))
}

func TestAccessLogOnAFullDisk(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"), "--access-log", "/dev/full")
	o := p.operator()
	for range 3 {
		alice.get(p.addr).want(t, 200)
	}
	eventually(t, "the count", func() bool { return strings.Contains(o.metrics(), "seawall_access_log_dropped_lines_total 3\n") })
	o.run("status", 0, "access log 3 lines dropped")
	p.await("cannot be written.*no space left")
}

func TestAccessLogIntoABlockedPipe(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	p := start(t, says(t, "hello"), "--access-log", path, "--rate", "off", "--conn-rate", "off")
	o := p.operator()
	alice.get(p.addr).want(t, 200)
	p.await("has no reader")

	pipe := must(os.OpenFile(path, os.O_RDWR, 0))
	defer pipe.Close()
	eventually(t, "lines to be dropped", func() bool {
		for range 100 {
			// Escapes make each line 3 KiB long.
			alice.get(p.addr, "User-Agent", strings.Repeat(`"`, 1024)).want(t, 200)
		}
		return o.status().LogLinesDropped > 1
	})
	p.await("WARN.*does not take its lines")
	if err := pipe.SetReadDeadline(time.Now().Add(patience)); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(pipe)
	for range 100 {
		if line := must(lines.ReadBytes('\n')); !json.Valid(line) {
			t.Fatalf("a torn line: %s", line)
		}
	}
	p.stop() // with the pipe blocked again
	wantParts(t, p.log(), "has not taken its last lines")
}

func TestTwoProcessesWriteWholeLinesToASlowPipe(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	pipe := must(os.OpenFile(path, os.O_RDWR, 0))
	defer pipe.Close()
	const requests = 150
	for range 2 { // as during an upgrade
		p := start(t, says(t, "hello"), "--access-log", path, "--rate", "off", "--conn-rate", "off")
		for i := range requests {
			alice.get(p.addr, "User-Agent", strings.Repeat(`a"`[i%2:][:1], 1024)).want(t, 200)
		}
	}
	if err := pipe.SetReadDeadline(time.Now().Add(patience)); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReaderSize(pipe, 512)
	for range 2 * requests {
		if line := must(lines.ReadBytes('\n')); !json.Valid(line) || len(line) > 4096 {
			t.Fatalf("a line of %d bytes that is spliced, or could be: %.300s", len(line), line)
		}
	}
}

func TestAccessLogThatCannotBe(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for value, want := range map[string]string{dir: "that is a folder", dir + "/missing/log": "its folder: no such file", "on": "want a file"} {
		if status, out := finish(t, nil, "check", "--upstream", "127.0.0.1:1", "--access-log", value); status != 2 || !strings.Contains(out, want) {
			t.Errorf("%s: exit status %d, %s", value, status, out)
		}
	}
}
