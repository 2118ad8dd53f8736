package browsertest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/chromedp"
)

// Tab is a Chromium with one page. It can reach only 127.0.0.1, which app.example, its subdomains and
// other.example also name.
type Tab struct {
	// Stop ends the browser and its helpers, and removes its profile.
	Stop func()
	ctx  context.Context
}

// Launch starts a browser whose home folder is home.
func Launch(ctx context.Context, home string, options ...chromedp.ContextOption) (*Tab, error) {
	// chromedp's default flags are left out, since they turn off limits that a visitor's browser has.
	ctx, stop := chromedp.NewExecAllocator(ctx,
		chromedp.ExecPath("chromium"), chromedp.Env("HOME="+home, "TMPDIR="+home),
		chromedp.Flag("headless", true), chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.IgnoreCertErrors,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules",
			"MAP app.example 127.0.0.1, MAP *.app.example 127.0.0.1, MAP other.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, _ = chromedp.NewContext(ctx, options...) // it ends with its parent
	if err := chromedp.Do(ctx); err != nil {
		stop()
		return nil, fmt.Errorf("cannot start chromium: %w", err)
	}
	return &Tab{Stop: stop, ctx: ctx}, nil
}

// call passes over a method that the browser refuses, which is usual while the page changes.
func (t *Tab) call(deadline time.Time, method string, params map[string]any, result any) error {
	ctx, cancel := context.WithDeadline(t.ctx, deadline)
	defer cancel()
	err := chromedp.FromContext(ctx).Target.Call(ctx, method, params, result)
	if err == nil || errors.As(err, new(*cdproto.Error)) {
		return nil
	}
	return fmt.Errorf("%s: %w", method, err)
}

// Run returns a script's value, or nil if it fails.
func (t *Tab) Run(deadline time.Time, script string) (any, error) {
	var reply struct {
		Result map[string]any `json:"result"`
	}
	err := t.call(deadline, "Runtime.evaluate", map[string]any{"expression": script}, &reply)
	return reply.Result["value"], err
}

// Open goes to url, and waits as Await does.
func (t *Tab) Open(deadline time.Time, url, condition string) error {
	if err := t.call(deadline, "Page.navigate", map[string]any{"url": url}, nil); err != nil {
		return err
	}
	return t.Await(deadline, fmt.Sprintf("location.href == %q && %s", url, condition))
}

// Await returns once a page has loaded, with its assets, on which the script condition holds. Unlike chromedp.Poll,
// it outlasts the reloads of a challenge.
func (t *Tab) Await(deadline time.Time, condition string) error {
	for {
		holds, err := t.Run(deadline, "document.readyState == 'complete' && !!("+condition+")")
		if err != nil || holds == true {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}
