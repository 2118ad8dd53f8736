package ledger

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) (*Ledger, *bytes.Buffer) {
	log := new(bytes.Buffer)
	l, err := Open(path, slog.New(slog.NewTextHandler(log, nil)))
	must(t, err)
	t.Cleanup(l.Close)
	return l, log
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
	for i := range 40 {
		l := []*Ledger{a, b}[i%2]
		must(t, l.Update(func() {
			for range 1000 {
				balance, _ := l.Balance(Account{1})
				l.Set(Account{1}, balance+1)
			}
		}))
	}
	wantBalance(t, a, Account{1}, 40_000)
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
	if !strings.Contains(log.String(), "records=1") {
		t.Errorf("log: %s", log)
	}
	must(t, l.Update(func() { l.Set(Account{2}, 18) }))
	l, _ = open(t, path)
	wantBalance(t, l, Account{2}, 18)
}

func TestAnotherFileIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "credits")
	must(t, os.WriteFile(path, []byte("seawall credits 2\nmore"), 0o600))
	if _, err := Open(path, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), path) {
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
