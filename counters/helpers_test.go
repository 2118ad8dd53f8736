package counters

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// start is an arbitrary time in 2027.
const start = Instant(1_800_000_000 * time.Second)

var algorithms = []Algorithm{TokenBucket, IntervalBucket, LeakyBucket, FixedWindow, SlidingWindow}

func openTable(t testing.TB, o Options) *Table {
	t.Helper()
	table, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { table.Close() })
	return table
}

func smallTable(t testing.TB) *Table { return openTable(t, Options{MaxKeys: 4096}) }

func addr(text string) Key { return AddrKey(netip.MustParseAddr(text), 64) }

// numbered is the key of the nth address of 10.0.0.0/8 and beyond.
func numbered(n int) Key { return Key{lo: 0xffff<<32 | uint64(10<<24+n)} }

// exactly is a spec that admits n requests at once, and no more for minutes.
func exactly(n int64, algorithm Algorithm) LimitSpec {
	spec := LimitSpec{Name: "test", Algorithm: algorithm, Rate: Rate{n, time.Hour}}
	if algorithm == LeakyBucket {
		spec.Burst = n - 1
	}
	return spec
}

func admitted(l *Limit, k Key, tries int, now Instant) (n int) {
	for range tries {
		if l.Take(k, now).Admitted() {
			n++
		}
	}
	return n
}

// inParallel returns for how many of the workers the action was true.
func inParallel(workers int, action func(worker int) bool) int {
	var (
		count atomic.Int64
		group sync.WaitGroup
		gun   = make(chan struct{})
	)
	for worker := range workers {
		group.Go(func() {
			<-gun
			if action(worker) {
				count.Add(1)
			}
		})
	}
	close(gun)
	group.Wait()
	return int(count.Load())
}

func want[T comparable](t testing.TB, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func peekAt(l *Limit, k Key, now Instant) (d Decision) {
	l.PeekInto(&d, k, now)
	return d
}
