package compress

import (
	"io"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"seawall/counters"
)

const (
	// A loop earns a third of the time that passes, and may save up or owe maxCredit.
	timeShare, maxCredit = 3, 500 * time.Millisecond
	// maxEncoders caps the replies that one loop compresses at a time. Each encoder takes a megabyte or two.
	maxEncoders = 16
	// largestStored bounds how long the loop stands still, as a stored body is compressed in one go.
	largestStored = 4 << 20
	zstdWindow    = 128 << 10
	gzipLevel     = 5
	keptOutput    = 256 << 10
)

type encoder interface {
	io.WriteCloser
	Flush() error
	Reset(io.Writer)
}

// The constructors fail only for wrong options.
var spare = [...]sync.Pool{
	withGzip: {New: func() any {
		w, _ := gzip.NewWriterLevel(nil, gzipLevel)
		return w
	}},
	withZstd: {New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWindow), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true))
		return w
	}},
}

// Loop is what the requests of one event loop share. The zero value is ready.
type Loop struct {
	// out is where all its encoders write. Each empties itself within one call, so they never meet there.
	out      output
	encoders int
	credit   time.Duration
	earnedAt counters.Instant
}

type output []byte

func (o *output) Write(data []byte) (int, error) {
	*o = append(*o, data...)
	return len(data), nil
}

func (l *Loop) clear() {
	l.out = l.out[:0]
	if cap(l.out) > keptOutput {
		l.out = nil
	}
}

// take returns nil if the loop has no time or no encoder to spare.
func (l *Loop) take(c coding, now counters.Instant) encoder {
	l.credit, l.earnedAt = min(l.credit+now.Sub(l.earnedAt)/timeShare, maxCredit), now
	if l.credit <= 0 || l.encoders == maxEncoders {
		return nil
	}
	l.encoders++
	e := spare[c].Get().(encoder)
	e.Reset(&l.out)
	return e
}

func (l *Loop) release(c coding, e encoder) {
	l.encoders--
	spare[c].Put(e)
}

// spend never stops a reply that has begun.
func (l *Loop) spend(took time.Duration) { l.credit = max(l.credit-took, -maxCredit) }
