package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"

	"seawall/counters"
	"seawall/counters/cluster/internal/journal"
	"seawall/counters/statedir"
)

const (
	debtsHeader = "seawall owed 1"
	// A line is: verb, limit, key, node, id, amount, initial balance, last known balance, and when it was first sent.
	debtFormat = "%s %q %x %x %x %d %d %d %d\n"
	claimEvery = time.Second
)

// debtFile keeps what a redisBank owes. Each process has a file of its own, locked for as long as it lives,
// and takes over those of the same prefix whose process has ended. A nil one keeps nothing.
type debtFile struct {
	dir, prefix string
	warnings    *statedir.Warnings
	own         journal.File
	// release and remove are nil until the file is needed.
	release, remove func()
	// inherited are claimed files, which go once their debts are saved or paid.
	inherited []claimedFile
	claimAt   time.Time
	retry     statedir.Retry
}

type claimedFile struct{ release, remove func() }

func newDebtFile(o CreditsOptions) *debtFile {
	if o.Dir == "" {
		return nil
	}
	f := &debtFile{dir: o.Dir, prefix: fmt.Sprintf("owed-%016x-", xxhash.Sum64String(string(o.Sync.keys))), warnings: o.Warnings}
	f.own = journal.File{Path: filepath.Join(o.Dir, f.prefix+rand.Text()[:12]), Header: debtsHeader}
	return f
}

// save records debts that are new or have changed, among all that are owed. After a failure it tries all again.
func (f *debtFile) save(changed, all []debt) {
	switch {
	case f == nil:
	case f.retry.Failing():
		if f.retry.Due() {
			f.rewrite(all)
		}
	case len(changed) == 0:
	case f.release == nil || f.own.Changed():
		f.rewrite(all)
	default:
		f.try(func() error {
			return f.own.Save(encodeDebts(changed), len(all), func() []byte { return encodeDebts(all) })
		})
	}
}

func (f *debtFile) rewrite(all []debt) {
	if f == nil {
		return
	}
	f.try(func() error {
		if len(all) == 0 && f.release == nil {
			return nil
		}
		if len(all) == 0 {
			f.remove()
			f.release = nil
			return nil
		}
		if f.release == nil {
			var err error
			if f.release, f.remove, err = statedir.Claim(f.own.Path); err != nil {
				return err
			}
		}
		return f.own.Rewrite(encodeDebts(all))
	})
}

func (f *debtFile) try(write func() error) {
	err := f.retry.Try(write)
	f.warnings.Note(f.own.Path, "debits that Redis has missed cannot be saved, and would be lost at a restart", err)
	if err != nil {
		return
	}
	for _, file := range f.inherited {
		file.remove()
	}
	f.inherited = nil
}

// close reports whether there are debts, and they are saved.
func (f *debtFile) close(all []debt) bool {
	if f == nil {
		return false
	}
	if f.retry.Failing() {
		f.rewrite(all)
	}
	for _, file := range f.inherited {
		file.release()
	}
	if f.release != nil {
		f.release()
	}
	return len(all) > 0 && !f.retry.Failing()
}

// claim returns the debts of processes that have ended. The caller saves them as its own.
func (f *debtFile) claim() (debts []debt) {
	if f == nil || time.Now().Before(f.claimAt) {
		return nil
	}
	f.claimAt = time.Now().Add(claimEvery)
	entries, _ := os.ReadDir(f.dir) // a folder that cannot be read is reported when something is owed
	for _, entry := range entries {
		path := filepath.Join(f.dir, entry.Name())
		if strings.HasPrefix(entry.Name(), f.prefix) && !strings.Contains(entry.Name(), ".") && path != f.own.Path {
			more, err := f.claimFile(path)
			f.warnings.Note(path, "debits that Redis has missed cannot be taken over from an earlier process", err)
			debts = append(debts, more...)
		}
	}
	return debts
}

func (f *debtFile) claimFile(path string) ([]debt, error) {
	release, remove, err := statedir.Claim(path)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var read debtList
	file := journal.File{Path: path, Header: debtsHeader}
	flaw, err := file.Load(read.takeLine)
	if flaw != "" {
		f.warnings.Damaged(path, "some debits or refunds of credits may never reach Redis", flaw)
		err = statedir.SetAside(path)
	}
	switch {
	case err != nil:
		release()
		return nil, err
	case len(read.debts) == 0:
		remove()
	default:
		f.inherited = append(f.inherited, claimedFile{release, remove})
	}
	return read.debts, nil
}

func encodeDebts(debts []debt) (b []byte) {
	for _, d := range debts {
		var sent int64
		if !d.firstSent.IsZero() {
			sent = d.firstSent.Unix()
		}
		b = fmt.Appendf(b, debtFormat, d.verb, d.name, d.key.Bytes(), d.node, d.id, d.amount, d.initial, d.balance, sent)
	}
	return b
}

// debtList keeps debts in the order of their first lines, as their last lines have them.
type debtList struct {
	debts  []debt
	places map[debtID]int
}

type debtID struct {
	verb verb
	node string
	id   uint64
}

func (l *debtList) takeLine(line string, hasEnd bool) bool {
	var d debt
	var key []byte
	var sent int64
	_, err := fmt.Sscanf(line+"\n", debtFormat, &d.verb, &d.name, &key, &d.node, &d.id, &d.amount, &d.initial, &d.balance, &sent)
	if err != nil || !hasEnd || len(key) != len(counters.Key{}.Bytes()) || d.verb != debit && d.verb != refund && d.verb != cancel {
		return false
	}
	d.key = counters.KeyFromBytes([16]byte(key))
	if sent != 0 {
		d.firstSent = time.Unix(sent, 0)
	}
	if l.places == nil {
		l.places = make(map[debtID]int)
	}
	id := debtID{d.verb, d.node, d.id}
	if place, known := l.places[id]; known {
		l.debts[place] = d
		return true
	}
	l.places[id], l.debts = len(l.debts), append(l.debts, d)
	return true
}
