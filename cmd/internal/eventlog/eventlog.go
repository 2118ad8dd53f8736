package eventlog

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"seawall/netedge/offload"
)

const (
	infoPerSecond     = 100
	warningsPerSecond = 50
	queueLength       = 1024
	// Each kind of event, which is its message, has kindBurst lines and earns kindPerSecond.
	// Kinds beyond mostKinds count as one.
	kindBurst, kindPerSecond = 500, 2
	mostKinds                = 256
	// flushTimeout bounds the wait at exit for a reader that has stopped.
	flushTimeout = 2 * time.Second
)

// Log is a destination for events.
type Log struct {
	// Events is capped. Its Enabled reports false while the cap is spent, and counts that as a dropped line.
	Events *slog.Logger
	// Changes is for what an operator has changed. It has a cap of its own, since changes are made during floods.
	Changes *slog.Logger
	// Lifecycle has no cap per second. It is for lines that no client can cause, such as start and reload.
	Lifecycle *slog.Logger

	now                     func() time.Time
	info, warnings, changes allowance
	kinds                   kinds
	dropped                 atomic.Uint64
	// writer alone uses out, and direct, which writes to it past the queue.
	writer offload.Pool
	out    io.Writer
	direct *slog.Logger
}

// Start returns a log that writes to out until [Log.Close].
func Start(out io.Writer, now func() time.Time) *Log {
	l := &Log{
		now:      now,
		info:     allowance{perSecond: infoPerSecond, queueShare: queueLength / 2},
		warnings: allowance{perSecond: warningsPerSecond, queueShare: queueLength * 3 / 4},
		changes:  allowance{perSecond: infoPerSecond, queueShare: queueLength * 3 / 4},
		kinds:    kinds{repaidAt: map[string]time.Time{}},
		writer:   offload.Pool{Workers: 1, Queue: queueLength},
		out:      out,
		direct:   slog.New(slog.NewTextHandler(out, nil)),
	}
	queued := slog.NewTextHandler(queueWriter{l}, nil)
	l.Events, l.Changes, l.Lifecycle = slog.New(capped{queued, l, &l.info}), slog.New(capped{queued, l, &l.changes}), slog.New(queued)
	return l
}

// Close writes what is queued and then, unless message is empty, a last line.
func (l *Log) Close(message string, details ...any) {
	l.writer.Finish(func() {
		l.reportDropped()
		if message != "" {
			l.direct.Info(message, details...)
		}
		l.out, l.direct = io.Discard, slog.New(slog.DiscardHandler)
	}, flushTimeout)
}

// drop counts a line that is not written. The count is logged a second after the first.
func (l *Log) drop() {
	if l.dropped.Add(1) == 1 {
		l.reportSoon()
	}
}

func (l *Log) reportSoon() {
	time.AfterFunc(time.Second, func() {
		if !l.writer.Submit(l.reportDropped) {
			l.reportSoon()
		}
	})
}

func (l *Log) reportDropped() {
	if count := l.dropped.Swap(0); count > 0 {
		l.direct.Warn("too many events; some were not logged", "dropped", count)
	}
}

// admits reports whether a line of this level may be written now, and counts it as dropped if not.
func (h capped) admits(level slog.Level, spend int) bool {
	l, share := h.log, h.info
	if level >= slog.LevelWarn {
		share = &l.warnings
	}
	if l.writer.Waiting() < share.queueShare && share.take(l.now().Unix(), spend) {
		return true
	}
	l.drop()
	return false
}

// allowance is the lines that one class of events has left in the present second.
type allowance struct {
	perSecond, queueShare int

	mu     sync.Mutex
	second int64
	spent  int
}

func (a *allowance) take(second int64, lines int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if second != a.second {
		a.second, a.spent = second, 0
	}
	if a.spent >= a.perSecond {
		return false
	}
	a.spent += lines
	return true
}

// kinds keeps a long attack from filling the disk, while a rare event still finds room.
type kinds struct {
	mu sync.Mutex
	// repaidAt is when each kind will have earned all its lines back.
	repaidAt map[string]time.Time
}

func (k *kinds) take(kind string, now time.Time) bool {
	const cost = time.Second / kindPerSecond
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, known := k.repaidAt[kind]; !known && len(k.repaidAt) >= mostKinds {
		kind = ""
	}
	debt := max(k.repaidAt[kind].Sub(now), 0) + cost
	if debt > kindBurst*cost {
		return false
	}
	k.repaidAt[kind] = now.Add(debt)
	return true
}

type queueWriter struct{ log *Log }

func (w queueWriter) Write(line []byte) (int, error) {
	line = bytes.Clone(line)
	// There is nowhere to report a failed write.
	if !w.log.writer.Submit(func() { _, _ = w.log.out.Write(line) }) {
		w.log.drop()
	}
	return len(line), nil
}

// capped is a handler under the log's allowances.
type capped struct {
	next slog.Handler
	log  *Log
	info *allowance
}

func (h capped) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level) && h.admits(level, 0)
}

func (h capped) Handle(ctx context.Context, record slog.Record) error {
	if !h.admits(record.Level, 1) {
		return nil
	}
	if !h.log.kinds.take(record.Message, h.log.now()) {
		h.log.drop()
		return nil
	}
	return h.next.Handle(ctx, record)
}

func (h capped) WithAttrs(attrs []slog.Attr) slog.Handler {
	return capped{h.next.WithAttrs(attrs), h.log, h.info}
}

func (h capped) WithGroup(name string) slog.Handler {
	return capped{h.next.WithGroup(name), h.log, h.info}
}
