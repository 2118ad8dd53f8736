package member

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"seawall/counters"
)

// After this line come records: the keys of a session and of its account, then when it is due and when it lapses,
// as big-endian nanoseconds.
const (
	savedHeader = "seawall members 1\n"
	recordSize  = 16 + 16 + 8 + 8
)

// Save returns the confirmed sessions, or nil if there are none. It is not for a loop.
func (t *Table) Save(now counters.Instant) []byte {
	// The lock is held only to copy a part, so that no loop waits long.
	var part [1024]slot[session]
	saved := []byte(savedHeader)
	for from := 0; from < maxSessions; from += len(part) {
		t.mu.Lock()
		count := copy(part[:], t.confirmed.slots[min(from, len(t.confirmed.slots)):])
		t.mu.Unlock()
		for _, s := range part[:count] {
			if s.until > now {
				saved = appendRecord(saved, s)
			}
		}
	}
	if len(saved) == len(savedHeader) {
		return nil
	}
	return saved
}

func appendRecord(saved []byte, s slot[session]) []byte {
	key, account := s.key.Bytes(), s.value.account.Bytes()
	saved = append(saved, key[:]...)
	saved = append(saved, account[:]...)
	saved = binary.BigEndian.AppendUint64(saved, uint64(s.value.dueAt))
	return binary.BigEndian.AppendUint64(saved, uint64(s.until))
}

// Load adds what Save returned. After an error it has added nothing.
func (t *Table) Load(saved []byte, now counters.Instant) error {
	if len(saved) == 0 {
		return nil
	}
	records, isKnown := bytes.CutPrefix(saved, []byte(savedHeader))
	if !isKnown {
		return errors.New("the saved members are damaged, or of another version")
	}
	if len(records)%recordSize != 0 {
		return errors.New("the saved members are cut short")
	}
	for record := range slices.Chunk(records, recordSize) {
		t.loadRecord(record, now)
	}
	return nil
}

// loadRecord bounds the times, since the clock may have been set back.
func (t *Table) loadRecord(record []byte, now counters.Instant) {
	key, account := counters.KeyFromBytes([16]byte(record)), counters.KeyFromBytes([16]byte(record[16:]))
	dueAt := min(counters.Instant(binary.BigEndian.Uint64(record[32:])), now.Add(recheckAfter))
	until := min(counters.Instant(binary.BigEndian.Uint64(record[40:])), now.Add(confirmedFor))
	if until <= now {
		return
	}
	t.lock()
	defer t.mu.Unlock()
	t.confirmed.add(key, session{account: account, dueAt: dueAt}, until, now)
}
