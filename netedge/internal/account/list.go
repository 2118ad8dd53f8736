package account

import "seawall/counters"

// link is an account's place in at most one list.
type link struct {
	list         *list
	older, newer *Account
	since        counters.Instant
}

// list keeps accounts in the order in which they joined. Unlike container/list it allocates nothing.
type list struct {
	oldest, newest *Account
	size           int32
}

func (l *list) add(a *Account, now counters.Instant) {
	a.link = link{list: l, older: l.newest, since: now}
	if l.newest != nil {
		l.newest.link.newer = a
	} else {
		l.oldest = a
	}
	l.newest = a
	l.size++
}

func (l *list) remove(a *Account) {
	older, newer := a.link.older, a.link.newer
	if older != nil {
		older.link.newer = newer
	} else {
		l.oldest = newer
	}
	if newer != nil {
		newer.link.older = older
	} else {
		l.newest = older
	}
	l.size--
	a.link = link{}
}

// find returns the first that fits of the oldest few that joined by the given time. fits may remove the one it is given.
func (l *list) find(few int, by counters.Instant, fits func(*Account) bool) *Account {
	for a := l.oldest; a != nil && few > 0 && a.link.since <= by; few-- {
		next := a.link.newer
		if fits(a) {
			return a
		}
		a = next
	}
	return nil
}
