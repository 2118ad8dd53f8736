package eventlog

import (
	"bytes"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// gated is an output that takes nothing until it is opened.
type gated struct {
	open chan struct{}
	text bytes.Buffer
}

func (g *gated) Write(line []byte) (int, error) {
	<-g.open
	return g.text.Write(line)
}

// finish closes the log, and returns what it wrote and how many lines it says it dropped.
func (g *gated) finish(l *Log) (text string, dropped int) {
	close(g.open)
	l.Close("stopped", "refused", 7)
	<-l.done
	for _, match := range regexp.MustCompile(`dropped=(\d+)`).FindAllStringSubmatch(g.text.String(), -1) {
		count, _ := strconv.Atoi(match[1])
		dropped += count
	}
	return g.text.String(), dropped
}

func TestCapPerSecond(t *testing.T) {
	out, now := &gated{open: make(chan struct{})}, time.Unix(1000, 0)
	l := Start(out, func() time.Time { return now })
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range infoPerSecond {
				l.Events.With("client", "a").Info("flood")
			}
		})
	}
	callers.Wait()
	if l.Events.Enabled(t.Context(), slog.LevelInfo) {
		t.Error("Enabled is true with the cap spent")
	}
	l.Events.Debug("never wanted, so never counted")
	l.Events.Warn("warning")
	l.Lifecycle.Info("reloaded")
	now = now.Add(time.Second)
	l.Events.Info("next second")

	text, dropped := out.finish(l)
	if lines := strings.Count(text, "msg=flood client=a"); lines != infoPerSecond || dropped != 3*infoPerSecond+1 {
		t.Errorf("wrote %d lines and dropped %d", lines, dropped)
	}
	for _, want := range []string{"msg=warning", "msg=reloaded", "next second"} {
		if !strings.Contains(text, want) {
			t.Errorf("%s is missing", want)
		}
	}
	if !strings.HasSuffix(text, "msg=stopped refused=7\n") {
		t.Errorf("the last line is not last:\n%s", text)
	}
}

func TestAStalledReaderBlocksNobodyAndLosesNoCount(t *testing.T) {
	out, now := &gated{open: make(chan struct{})}, time.Unix(1000, 0)
	l := Start(out, func() time.Time { return now })
	const lines = 3 * queueLength
	for range lines {
		now = now.Add(time.Second)
		l.Events.Info("line")
	}
	l.Events.Warn("warning")
	for range lines {
		l.Lifecycle.Info("line")
	}
	text, dropped := out.finish(l)
	if written := strings.Count(text, "msg=line"); written+dropped != 2*lines || written > queueLength+1 {
		t.Errorf("of %d lines, %d were written and %d dropped", 2*lines, written, dropped)
	}
	if !strings.Contains(text, "msg=warning") {
		t.Error("information crowded a warning out of the queue")
	}
}

func TestCloseGivesUpOnAStalledReader(t *testing.T) {
	out := &gated{open: make(chan struct{})}
	defer close(out.open)
	l := Start(out, time.Now)
	l.Close("stopped")
	select {
	case <-l.done:
		t.Error("the writer finished although nothing was read")
	default:
	}
}

func TestClientTextStaysOnItsLine(t *testing.T) {
	out := &gated{open: make(chan struct{})}
	l := Start(out, time.Now)
	l.Events.Info("refused", "host", "a\nlevel=ERROR \x1b[2J")
	if text, _ := out.finish(l); strings.Count(text, "\n") != 2 || strings.Contains(text, "\x1b") {
		t.Errorf("got %q", text)
	}
}
