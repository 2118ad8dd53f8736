package counters

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"
)

const (
	childTable   = "COUNTERS_TEST_TABLE"
	childKeys    = 8192
	childWriters = 2
)

var victim = addr("203.0.113.7")

func TestMain(m *testing.M) {
	if path := os.Getenv(childTable); path != "" {
		runChild(path)
	}
	os.Exit(m.Run())
}

// counted is a limit that the children spend without end.
var counted = exactly(100_000_000, FixedWindow)

// mapReceipts maps a count, beside the table, of the admissions under counted that a process has seen return.
func mapReceipts(tablePath string) *atomic.Int64 {
	file, err := os.OpenFile(tablePath+".receipts", os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil {
		err = file.Truncate(8)
	}
	if err != nil {
		panic(err)
	}
	defer file.Close()
	page, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	return (*atomic.Int64)(unsafe.Pointer(&page[0]))
}

// runChild spends the victim's limit, takes two of its slots, bans it, and churns until it is killed.
func runChild(path string) {
	receipts := mapReceipts(path)
	fmt.Println("opening")
	table, err := Open(Options{Path: path, MaxKeys: childKeys})
	if err != nil {
		panic(err)
	}
	l, endless := table.Limit(exactly(5, TokenBucket)), table.Limit(counted)
	admitted(l, victim, 6, table.Now())
	for range 16 { // warms the cell, so that the churn evicts others
		receipts.Add(int64(admitted(endless, victim, 1, table.Now())))
	}
	table.AcquireSlot(victim, 3, table.Now())
	table.AcquireSlot(victim, 3, table.Now())
	for range 30 {
		table.Score(ScoreSpec{BanTime: time.Hour}).Record(victim, Malformed, true, table.Now())
	}
	fmt.Println("ready")
	inParallel(childWriters, func(int) bool {
		for end := table.Now().Add(time.Minute); table.Now() < end; {
			k := numbered(rand.IntN(1 << 24))
			slot, _ := table.AcquireSlot(k, 1, table.Now())
			l.Take(k, table.Now())
			receipts.Add(int64(admitted(endless, victim, 1, table.Now())))
			slot.Release()
		}
		return true
	})
	os.Exit(1)
}

// startChild returns once the child has printed the word.
func startChild(t *testing.T, path, word string) (kill func()) {
	child := exec.Command(os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childTable+"="+path), os.Stderr
	out, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	kill = sync.OnceFunc(func() {
		_ = child.Process.Kill()
		if err := child.Wait(); child.ProcessState.Exited() {
			t.Errorf("the child ended by itself: %v", err)
		}
	})
	t.Cleanup(kill)
	for lines := bufio.NewScanner(out); lines.Text() != word; {
		if !lines.Scan() {
			t.Fatalf("the child never said %q", word)
		}
	}
	return kill
}

// leftovers counts the slots held and the cells half made.
func leftovers(table *Table) (n int64) {
	for i := range table.cells {
		switch state := table.cells[i].state.Load(); {
		case state&liveBit == 0 && state&payloadMask >= claimed:
			n++
		case state&liveBit != 0 && kind(table.cells[i].tag.Load()) == kindSlots:
			n += totalHeld(state & payloadMask)
		}
	}
	return n
}

// The children die while they attach, while they clear up after the one before, and amid inserts and evictions.
func TestTwoHundredKillsLeaveCountsAndBansButNoSlots(t *testing.T) {
	path, random := filepath.Join(t.TempDir(), "table"), rand.New(rand.NewPCG(1, 2))
	receipts, mayLack := mapReceipts(path), int64(0)
	for kills := 1; kills <= 200 && !t.Failed(); kills++ {
		word := "ready"
		if kills%3 == 0 {
			word = "opening"
		}
		kill := startChild(t, path, word)
		time.Sleep(time.Duration(random.Int64N(int64(4 * time.Millisecond))))
		kill()
		if mayLack += childWriters; kills%6 == 5 {
			continue // the next child finds the mess
		}
		table := openTable(t, Options{Path: path, MaxKeys: childKeys})
		l, now := table.Limit(exactly(5, TokenBucket)), table.Now()
		want(t, "admitted", admitted(l, victim, 1, now), 0)
		want(t, "admitted of a stranger", admitted(l, numbered(1<<24+kills), 6, now), 5)
		want(t, "state", table.Score(ScoreSpec{}).State(victim, now), Banned)
		want(t, "slots and half-made cells", leftovers(table), 0)
		spent := counted.Rate.Count - 1 - peekAt(table.Limit(counted), victim, now).Remaining
		if lacking := spent - receipts.Swap(spent); lacking < 0 || lacking > mayLack {
			t.Errorf("after kill %d the table counts %d more than were admitted, want 0 to %d", kills, lacking, mayLack)
		}
		mayLack = 0
		table.Close()
	}
}

func TestSurvivorFreesOnlyTheDeadProcessesSlots(t *testing.T) {
	path := filepath.Join(t.TempDir(), "table")
	table := openTable(t, Options{Path: path, MaxKeys: childKeys})
	own, _ := table.AcquireSlot(victim, 3, table.Now())
	kill := startChild(t, path, "ready")
	if _, ok := table.AcquireSlot(victim, 3, table.Now()); ok {
		t.Error("the two processes' slots are not summed")
	}
	want(t, "admitted beside the child", admitted(table.Limit(exactly(5, TokenBucket)), victim, 1, table.Now()), 0)
	kill()
	eventually(t, "only this process's slot is left", func() bool { return leftovers(table) == 1 })
	own.Release()
	want(t, "slots", leftovers(table), 0)
}

func TestGarbageInTheCellsIsSweptUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "table")
	openTable(t, Options{Path: path, MaxKeys: childKeys}).Close()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(content[4096:])
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	table := openTable(t, Options{Path: path, MaxKeys: childKeys})
	l, score := table.Limit(exactly(2, SlidingWindow)), table.Score(ScoreSpec{})
	for i := range 500 {
		_, banned := score.Banned(numbered(i), start)
		if got := admitted(l, numbered(i), 3, start); got != 2 || banned {
			t.Fatalf("client %d: admitted %d, banned %v", i, got, banned)
		}
	}
	for ban := range score.Released(start) {
		t.Errorf("released %+v", ban)
	}
	want(t, "live cells", table.Stats(start).Live, 500)
}

func TestCallsAfterCloseAreHarmless(t *testing.T) {
	o := Options{Path: filepath.Join(t.TempDir(), "table"), MaxKeys: 512}
	old, successor := openTable(t, o), openTable(t, o)
	slot, _ := old.AcquireSlot(victim, 9, start)
	successor.AcquireSlot(victim, 9, start)
	old.Close()
	slot.Release()
	admitted(old.Limit(exactly(5, TokenBucket)), victim, 5, start)
	eventually(t, "the closed table's slot is freed", func() bool { return leftovers(successor) == 1 })
	want(t, "admitted", admitted(successor.Limit(exactly(5, TokenBucket)), victim, 9, start), 5)
}
