package fair

// line keeps tickets in the order in which they joined, without allocating.
type line struct {
	oldest, newest *Ticket
}

func (l *line) add(t *Ticket) {
	if t.older, t.newer = l.newest, nil; l.newest != nil {
		l.newest.newer = t
	} else {
		l.oldest = t
	}
	l.newest = t
}

func (l *line) remove(t *Ticket) {
	if t.older != nil {
		t.older.newer = t.newer
	} else {
		l.oldest = t.newer
	}
	if t.newer != nil {
		t.newer.older = t.older
	} else {
		l.newest = t.older
	}
	t.older, t.newer = nil, nil
}
