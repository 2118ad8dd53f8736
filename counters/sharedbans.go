package counters

import "iter"

// UnsentBans yields the automatic bans made on this node that Redis does not have, or with all, every ban.
func (l *Link) UnsentBans(all bool, now Instant) iter.Seq[Ban] {
	return func(yield func(Ban) bool) {
		l.scores.listed(func(_ int, r ref, k Key) bool {
			b := banIn(r)
			return b.until <= now || !b.unsent && !all || yield(Ban{k, b.until, b.strikes})
		})
	}
}

// SentBan notes that Redis has the ban.
func (l *Link) SentBan(b Ban, now Instant) {
	if r, ok := l.table.lookup(l.scores.series, b.Key, now); ok {
		r.update(&r.shared, func(word uint64) uint64 {
			current := unpackBan(word)
			current.unsent = current.unsent && current.until != b.Until
			return current.pack()
		})
	}
}

// AdoptBan enforces a ban that Redis holds, and reports whether it is news to this node.
func (l *Link) AdoptBan(b Ban, now Instant) (news bool) {
	if b.Until <= now {
		return false
	}
	r, ok := l.table.obtain(l.scores.series, b.Key, 0, now)
	if !ok {
		return false
	}
	r.update(&r.shared, func(word uint64) uint64 {
		old := unpackBan(word)
		news = old.until <= now
		return ban{max(old.until, b.Until), max(old.strikes, b.Strikes), old.unsent && old.until > b.Until, Tightened}.pack()
	})
	l.scores.enforce(r, b.Key, b.Until, now)
	return news
}
