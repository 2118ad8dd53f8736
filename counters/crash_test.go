package counters

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const (
	childTable = "COUNTERS_TEST_TABLE"
	childKeys  = 8192
)

var victim = addr("203.0.113.7")

func TestMain(m *testing.M) {
	if path := os.Getenv(childTable); path != "" {
		runChild(path)
	}
	os.Exit(m.Run())
}

// runChild spends the victim's limit, takes two of its slots, bans it, and churns until it is killed.
func runChild(path string) {
	table, err := Open(Options{Path: path, MaxKeys: childKeys})
	if err != nil {
		panic(err)
	}
	l := table.Limit(exactly(5, TokenBucket))
	admitted(l, victim, 6, table.Now())
	table.AcquireSlot(victim, 3, table.Now())
	table.AcquireSlot(victim, 3, table.Now())
	for range 30 {
		table.Score(ScoreSpec{BanTime: time.Hour}).Record(victim, Malformed, true, table.Now())
	}
	fmt.Println("ready")
	for end := table.Now().Add(time.Minute); table.Now() < end; {
		k := numbered(rand.IntN(1 << 24))
		slot, _ := table.AcquireSlot(k, 1, table.Now())
		l.Take(k, table.Now())
		slot.Release()
	}
	os.Exit(1)
}

func startChild(t *testing.T, path string) (kill func()) {
	child := exec.Command(os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childTable+"="+path), os.Stderr
	out, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	kill = func() {
		_ = child.Process.Kill()
		_ = child.Wait()
	}
	t.Cleanup(kill)
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatal(err)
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

func TestKilledProcessLeavesCountsAndBansButNoSlots(t *testing.T) {
	path := filepath.Join(t.TempDir(), "table")
	for range 15 {
		startChild(t, path)()
		table := openTable(t, Options{Path: path, MaxKeys: childKeys})
		want(t, "admitted", admitted(table.Limit(exactly(5, TokenBucket)), victim, 1, table.Now()), 0)
		want(t, "state", table.Score(ScoreSpec{}).State(victim, table.Now()), Banned)
		want(t, "slots and half-made cells", leftovers(table), 0)
		table.Close()
	}
}

func TestSurvivorFreesOnlyTheDeadProcessesSlots(t *testing.T) {
	path := filepath.Join(t.TempDir(), "table")
	table := openTable(t, Options{Path: path, MaxKeys: childKeys})
	own, _ := table.AcquireSlot(victim, 3, table.Now())
	kill := startChild(t, path)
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
