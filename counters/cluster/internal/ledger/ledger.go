package ledger

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"

	"github.com/cespare/xxhash/v2"

	"seawall/counters/statedir"
)

const (
	version    = "seawall credits 1"
	header     = version + "\n"
	recordSize = 32 // account (16 bytes) | balance (8) | xxhash of both (8)
	// The file is rewritten when it has this many records more than twice its accounts.
	spareRecords = 4096
)

// Account names a balance.
type Account [16]byte

// lengthNote is no digest, so no client has it.
var lengthNote = Account([]byte("length of a file"))

// Ledger is not safe for concurrent use.
type Ledger struct {
	path     string
	warnings *statedir.Warnings
	balances map[Account]int64
	// unsaved has the file's balance of each account that has changed since.
	unsaved map[Account]int64

	file               *os.File // nil if there is none, or it has to be read afresh
	end                int64    // of what has been read
	hasNote, isDamaged bool
}

// New returns the ledger at path. The first Update reads it, or makes it.
func New(path string, warnings *statedir.Warnings) *Ledger {
	return &Ledger{path: path, warnings: warnings, balances: map[Account]int64{}, unsaved: map[Account]int64{}}
}

// Close closes the file. A later Update opens it again.
func (l *Ledger) Close() {
	if l.file != nil {
		l.file.Close() // it is only read
		l.file = nil
	}
}

// Balance is as of the last Update, with the changes since.
func (l *Ledger) Balance(a Account) (balance int64, ok bool) {
	balance, ok = l.balances[a]
	return balance, ok
}

// Accounts returns the number of balances.
func (l *Ledger) Accounts() int { return len(l.balances) }

// Unsaved returns the number of balances that the file lacks.
func (l *Ledger) Unsaved() int { return len(l.unsaved) }

// Change takes an account from one balance to another. The next Update that succeeds saves that.
func (l *Ledger) Change(a Account, from, to int64) {
	if _, known := l.unsaved[a]; !known {
		l.unsaved[a] = from
	}
	l.balances[a] = to
}

// Update runs one transaction, whatever the disk does. After an error its changes are in memory only.
func (l *Ledger) Update(transaction func()) error {
	unlock, lockErr := statedir.Lock(l.path)
	if lockErr == nil {
		defer unlock()
	}
	err := l.catchUp() // even without the lock, as in a folder that has become read-only
	transaction()
	switch {
	case err != nil:
		l.Close()
		return fmt.Errorf("credit ledger %s: %w", l.path, err)
	case lockErr != nil:
		return lockErr
	}
	return l.save()
}

// catchUp reads what other processes have added.
func (l *Ledger) catchUp() error {
	info, err := os.Stat(l.path)
	switch {
	case statedir.IsMissing(err):
		l.Close()
		return nil
	case err != nil:
		return err
	case !l.isOpenOn(info):
		return l.load()
	case info.Size() < l.end:
		l.noteDamage("it was written again from memory", fmt.Sprintf("it has shrunk to %d bytes", info.Size()))
		return nil
	}
	added := make([]byte, info.Size()-l.end)
	if _, err := l.file.ReadAt(added, l.end); err != nil {
		return err
	}
	l.take(added)
	return nil
}

func (l *Ledger) isOpenOn(named fs.FileInfo) bool {
	if l.file == nil {
		return false
	}
	open, err := l.file.Stat()
	return err == nil && os.SameFile(open, named)
}

const olderBalances = "some accounts may have older balances, or their initial ones"

func (l *Ledger) load() error {
	l.Close()
	file, info, err := statedir.Open(l.path)
	if err != nil {
		return err
	}
	l.file = file
	content := make([]byte, info.Size())
	if _, err := file.ReadAt(content, 0); err != nil {
		return err
	}
	if err := statedir.CheckVersion(content, version); err != nil {
		return err
	}
	head := min(len(content), len(header))
	l.end, l.isDamaged = int64(head), false
	if string(content[:head]) != header {
		l.noteDamage(olderBalances, fmt.Sprintf("it does not begin with %q", version))
	}
	first := map[Account]int64{}
	readRecords(content[head:min(len(content), head+recordSize)], first)
	var length int64
	if length, l.hasNote = first[lengthNote]; length > info.Size() {
		l.noteDamage(olderBalances, fmt.Sprintf("it is %d bytes long, and was %d", info.Size(), length))
	}
	l.take(content[head:])
	return nil
}

// take reads the records that follow those read so far.
func (l *Ledger) take(records []byte) {
	if len(records) == 0 {
		return
	}
	l.end += int64(len(records))
	read := map[Account]int64{}
	if damaged := readRecords(records, read); damaged > 0 || len(records)%recordSize != 0 {
		l.noteDamage(olderBalances, fmt.Sprintf("%d of its records cannot be read", damaged+min(1, len(records)%recordSize)))
	}
	delete(read, lengthNote)
	for account, balance := range read {
		if before, isChanged := l.unsaved[account]; isChanged {
			l.unsaved[account] = balance
			balance = max(0, balance+l.balances[account]-before)
		}
		l.balances[account] = balance
	}
}

func (l *Ledger) noteDamage(loss, flaw string) {
	if !l.isDamaged {
		l.warnings.Damaged(l.path, loss, flaw)
	}
	l.isDamaged = true
}

func (l *Ledger) save() error {
	isSound := l.file != nil && !l.isDamaged
	if isSound && len(l.unsaved) == 0 {
		return nil
	}
	if !isSound || !l.hasNote || l.end/recordSize > int64(2*len(l.balances)+spareRecords) {
		return l.rewrite()
	}
	var added []byte
	for account := range l.unsaved {
		added = appendRecord(added, account, l.balances[account])
	}
	end := l.end + int64(len(added))
	if err := statedir.Append(l.path, l.end, added, len(header), appendRecord(nil, lengthNote, end)); err != nil {
		return err
	}
	l.end, l.unsaved = end, map[Account]int64{}
	return nil
}

func (l *Ledger) rewrite() error {
	if l.isDamaged {
		if err := statedir.SetAside(l.path); err != nil {
			return err
		}
	}
	end := int64(len(header) + (1+len(l.balances))*recordSize)
	content := appendRecord([]byte(header), lengthNote, end)
	for account, balance := range l.balances {
		content = appendRecord(content, account, balance)
	}
	if err := statedir.Replace(l.path, content); err != nil {
		return err
	}
	l.Close()
	l.end, l.hasNote, l.isDamaged, l.unsaved = end, true, false, map[Account]int64{}
	l.file, _, _ = statedir.Open(l.path) // without it, the next transaction reads the file afresh
	return nil
}

func appendRecord(b []byte, a Account, balance int64) []byte {
	b = binary.LittleEndian.AppendUint64(append(b, a[:]...), uint64(balance))
	return binary.LittleEndian.AppendUint64(b, xxhash.Sum64(b[len(b)-24:]))
}

func readRecords(b []byte, into map[Account]int64) (damaged int) {
	for ; len(b) >= recordSize; b = b[recordSize:] {
		if binary.LittleEndian.Uint64(b[24:]) != xxhash.Sum64(b[:24]) {
			damaged++
			continue
		}
		into[Account(b[:16])] = int64(binary.LittleEndian.Uint64(b[16:]))
	}
	return damaged
}
