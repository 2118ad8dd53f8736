package l7_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// browser is a headless Chromium that can reach only app.example, which is loopback. It is driven
// through a pair of pipes, with messages that end in a NUL.
type browser struct {
	t       *testing.T
	send    *os.File
	receive *bufio.Reader
	session string
	calls   int
}

func newBrowser(t *testing.T) *browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("this test needs Debian's chromium: %v", err)
	}
	profile, err := os.MkdirTemp("", "seawall-browser")
	must(t, err)
	command := exec.Command(path, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--user-data-dir="+profile, "--remote-debugging-pipe",
		"--host-resolver-rules=MAP app.example 127.0.0.1, MAP * ~NOTFOUND")
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--no-sandbox")
	}
	itReads, weWrite, err := os.Pipe()
	must(t, err)
	weRead, itWrites, err := os.Pipe()
	must(t, err)
	command.ExtraFiles, command.SysProcAttr = []*os.File{itReads, itWrites}, &syscall.SysProcAttr{Setpgid: true}
	command.Env = append(os.Environ(), "HOME="+profile, "TMPDIR="+profile)
	must(t, command.Start())
	itReads.Close()
	itWrites.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
		weWrite.Close()
		weRead.Close()
		_ = os.RemoveAll(profile) // a dying helper may still write to it, which is no fault of the test's
	})
	must(t, weRead.SetDeadline(time.Now().Add(9*patience)))
	b := &browser{t: t, send: weWrite, receive: bufio.NewReader(weRead)}
	target := b.call("Target.createTarget", map[string]any{"url": "about:blank"}).TargetID
	b.session = b.call("Target.attachToTarget", map[string]any{"targetId": target, "flatten": true}).SessionID
	return b
}

type browserResult struct {
	TargetID, SessionID string
	Result              struct{ Value string }
}

// call returns nothing for a call that fails, as one does while the page changes.
func (b *browser) call(method string, params map[string]any) browserResult {
	b.t.Helper()
	b.calls++
	request := map[string]any{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	text, err := json.Marshal(request)
	must(b.t, err)
	_, err = b.send.Write(append(text, 0))
	for err == nil {
		var message struct {
			ID     int
			Result browserResult
		}
		if text, err = b.receive.ReadBytes(0); err == nil {
			err = json.Unmarshal(text[:len(text)-1], &message)
		}
		if err == nil && message.ID == b.calls {
			return message.Result
		}
	}
	b.t.Fatalf("%s: %v", method, err)
	return browserResult{}
}

func (b *browser) evaluate(expression string) string {
	return b.call("Runtime.evaluate", map[string]any{"expression": expression}).Result.Value
}

// open goes to a target at the port of an address, and waits for the page to show the text.
func (b *browser) open(address, target, want string) (opened string) {
	b.t.Helper()
	_, port, err := net.SplitHostPort(address)
	must(b.t, err)
	opened = "http://app.example:" + port + target
	b.call("Page.navigate", map[string]any{"url": "about:blank"})
	b.call("Network.clearBrowserCookies", map[string]any{})
	began := time.Now()
	b.call("Page.navigate", map[string]any{"url": opened})
	for shown := ""; !strings.Contains(shown, want); time.Sleep(20 * time.Millisecond) {
		if shown = b.evaluate("document.body.innerText"); time.Since(began) > 3*patience {
			b.t.Fatalf("the page shows %q, want %q", shown, want)
		}
	}
	b.t.Logf("%q after %v", want, time.Since(began))
	return opened
}

func TestChallengeInARealBrowser(t *testing.T) {
	var calls, pages atomic.Int64
	s := newSite(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/favicon.ico" {
			calls.Add(1)
		}
		fmt.Fprint(w, "Welcome to ", r.RequestURI)
	}), challengeAlways)
	address, b := s.listener.Addr().String(), newBrowser(t)

	opened := b.open(address, "//shop/a%2Fb?q=%3Cx%3E#reviews", "Welcome to //shop/a%2Fb?q=%3Cx%3E")
	if got, want := b.evaluate(`[location.href, isSecureContext, document.cookie].join()`), opened+",false,"; got != want || calls.Load() != 1 {
		t.Errorf("the browser has %q, want %q; the upstream had %d calls", got, want, calls.Load())
	}

	s.reload(func(s *setup) { s.ChallengeBits = 8 })
	// A relay loses the cookies of some requests, as a blocker or a changing address would.
	losing := func(loses func(*http.Request) bool) string {
		pages.Store(0)
		return serve(t, (&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			if r.SetURL(&url.URL{Scheme: "http", Host: address}); loses(r.In) {
				r.Out.Header.Del("Cookie")
			}
			if r.In.Method == http.MethodGet {
				pages.Add(1)
			}
		}}).ServeHTTP)
	}
	if b.open(losing(func(*http.Request) bool { return true }), "/", "needs cookies"); pages.Load() != 1 {
		t.Errorf("without cookies the page is loaded %d times", pages.Load())
	}
	if b.open(losing(func(r *http.Request) bool { return r.Method == http.MethodGet }), "/", "did not succeed"); pages.Load() != 4 {
		t.Errorf("with a pass that only the check shows, the page is loaded %d times", pages.Load())
	}
	b.call("Emulation.setScriptExecutionDisabled", map[string]any{"value": true})
	if b.open(losing(func(*http.Request) bool { return false }), "/", "needs JavaScript"); pages.Load() != 1 {
		t.Errorf("without scripts the page is loaded %d times", pages.Load())
	}
}
