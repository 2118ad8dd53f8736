package counters

import (
	"iter"
	"time"
)

const (
	maxBanTime = day
	maxStrikes = 31
	// A ban is remembered, and the next one doubled, for as long again as it lasted, and at least this long.
	minBanMemory = time.Hour
	alertGroups  = 1 << 16
)

// ban is a score cell's shared word: until (coarse) | strikes (5 bits) | unsent (1) | the State last reported (2).
type ban struct {
	until    Instant
	strikes  int
	unsent   bool // made on this node, and not yet known to Redis
	reported State
}

func unpackBan(word uint64) ban {
	return ban{fromCoarse(word >> 8), int(word >> 3 & maxStrikes), word&4 != 0, State(word & 3)}
}

func (b ban) pack() uint64 {
	word := b.until.coarse()<<8 | uint64(min(max(b.strikes, 0), maxStrikes))<<3 | uint64(b.reported)
	if b.unsent {
		word |= 4
	}
	return word
}

func banIn(r ref) ban { return unpackBan(r.loadOrZero(&r.shared)) }

// alert records, for the key's group, the second until which some member is tightened or banned.
// Nearly all groups have no such member, so checking a key usually costs one load.
func (s *Score) alert(k Key, until Instant) {
	word, second := &s.table.alerts[k.Hash()%alertGroups], uint32(until.seconds()+1)
	for old := word.Load(); old < second && !word.CompareAndSwap(old, second); {
		old = word.Load()
	}
}

func (s *Score) lookupAlerted(k Key, now Instant) (ref, bool) {
	if Instant(s.table.alerts[k.Hash()%alertGroups].Load())*Instant(time.Second) <= now {
		return ref{}, false
	}
	return s.table.lookup(s.series, k, now)
}

// Banned reports whether the client is under an automatic ban, and for how much longer.
func (s *Score) Banned(k Key, now Instant) (time.Duration, bool) {
	r, ok := s.lookupAlerted(k, now)
	if !ok {
		return 0, false
	}
	left := max(0, banIn(r).until.Sub(now))
	return left, left > 0
}

// lengthOf is the length of a client's ban after that many earlier ones.
func (s *Score) lengthOf(strikes int) time.Duration {
	length := s.spec.BanTime
	for ; strikes > 0 && length < maxBanTime; strikes-- {
		length = min(2*length, maxBanTime)
	}
	return length
}

// ban begins a ban and returns its length, or zero if another thread was first.
func (s *Score) ban(r ref, k Key, now Instant) (length time.Duration) {
	r.update(&r.shared, func(word uint64) uint64 {
		old := unpackBan(word)
		length = 0
		if old.until > now {
			return word
		}
		if now.Sub(old.until) > max(minBanMemory, s.lengthOf(old.strikes-1)) {
			old.strikes = 0
		}
		length = s.lengthOf(old.strikes)
		return ban{now.Add(length), old.strikes + 1, !s.spec.DryRun, Tightened}.pack()
	})
	if length > 0 {
		s.enforce(r, k, now.Add(length), now)
	}
	return length
}

func (s *Score) enforce(r ref, k Key, until, now Instant) {
	r.keep(banned, maxHeat, until.Add(max(minBanMemory, until.Sub(now))), now)
	s.alert(k, until)
	if i, ok := s.table.index(r.cell); ok {
		s.table.bans.set(i)
	}
}

// Ban is one automatic ban.
type Ban struct {
	Key     Key
	Until   Instant
	Strikes int // 1 for a first ban
}

// listed yields this handle's cells among those with a ban whose end has not been reported.
func (s *Score) listed(yield func(index int, r ref, k Key) bool) {
	for i := range s.table.bans.all() {
		r, tag, k, ok := s.table.cells[i].read()
		if !ok || kind(tag) != kindScore {
			s.table.bans.clear(i) // evicted
		} else if tag == s.tag && !yield(i, r, k) {
			return
		}
	}
}

// Bans yields the bans in force, those learned from other nodes included. It is not for the request path.
func (s *Score) Bans(now Instant) iter.Seq[Ban] {
	return func(yield func(Ban) bool) {
		s.listed(func(_ int, r ref, k Key) bool {
			b := banIn(r)
			return b.until <= now || yield(Ban{k, b.until, b.strikes})
		})
	}
}

// CountBans returns the number of bans in force. It reads at most 4,096 cells, and past that many estimates
// which share of the listed bans has just ended, or is another handle's.
func (s *Score) CountBans(now Instant) int {
	const sample = 4096
	read, inForce := 0, 0
	for i := range s.table.bans.all() {
		if read == sample {
			return inForce * s.table.bans.count() / sample
		}
		read++
		if r, tag, _, ok := s.table.cells[i].read(); ok && tag == s.tag && banIn(r).until > now {
			inForce++
		}
	}
	return inForce
}

// Released yields each ban once, when it has ended or been lifted. Call it every second or so, off the request path.
func (s *Score) Released(now Instant) iter.Seq[Ban] {
	return func(yield func(Ban) bool) {
		s.listed(func(i int, r ref, k Key) bool {
			b := banIn(r)
			if b.until > now || !s.table.bans.clear(i) {
				return true
			}
			r.demote()
			if again := banIn(r); again.until > now {
				s.enforce(r, k, again.until, now)
			}
			return b.until == 0 || yield(Ban{k, b.until, b.strikes})
		})
	}
}

// Pardon lifts the automatic bans of the clients that match, and clears their scores and their state on every
// route, dry or not. It reads the whole table.
func (t *Table) Pardon(match func(Key) bool, now Instant) {
	for _, c := range t.touchedCells {
		r, tag, k, ok := c.read()
		if !ok || kind(tag) != kindScore && kind(tag) != kindRisk || !match(k) {
			continue
		}
		zero := func(uint64) uint64 { return 0 }
		r.update(&r.state, zero)
		r.update(&r.extra, zero)
		r.update(&r.shared, func(word uint64) uint64 {
			if kind(tag) == kindRisk {
				return 0
			}
			return ban{until: min(unpackBan(word).until, now)}.pack()
		})
	}
}
