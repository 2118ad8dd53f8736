// Package browsertest drives a headless Chromium, through chromedp, for Seawall's own tests and benchmark.
// It is not for outside use, and may change.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// lifetime bounds all the calls to one browser.
const lifetime = 3 * time.Minute

// Browser is a [Tab] that fails its test when the browser does not answer.
type Browser struct {
	// Events holds what the browser has sent up to the last call, in JSON.
	Events []string

	t        *testing.T
	tab      *Tab
	deadline time.Time
	mutex    sync.Mutex
	messages []string
}

// Start returns a browser with one blank page, which ends with the test.
func Start(t *testing.T) *Browser {
	t.Helper()
	b := &Browser{t: t, deadline: time.Now().Add(lifetime)}
	// Chromium makes a socket there, for whose path t.TempDir is too long.
	home, err := os.MkdirTemp("", "seawall-browser")
	b.finish(err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	b.tab, err = Launch(context.Background(), home, chromedp.WithDebugf(b.record))
	b.finish(err)
	t.Cleanup(b.tab.Stop)
	return b
}

func (b *Browser) record(format string, args ...any) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if message, isReceived := strings.CutPrefix(fmt.Sprintf(format, args...), "<- "); isReceived {
		b.messages = append(b.messages, message)
	}
}

// finish ends each call, on the test's goroutine.
func (b *Browser) finish(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.Events = b.messages
}

// Call ignores a failure, which is usual while the page changes.
func (b *Browser) Call(method string, params map[string]any) {
	b.t.Helper()
	b.finish(b.tab.call(b.deadline, method, params, nil))
}

// Evaluate returns an expression's value if that is a string, and else nothing.
func (b *Browser) Evaluate(expression string) string {
	b.t.Helper()
	value, err := b.tab.Run(b.deadline, expression)
	b.finish(err)
	text, _ := value.(string)
	return text
}
