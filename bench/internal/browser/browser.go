// Package browser drives a headless Chromium that can reach only 127.0.0.1, and times its page loads.
package browser

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"seawall/bench/internal/child"
)

const startPatience = 30 * time.Second

// Browser has one tab. It is driven through a pair of pipes, with DevTools messages that end in a NUL.
type Browser struct {
	process       *child.Process
	send, receive *os.File
	in            *bufio.Reader
	unread        []byte // the start of a message that a deadline cut short
	session       string
	calls         int
}

// Start keeps the profile in dir.
func Start(ctx context.Context, dir string) (*Browser, error) {
	cmd := exec.Command("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--user-data-dir="+dir, "--remote-debugging-pipe",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	itReads, send, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer itReads.Close()
	receive, itWrites, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, send.Close())
	}
	defer itWrites.Close()
	cmd.ExtraFiles, cmd.Env = []*os.File{itReads, itWrites}, append(os.Environ(), "HOME="+dir, "TMPDIR="+dir)
	b := &Browser{send: send, receive: receive, in: bufio.NewReader(receive)}
	if b.process, err = child.Start(ctx, cmd, b.openTab); err != nil {
		return nil, errors.Join(err, send.Close(), receive.Close())
	}
	return b, nil
}

func (b *Browser) openTab(context.Context) error {
	deadline := time.Now().Add(startPatience)
	tab, err := b.call(deadline, "Target.createTarget", map[string]any{"url": "about:blank"})
	if err != nil {
		return err
	}
	attached, err := b.call(deadline, "Target.attachToTarget", map[string]any{"targetId": tab.TargetID, "flatten": true})
	b.session = attached.SessionID
	return err
}

// Stop ends the browser and its helpers.
func (b *Browser) Stop() {
	b.process.StopHeirs()
	_ = b.send.Close()
	_ = b.receive.Close()
}

// Open goes to url, and waits as Await does.
func (b *Browser) Open(deadline time.Time, url, condition string) error {
	if _, err := b.call(deadline, "Page.navigate", map[string]any{"url": url}); err != nil {
		return err
	}
	return b.Await(deadline, fmt.Sprintf("location.href == %q && %s", url, condition))
}

// Await returns once a page has loaded, with its assets, on which the script condition holds.
func (b *Browser) Await(deadline time.Time, condition string) error {
	for {
		got, err := b.call(deadline, "Runtime.evaluate", map[string]any{"expression": "document.readyState == 'complete' && !!(" + condition + ")"})
		if err != nil || got.Result.Value == true {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Run has the page run a script.
func (b *Browser) Run(deadline time.Time, script string) error {
	_, err := b.call(deadline, "Runtime.evaluate", map[string]any{"expression": script})
	return err
}

type result struct {
	TargetID, SessionID string
	Result              struct{ Value any }
}

// call returns an empty result for a method that failed, which is usual while the page changes.
func (b *Browser) call(deadline time.Time, method string, params map[string]any) (result, error) {
	b.calls++
	request := map[string]any{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	text, err := json.Marshal(request)
	if err != nil {
		return result{}, err
	}
	if _, err := b.send.Write(append(text, 0)); err != nil {
		return result{}, err
	}
	if err := b.receive.SetDeadline(deadline); err != nil {
		return result{}, err
	}
	for {
		more, err := b.in.ReadBytes(0)
		b.unread = append(b.unread, more...)
		if err != nil {
			return result{}, err
		}
		var message struct {
			ID     int
			Result result
		}
		err = json.Unmarshal(b.unread[:len(b.unread)-1], &message)
		b.unread = nil
		if err != nil || message.ID == b.calls {
			return message.Result, err
		}
	}
}
