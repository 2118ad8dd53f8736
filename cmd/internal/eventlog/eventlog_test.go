package eventlog

import (
	"bytes"
	"log/slog"
	"regexp"
	"runtime"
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
	select {
	case <-g.open:
	default:
		close(g.open)
	}
	l.Close("stopped", "refused", 7)
	l.writer.Finish(func() {}, time.Minute)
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

func TestATenMinuteAttackWritesABoundedNumberOfLines(t *testing.T) {
	const seconds, perSecond = 600, 200
	out, now := &gated{open: make(chan struct{})}, time.Unix(1000, 0)
	close(out.open)
	l := Start(out, func() time.Time { return now })
	kinds := []string{"refused", "client is watched", "client is banned"}
	for range seconds {
		now = now.Add(time.Second)
		for i := range perSecond {
			l.Events.Info(kinds[i%len(kinds)], "client", i)
		}
		for l.writer.Waiting() > 0 { // a reader that keeps up, so that only the caps drop lines
			runtime.Gosched()
		}
	}
	l.Events.Warn("Redis is down")
	l.Changes.Info("live change in force")

	text, dropped := out.finish(l)
	written := strings.Count(text, " client=")
	if most := len(kinds) * (kindBurst + seconds*kindPerSecond); written > most || written < most*9/10 || written+dropped != seconds*perSecond {
		t.Errorf("of %d events, %d were written and %d dropped; want nearly %d written", seconds*perSecond, written, dropped, most)
	}
	for _, want := range []string{"Redis is down", "live change in force"} {
		if !strings.Contains(text, want) {
			t.Errorf("the attack hid %q", want)
		}
	}
}

func TestKindsAreCapped(t *testing.T) {
	k, taken := kinds{repaidAt: map[string]time.Time{}}, 0
	for i := range 10 * kindBurst {
		if k.take(strconv.Itoa(i), time.Unix(1000, 0)) {
			taken++
		}
	}
	if taken != mostKinds+kindBurst || len(k.repaidAt) != mostKinds+1 {
		t.Errorf("%d lines of %d kinds", taken, len(k.repaidAt))
	}
}

func TestCloseGivesUpOnAStalledReader(t *testing.T) {
	out := &gated{open: make(chan struct{})}
	defer close(out.open)
	l := Start(out, time.Now)
	l.Close("stopped")
	if l.writer.Finish(func() {}, time.Millisecond) {
		t.Error("the writer finished although nothing was read")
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
