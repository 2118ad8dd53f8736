// Package browsertest drives a headless Chromium for Seawall's own tests. It is not for outside use, and may change.
package browsertest

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// lifetime bounds all the calls to one browser.
const lifetime = 3 * time.Minute

// Browser can reach only app.example, its subdomains and other.example, which are loopback. It is
// driven through a pair of pipes, with DevTools messages that end in a NUL.
type Browser struct {
	// Events holds the messages that have come unasked, in JSON.
	Events []string

	t       *testing.T
	send    *os.File
	receive *bufio.Reader
	session string
	calls   int
}

// Start returns a browser with one blank page, which ends with the test.
func Start(t *testing.T) *Browser {
	t.Helper()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("this test needs Debian's chromium: %v", err)
	}
	profile, err := os.MkdirTemp("", "seawall-browser")
	must(err)
	command := exec.Command(path, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--ignore-certificate-errors",
		"--user-data-dir="+profile, "--remote-debugging-pipe",
		"--host-resolver-rules=MAP app.example 127.0.0.1, MAP *.app.example 127.0.0.1, MAP other.example 127.0.0.1, MAP * ~NOTFOUND")
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--no-sandbox")
	}
	itReads, weWrite, err := os.Pipe()
	must(err)
	weRead, itWrites, err := os.Pipe()
	must(err)
	command.ExtraFiles, command.SysProcAttr = []*os.File{itReads, itWrites}, &syscall.SysProcAttr{Setpgid: true}
	command.Env = append(os.Environ(), "HOME="+profile, "TMPDIR="+profile)
	must(command.Start())
	itReads.Close()
	itWrites.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
		weWrite.Close()
		weRead.Close()
		_ = os.RemoveAll(profile) // a dying helper may still write to it, which is no fault of the test's
	})
	must(weRead.SetDeadline(time.Now().Add(lifetime)))
	b := &Browser{t: t, send: weWrite, receive: bufio.NewReader(weRead)}
	target := b.call("Target.createTarget", map[string]any{"url": "about:blank"}).TargetID
	b.session = b.call("Target.attachToTarget", map[string]any{"targetId": target, "flatten": true}).SessionID
	return b
}

// Call ignores a failure, which is usual while the page changes.
func (b *Browser) Call(method string, params map[string]any) {
	b.t.Helper()
	b.call(method, params)
}

// Evaluate returns an expression's value if that is a string, and else nothing.
func (b *Browser) Evaluate(expression string) string {
	b.t.Helper()
	text, _ := b.call("Runtime.evaluate", map[string]any{"expression": expression}).Result.Value.(string)
	return text
}

type result struct {
	TargetID, SessionID string
	Result              struct{ Value any }
}

func (b *Browser) call(method string, params map[string]any) result {
	b.t.Helper()
	b.calls++
	request := map[string]any{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	text, err := json.Marshal(request)
	if err == nil {
		_, err = b.send.Write(append(text, 0))
	}
	for err == nil {
		var message struct {
			ID     int
			Result result
		}
		if text, err = b.receive.ReadBytes(0); err == nil {
			err = json.Unmarshal(text[:len(text)-1], &message)
		}
		if err == nil && message.ID == b.calls {
			return message.Result
		}
		b.Events = append(b.Events, string(text))
	}
	b.t.Fatalf("%s: %v", method, err)
	return result{}
}
