package netedge

import (
	"container/heap"

	"seawall/counters"
)

// timer is a socket's deadline and its place in the heap.
type timer struct {
	deadline counters.Instant
	filedAt  counters.Instant // the heap's key; never after deadline
	position int32            // one more than the index; 0 outside the heap
}

// timerHeap orders sockets by deadline, lazily: a deadline that moves away, as it does with every
// request, stays filed under the old time and is filed again only when that comes.
type timerHeap []*Socket

func (h *timerHeap) set(s *Socket, deadline counters.Instant) {
	t := &s.timer
	t.deadline = deadline
	switch {
	case t.position == 0:
		t.filedAt = deadline
		heap.Push(h, s)
	case deadline < t.filedAt:
		t.filedAt = deadline
		heap.Fix(h, int(t.position)-1)
	}
}

func (h *timerHeap) cancel(s *Socket) {
	if s.timer.position != 0 {
		heap.Remove(h, int(s.timer.position)-1)
	}
}

// earliest returns a time before which no deadline lies.
func (h *timerHeap) earliest() counters.Instant {
	if len(*h) == 0 {
		return Never
	}
	return (*h)[0].timer.filedAt
}

// popDue removes and returns a socket whose deadline has come, or nil.
func (h *timerHeap) popDue(now counters.Instant) *Socket {
	for h.earliest() <= now {
		s := (*h)[0]
		if s.timer.deadline <= now {
			heap.Pop(h)
			return s
		}
		s.timer.filedAt = s.timer.deadline
		heap.Fix(h, 0)
	}
	return nil
}

func (h *timerHeap) Len() int { return len(*h) }

func (h *timerHeap) Less(i, j int) bool { return (*h)[i].timer.filedAt < (*h)[j].timer.filedAt }

func (h *timerHeap) Swap(i, j int) {
	sockets := *h
	sockets[i], sockets[j] = sockets[j], sockets[i]
	sockets[i].timer.position, sockets[j].timer.position = int32(i+1), int32(j+1)
}

func (h *timerHeap) Push(item any) {
	s := item.(*Socket)
	*h = append(*h, s)
	s.timer.position = int32(len(*h))
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	s.timer.position = 0
	return s
}
