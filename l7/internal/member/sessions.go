package member

import (
	"hash/maphash"
	"slices"

	"seawall/counters"
)

const (
	maxSessions = 1 << 16
	// maxPerAccount keeps one account from pushing others out. At the cap it loses its oldest session.
	maxPerAccount = 16
	// An account's sessions are listed in one row, which it shares with others. At half full, rows hardly ever overflow.
	rowLength = 4 * maxPerAccount
	rowCount  = 2 * maxSessions / rowLength
)

// session is a confirmed one.
type session struct {
	account counters.Key
	// checkedAt is when its last check began, and dueAt when it needs the next.
	checkedAt, dueAt counters.Instant
}

// sessions are those that are confirmed, with an index by account.
type sessions struct {
	store[session]
	// rows hold indexes of slots, plus one. An item is stale once its slot has expired, or gone to an account of another row.
	rows [][rowLength]int32
}

func newSessions() sessions {
	return sessions{newStore[session](maxSessions), make([][rowLength]int32, rowCount)}
}

func (s *sessions) rowOf(account counters.Key) *[rowLength]int32 {
	return &s.rows[maphash.Comparable(s.seed, account)%rowCount]
}

func (s *sessions) add(key counters.Key, value session, until, now counters.Instant) {
	if known := s.find(key, now); known != nil && known.value.account == value.account {
		known.value, known.until = value, until
		return
	}
	row := s.rowOf(value.account)
	free := s.makeRoom(row, value.account, now)
	item := int32(s.put(key, value, until)) + 1
	if !slices.Contains(row[:], item) {
		*free = item
	}
}

// makeRoom returns an empty item of the row, and leaves the account under its cap.
func (s *sessions) makeRoom(row *[rowLength]int32, account counters.Key, now counters.Instant) *int32 {
	var free, oldest, oldestOwn *int32
	owned := 0
	for i := range row {
		item := &row[i]
		if *item == 0 || s.at(item).until <= now || s.rowOf(s.at(item).value.account) != row {
			*item, free = 0, item
			continue
		}
		oldest = s.older(oldest, item)
		if s.at(item).value.account == account {
			owned++
			oldestOwn = s.older(oldestOwn, item)
		}
	}
	switch {
	case owned >= maxPerAccount:
		return s.evict(oldestOwn)
	case free == nil:
		return s.evict(oldest)
	}
	return free
}

func (s *sessions) at(item *int32) *slot[session] { return &s.slots[*item-1] }

func (s *sessions) older(a, b *int32) *int32 {
	if a != nil && s.at(a).until <= s.at(b).until {
		return a
	}
	return b
}

func (s *sessions) evict(item *int32) *int32 {
	*s.at(item) = slot[session]{}
	*item = 0
	return item
}
