package cluster

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"seawall/counters"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(childLedger); dir != "" {
		debitUntilKilled(dir)
	}
	goleak.VerifyTestMain(m)
}

var algorithms = []counters.Algorithm{
	counters.TokenBucket, counters.IntervalBucket, counters.LeakyBucket, counters.FixedWindow, counters.SlidingWindow,
}

func client7() counters.Key { return numbered(7) }

func numbered(n int) counters.Key {
	return counters.AddrKey(netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}), 64)
}

// exactly is a spec that admits n requests at once, and no more for the length of a test.
func exactly(n int64, algorithm counters.Algorithm) counters.LimitSpec {
	spec := counters.LimitSpec{Name: "test", Algorithm: algorithm, Rate: counters.Rate{Count: n, Per: 30 * 24 * time.Hour}}
	if algorithm == counters.LeakyBucket {
		spec.Burst = n - 1
	}
	return spec
}

type events struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (e *events) Write(b []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.text.Write(b)
}

func (e *events) count(text string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return strings.Count(e.text.String(), text)
}

type node struct {
	*Sync
	events events
	limits sync.Map
}

// patient is a timeout that a loaded machine does not trip.
const patient = 10 * time.Second

func openTable(t *testing.T, path string) *counters.Table {
	return openTableOf(t, counters.Options{Path: path, MaxKeys: 1 << 14})
}

func openTableOf(t testing.TB, o counters.Options) *counters.Table {
	table, err := counters.Open(o)
	must(t, err)
	t.Cleanup(func() { table.Close() })
	return table
}

func startNodeOn(t testing.TB, table *counters.Table, o Options) *node {
	n := new(node)
	o.Log = slog.New(slog.NewTextHandler(&n.events, nil))
	if o.Timeout == 0 {
		o.Timeout = patient
	}
	var err error
	n.Sync, err = Start(table, o)
	must(t, err)
	t.Cleanup(func() { n.Close() })
	return n
}

type nodes []*node

// startNodes gives the second node a clock that is 10 s behind and the third one that is 10 s ahead.
func startNodes(t *testing.T, count int, o Options) (all nodes) {
	for i := range count {
		table := openTable(t, "")
		off := []time.Duration{0, -10 * time.Second, 10 * time.Second}[i%3]
		o.now = func() counters.Instant { return table.Now().Add(off) }
		all = append(all, startNodeOn(t, table, o))
	}
	all.awaitHealth(t)
	return all
}

func (all nodes) awaitHealth(t testing.TB) {
	t.Helper()
	for _, n := range all {
		eventually(t, "a node is healthy and sees the others", func() bool {
			status := n.Status()
			return status.Healthy && status.Nodes == len(all)
		})
	}
}

func (all nodes) awaitOutage(t *testing.T) {
	t.Helper()
	for _, n := range all {
		eventually(t, "a node notices the outage", func() bool { return !n.Status().Healthy })
	}
}

// flush returns once each node has reported what it had.
func (all nodes) flush() {
	for _, n := range all {
		n.round()
	}
}

func (n *node) limit(spec counters.LimitSpec) *counters.Limit {
	l, ok := n.limits.Load(spec)
	if !ok {
		l, _ = n.limits.LoadOrStore(spec, n.table.Limit(spec))
	}
	return l.(*counters.Limit)
}

type waker chan struct{}

func (w waker) Wake() { w <- struct{}{} }

// await runs start, and waits until that has woken its waker.
func await(start func(counters.Waker)) {
	w := make(waker, 1)
	start(w)
	<-w
}

// request decides as the request path does, but waits for syncs however long a loaded machine takes.
func (n *node) request(spec counters.LimitSpec, k counters.Key) counters.Decision {
	l := n.limit(spec)
	for {
		switch d := l.Take(k, n.now()); d.Outcome {
		case counters.Unsynced:
			await(n.table.AwaitSync)
		case counters.NeedRedis:
			var answer counters.Answer
			await(func(w counters.Waker) { l.Ask(k, n.now(), &answer, w) })
			return answer.Decision
		default:
			return d
		}
	}
}

func (n *node) admitted(spec counters.LimitSpec, k counters.Key, tries int) (count int) {
	for range tries {
		if n.request(spec, k).Admitted() {
			count++
		}
	}
	return count
}

func (n *node) acquire(c *counters.Concurrency, k counters.Key) (counters.Slot, bool) {
	for {
		switch slot, d := c.Acquire(k, n.now()); d.Outcome {
		case counters.Unsynced:
			await(n.table.AwaitSync)
		case counters.NeedRedis:
			var answer counters.Answer
			await(func(w counters.Waker) { c.Ask(k, n.now(), &answer, w) })
			return answer.Slot, answer.Decision.Admitted()
		default:
			return slot, d.Admitted()
		}
	}
}

// spent asks Redis how much of a limit a key has used, by a strict request from a new node, which it gives back.
func spent(t *testing.T, url string, spec counters.LimitSpec, k counters.Key) int {
	n := startNodeOn(t, openTable(t, ""), Options{URL: url})
	defer n.Close()
	spec.Sync = counters.Strict
	d := n.request(spec, k)
	want(t, "the observer is healthy", n.Status().Healthy, true)
	if !d.Admitted() {
		return int(n.limit(spec).Quota())
	}
	n.limit(spec).Refund(k, n.now())
	return int(n.limit(spec).Quota() - d.Remaining - 1)
}

func inParallel(workers int, action func(worker int) int) int {
	var (
		sum   atomic.Int64
		group sync.WaitGroup
	)
	for worker := range workers {
		group.Go(func() { sum.Add(int64(action(worker))) })
	}
	group.Wait()
	return int(sum.Load())
}

func within(t *testing.T, what any, got, wanted, percent int) {
	t.Helper()
	t.Logf("%v: %d of %d", what, got, wanted)
	if slack := wanted * percent / 100; got < wanted-slack || got > wanted+slack {
		t.Errorf("%v: got %d, want %d within %d%%", what, got, wanted, percent)
	}
}

func eachAlgorithm(t *testing.T, test func(t *testing.T, algorithm counters.Algorithm)) {
	for algorithm := range slices.Values(algorithms) {
		t.Run(fmt.Sprint(algorithm), func(t *testing.T) { test(t, algorithm) })
	}
}

func peekAt(l *counters.Limit, k counters.Key, now counters.Instant) (d counters.Decision) {
	l.PeekInto(&d, k, now)
	return d
}
