package counters

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"seawall/shm"
)

const (
	layoutVersion  = 1
	defaultMaxKeys = 500_000
	largestMaxKeys = 1 << 30
	reapInterval   = 200 * time.Millisecond
	// Cells come in multiples of this, so that each bitmap is whole cache lines.
	cellMultiple = 512
)

// Options says where the table lives and how large it is.
type Options struct {
	Path    string // "" = private memory
	MaxKeys int    // cells of 64 bytes; 0 = 500,000
	Log     *slog.Logger
	// Inherited is what a predecessor's Share returned for the same Path. The caller still closes it.
	Inherited *os.File
	// Tentative leaves another process's file of another size in its place until Commit.
	Tentative bool
}

// Table holds the counts of one node. All its methods, and those of its handles, are safe for concurrent use.
type Table struct {
	region *shm.Region
	seed   uint64
	column int
	link   atomic.Pointer[Link]

	// The body of the file, in order.
	shards   []shard
	overflow []shard
	changed  bitmap          // to be synced at the next interval
	urgent   bitmap          // to be synced at once
	bans     bitmap          // bans whose end has not been reported
	alerts   []atomic.Uint32 // see Score.alert

	cells []cell // shards, flat
	slots series

	_          [64]byte // keeps what is written off the cache lines that every decision reads
	evicted    atomic.Uint64
	overflowed atomic.Uint64

	// The handles made so far, by tag, for syncing and explaining. Only an operator's changes add to them.
	mu     sync.RWMutex
	limits map[uint64]*Limit
	gauges map[uint64]*Concurrency
	risks  map[uint64]*Risk

	stop    chan struct{}
	reaping sync.WaitGroup
	close   func() error
}

// Open attaches to the table at o.Path, making it if need be.
func Open(o Options) (*Table, error) {
	o.MaxKeys = cmp.Or(o.MaxKeys, defaultMaxKeys)
	if o.MaxKeys < 0 || o.MaxKeys > largestMaxKeys {
		return nil, fmt.Errorf("a counter table holds from 1 to %d keys, not %d", largestMaxKeys, o.MaxKeys)
	}
	cells := int(ceilDiv(int64(o.MaxKeys), cellMultiple)) * cellMultiple
	size := (cells+overflowShards*shardCells)*int(unsafe.Sizeof(cell{})) + 3*cells/8 + alertGroups*4
	region, err := shm.Open(shm.Options{Path: o.Path, Version: layoutVersion, Size: size, Log: o.Log, Inherited: o.Inherited, Tentative: o.Tentative})
	if err != nil {
		return nil, err
	}
	t := &Table{
		region: region,
		seed:   region.Seed(),
		column: region.Column(),
		slots:  series{tag: newTag(kindSlots, "connections")},
		limits: make(map[uint64]*Limit),
		gauges: make(map[uint64]*Concurrency),
		risks:  make(map[uint64]*Risk),
		stop:   make(chan struct{}),
	}
	body := region.Body()
	t.shards = carve[shard](&body, cells/shardCells)
	t.overflow = carve[shard](&body, overflowShards)
	t.changed = carve[atomic.Uint64](&body, cells/64)
	t.urgent = carve[atomic.Uint64](&body, cells/64)
	t.bans = carve[atomic.Uint64](&body, cells/64)
	t.alerts = carve[atomic.Uint32](&body, alertGroups)
	t.cells = unsafe.Slice(&t.shards[0][0], cells)
	t.close = sync.OnceValue(func() error {
		close(t.stop)
		t.reaping.Wait()
		return region.Close()
	})
	if o.Path != "" {
		region.Reap(t.wipe)
		t.reaping.Go(t.reap)
	}
	return t, nil
}

// carve takes n values off the front of body.
func carve[T any](body *[]byte, n int) []T {
	values := unsafe.Slice((*T)(unsafe.Pointer(&(*body)[0])), n)
	*body = (*body)[n*int(unsafe.Sizeof(values[0])):]
	return values
}

