package netedge

import "seawall/counters"

// link is a socket's place in at most one socketList.
type link struct {
	list         *socketList
	older, newer *Socket
	since        counters.Instant
}

// socketList keeps sockets in the order in which they joined. Unlike container/list it allocates nothing.
type socketList struct {
	oldest, newest *Socket
	size           int32
}

func (list *socketList) add(s *Socket, now counters.Instant) {
	s.link = link{list: list, older: list.newest, since: now}
	if list.newest != nil {
		list.newest.link.newer = s
	} else {
		list.oldest = s
	}
	list.newest = s
	list.size++
}

func (s *Socket) unlink() {
	list, older, newer := s.link.list, s.link.older, s.link.newer
	if list == nil {
		return
	}
	if older != nil {
		older.link.newer = newer
	} else {
		list.oldest = newer
	}
	if newer != nil {
		newer.link.older = older
	} else {
		list.newest = older
	}
	list.size--
	s.link = link{}
}
