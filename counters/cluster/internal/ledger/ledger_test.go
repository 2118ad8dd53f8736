package ledger

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"seawall/counters/statedir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) (*Ledger, *bytes.Buffer) {
	log := new(bytes.Buffer)
	l := New(path, statedir.NewWarnings(slog.New(slog.NewTextHandler(log, nil))))
	must(t, l.Update(func() {}))
	t.Cleanup(l.Close)
	return l, log
}

func add(l *Ledger, a Account, amount int64) {
	balance, _ := l.Balance(a)
	l.Change(a, balance, balance+amount)
}

func wantBalance(t *testing.T, l *Ledger, a Account, wanted int64) {
	t.Helper()
	must(t, l.Update(func() {
		if got, _ := l.Balance(a); got != wanted {
			t.Errorf("account %d has %d, want %d", a[0], got, wanted)
		}
	}))
}

func TestTwoProcessesFollowEachOtherThroughRewrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "credits")
	a, _ := open(t, path)
	b, _ := open(t, path)
	for i := range 60 {
		l := []*Ledger{a, b}[i%2]
		must(t, l.Update(func() {
			for account := range byte(250) {
				add(l, Account{account}, 1)
			}
		}))
	}
	wantBalance(t, a, Account{1}, 60)
	if info, err := os.Stat(path); err != nil || info.Size() > 2*spareRecords*recordSize {
		t.Errorf("the file keeps growing: %v, %v", info.Size(), err)
	}
}

func TestTornAndDamagedRecords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "credits")
	content := appendRecord([]byte(header), Account{1}, 10)
	content = appendRecord(content, Account{1}, 9)
	content[len(content)-10]++
	content = appendRecord(content, Account{2}, 20)
	content = appendRecord(content, Account{2}, 19)
	must(t, os.WriteFile(path, content[:len(content)-5], 0o600))

	l, log := open(t, path)
	wantBalance(t, l, Account{1}, 10)
	wantBalance(t, l, Account{2}, 20)
	if !strings.Contains(log.String(), "2 of its records") {
		t.Errorf("log: %s", log)
	}
	must(t, l.Update(func() { add(l, Account{2}, -2) }))
	l, _ = open(t, path)
	wantBalance(t, l, Account{2}, 18)
}

func TestACutBetweenRecordsIsNoticed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "credits")
	running, _ := open(t, path)
	for range 3 {
		must(t, running.Update(func() { add(running, Account{1}, 1) }))
	}
	cut := func() {
		info, err := os.Stat(path)
		must(t, err)
		must(t, os.Truncate(path, info.Size()-recordSize))
	}
	cut()
	wantBalance(t, running, Account{1}, 3)
	must(t, running.Update(func() { add(running, Account{1}, 1) }))
	cut()
	restarted, log := open(t, path)
	wantBalance(t, restarted, Account{1}, 3)
	if !strings.Contains(log.String(), "bytes long, and was") {
		t.Errorf("log: %s", log)
	}
}

func TestUnsavedChangesAddUpAcrossProcesses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "credits")
	a, _ := open(t, path)
	b, _ := open(t, path)
	must(t, a.Update(func() { add(a, Account{1}, 100) }))
	add(a, Account{1}, -10)
	must(t, b.Update(func() { add(b, Account{1}, -1) }))
	wantBalance(t, a, Account{1}, 89)
	wantBalance(t, b, Account{1}, 89)
}

func TestAnotherFileIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "credits")
	must(t, os.WriteFile(path, []byte("seawall credits 2\nmore"), 0o600))
	if err := New(path, statedir.NewWarnings(slog.New(slog.DiscardHandler))).Update(func() {}); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
	if content, _ := os.ReadFile(path); string(content) != "seawall credits 2\nmore" {
		t.Errorf("the file now holds %q", content)
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(appendRecord(nil, Account{1}, 5))
	f.Fuzz(func(t *testing.T, b []byte) {
		balances := make(map[Account]int64)
		readRecords(b, balances)
		for account, balance := range balances {
			if !bytes.Contains(b, appendRecord(nil, account, balance)) {
				t.Errorf("read a balance of %d that was never written", balance)
			}
		}
	})
}