// Close detaches from the table. Calls that come later are harmless, and count nothing that lasts.
func (t *Table) Close() error { return t.close() }

// Commit ends what Options.Tentative began.
func (t *Table) Commit() { t.region.Commit() }

// Share returns the table's file for a successor, or nil. The caller closes it.
func (t *Table) Share() *os.File { return t.region.Share() }

// Warnings says what was or is wrong with the table's file.
func (t *Table) Warnings() []string { return t.region.Warnings() }

// Now reads the table's clock.
func (t *Table) Now() Instant { return Instant(t.region.Now()) }

// index is the cell's place in the bitmaps. Overflow cells have none.
func (t *Table) index(c *cell) (int, bool) {
	i := (uintptr(unsafe.Pointer(c)) - uintptr(unsafe.Pointer(&t.cells[0]))) / unsafe.Sizeof(*c)
	return int(i), i < uintptr(len(t.cells))
}

// touchedCells yields the cells that may be in use, with their indexes, and leaves alone the pages that no key has needed.
func (t *Table) touchedCells(yield func(int, *cell) bool) {
	const size = int(unsafe.Sizeof(cell{}))
	for start, end := range t.region.Touched {
		for i := start / size; i < min(end/size, len(t.cells)); i++ {
			if !yield(i, &t.cells[i]) {
				return
			}
		}
	}
}

func (t *Table) reap() {
	tick := time.Tick(reapInterval)
	for {
		select {
		case <-t.stop:
			return
		case <-tick:
			t.region.Reap(t.wipe)
		}
	}
}

// wipe frees the slots and the half-made cells of a process that has ended, and any cell that is garbage.
func (t *Table) wipe(column int) {
	for i, c := range t.touchedCells {
		t.wipeCell(t.shards, i/shardCells, c, column)
	}
	for i := range t.overflow {
		for j := range t.overflow[i] {
			t.wipeCell(t.overflow, i, &t.overflow[i][j], column)
		}
	}
	if link := t.link.Load(); link != nil {
		link.resend.Store(true) // it may have died with reports in hand
	}
}

func (t *Table) wipeCell(shards []shard, home int, c *cell, column int) {
	state := c.state.Load()
	if payload := state & payloadMask; state&liveBit == 0 {
		if payload == claimed+uint64(column) || payload >= claimed+shm.Columns {
			c.vacate(state)
		}
		return
	}
	r, tag, k, ok := c.read()
	switch {
	case !ok:
	case shardOf(shards, t.hash(tag, k)) != &shards[home] || !r.isWhole():
		c.vacate(state)
	case kind(tag) == kindSlots:
		r.update(&r.state, func(held uint64) uint64 { return held &^ (maxHeld << (column * heldBits)) })
	}
}

func (r ref) isWhole() bool {
	stamps := (r.life.Load() ^ r.stamp) | (r.shared.Load() ^ r.stamp) | (r.extra.Load() ^ r.stamp) | (r.refusals.Load() ^ r.stamp)
	return stamps <= payloadMask
}

// Stats describes how full the table is.
type Stats struct {
	Capacity   int    // cells
	Live       int    // cells that still count for something; estimated from a sample in a large table
	Evicted    uint64 // such cells that this process gave to other keys
	Overflowed uint64 // decisions for which this process found the key no cell of its own
}

// Stats reads at most 16,384 cells.
func (t *Table) Stats(now Instant) Stats {
	sample, live := min(len(t.cells), 1<<14), 0
	for i, c := range t.touchedCells {
		if i >= sample {
			break
		}
		if r, tag, _, ok := c.read(); ok && r.isInUse(tag, now) {
			live++
		}
	}
	return Stats{len(t.cells), live * len(t.cells) / sample, t.evicted.Load(), t.overflowed.Load()}
}

func (r ref) isInUse(tag uint64, now Instant) bool {
	return life(r.life.Load()).until() >= now || kind(tag) == kindSlots && r.state.Load()&payloadMask != 0
}
