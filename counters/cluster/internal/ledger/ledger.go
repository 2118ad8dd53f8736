package ledger

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/cespare/xxhash/v2"

	"seawall/counters/cluster/internal/statedir"
)

const (
	header     = "seawall credits 1\n"
	recordSize = 32 // account (16 bytes) | balance (8) | xxhash of both (8)
	// The file is rewritten when it has this many records more than twice its accounts.
	spareRecords = 4096
)

// Account names a balance.
type Account [16]byte

// Ledger is not safe for concurrent use.
type Ledger struct {
	path     string
	log      *slog.Logger
	file     *os.File
	end      int64 // of what has been read
	balances map[Account]int64
	unsaved  []byte
}

// Open reads the ledger at path, making it if it is missing.
func Open(path string, log *slog.Logger) (*Ledger, error) {
	l := &Ledger{path: path, log: log}
	return l, l.Update(func() {})
}

// Close closes the file. A later Update opens it again.
func (l *Ledger) Close() {
	if l.file != nil {
		l.file.Close() // every write has been synced
		l.file = nil
	}
}

// Balance may be called within Update.
func (l *Ledger) Balance(a Account) (balance int64, ok bool) {
	balance, ok = l.balances[a]
	return balance, ok
}

// Accounts may be called within Update.
func (l *Ledger) Accounts() int { return len(l.balances) }

// Set may be called within Update.
func (l *Ledger) Set(a Account, balance int64) {
	l.balances[a] = balance
	l.unsaved = appendRecord(l.unsaved, a, balance)
}

// Update runs one transaction. After an error nothing of it counts.
func (l *Ledger) Update(transaction func()) error {
	unlock, err := statedir.Lock(l.path)
	if err != nil {
		return err
	}
	defer unlock()
	if err := l.transact(transaction); err != nil {
		l.Close() // so that the balances are read afresh
		return fmt.Errorf("credit ledger %s: %w", l.path, err)
	}
	return nil
}

func (l *Ledger) transact(transaction func()) error {
	if err := l.catchUp(); err != nil {
		return err
	}
	l.unsaved = l.unsaved[:0]
	transaction()
	return l.save()
}

// catchUp reads what other processes have added.
func (l *Ledger) catchUp() error {
	info, err := os.Stat(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := statedir.Replace(l.path, l.encode()); err != nil {
			return err
		}
		info, err = os.Stat(l.path)
	}
	if err != nil {
		return err
	}
	if !l.isOpenOn(info) {
		if err := l.reopen(); err != nil {
			return err
		}
	}
	added := make([]byte, (info.Size()-l.end)/recordSize*recordSize)
	if _, err := l.file.ReadAt(added, l.end); err != nil {
		return err
	}
	l.end += int64(len(added))
	if damaged := readRecords(added, l.balances); damaged > 0 {
		l.log.Warn("the credit ledger has damaged records; their accounts have their previous balances",
			"file", l.path, "records", damaged)
	}
	return nil
}

func (l *Ledger) isOpenOn(named fs.FileInfo) bool {
	if l.file == nil {
		return false
	}
	open, err := l.file.Stat()
	return err == nil && os.SameFile(open, named) && named.Size() >= l.end
}

func (l *Ledger) reopen() (err error) {
	l.Close()
	if l.file, err = os.OpenFile(l.path, os.O_RDWR, 0); err != nil {
		return err
	}
	start := make([]byte, len(header))
	if _, err := l.file.ReadAt(start, 0); err != nil || string(start) != header {
		return fmt.Errorf("it does not begin with %q; restore it or move it away", bytes.TrimSpace([]byte(header)))
	}
	l.end, l.balances = int64(len(header)), make(map[Account]int64)
	return nil
}

func (l *Ledger) save() error {
	if len(l.unsaved) == 0 {
		return nil
	}
	if l.end/recordSize > int64(2*len(l.balances)+spareRecords) {
		return statedir.Replace(l.path, l.encode())
	}
	if _, err := l.file.WriteAt(l.unsaved, l.end); err != nil {
		return errors.Join(err, l.file.Truncate(l.end))
	}
	if err := l.file.Sync(); err != nil {
		return errors.Join(err, l.file.Truncate(l.end))
	}
	l.end += int64(len(l.unsaved))
	return nil
}

func (l *Ledger) encode() []byte {
	b := []byte(header)
	for account, balance := range l.balances {
		b = appendRecord(b, account, balance)
	}
	return b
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
