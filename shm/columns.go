package shm

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Columns is how many processes can be attached at once: one serving, its successor during an upgrade,
// and one still draining from the upgrade before.
const Columns = 3

// The locks lie on bytes 0 to Columns-1, one for each column, and on setupByte.
const (
	setupByte = Columns
	setupWait = 10 * time.Second
)

func setLock(f *os.File, kind int16, at int) error {
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: int64(at), Len: 1})
}

func tryLock(f *os.File, at int) (bool, error) {
	err := setLock(f, unix.F_WRLCK, at)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	return err == nil, err
}

// waitLock polls, because a blocking lock could not give up on a holder that is frozen.
func waitLock(f *os.File, at int) error {
	for deadline := time.Now().Add(setupWait); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if ok, err := tryLock(f, at); ok || err != nil {
			return err
		}
	}
	return fmt.Errorf("another process has kept it locked for %v", setupWait)
}

// unlock cannot fail on a descriptor that could be locked.
func unlock(f *os.File, at int) { _ = setLock(f, unix.F_UNLCK, at) }

// attach takes a free column. The caller holds the set-up lock.
func (r *Region) attach() error {
	for column := range Columns {
		ok, err := tryLock(r.file, column)
		if err != nil {
			return err
		}
		if ok {
			r.column = column
			r.inherited = r.mem[usedOffset+column] != 0
			r.mem[usedOffset+column] = 1
			return nil
		}
	}
	return fmt.Errorf("%d processes are using it already", Columns)
}

// Reap calls wipe for each column whose process has ended, while no newcomer can take that column.
// Call it once before using the body, since this process may have inherited such a column, and then
// from time to time. It is not safe for concurrent use.
func (r *Region) Reap(wipe func(column int)) {
	if r.inherited {
		wipe(r.column)
		r.inherited = false
	}
	for column := range Columns {
		if column != r.column && r.mem[usedOffset+column] != 0 {
			r.reapColumn(column, wipe)
		}
	}
}

// reapColumn leaves a column that it cannot lock for the next call.
func (r *Region) reapColumn(column int, wipe func(column int)) {
	if ok, _ := tryLock(r.file, setupByte); !ok {
		return
	}
	defer unlock(r.file, setupByte)
	if ok, _ := tryLock(r.file, column); !ok {
		return
	}
	defer unlock(r.file, column)
	wipe(column)
	r.mem[usedOffset+column] = 0
}
