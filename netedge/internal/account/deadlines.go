package account

import (
	"container/heap"
	"math"

	"seawall/counters"
)

const never counters.Instant = math.MaxInt64

// Deadlines is a lazy heap. A deadline that moves away, as it does with every request, stays filed
// under the old time and is filed again only when that comes.
type Deadlines []*Account

func (a *Account) Deadline() counters.Instant { return a.deadline }

func (h *Deadlines) Set(a *Account, deadline counters.Instant) {
	a.deadline = deadline
	switch {
	case a.position == 0:
		a.filedAt = deadline
		heap.Push(h, a)
	case deadline < a.filedAt:
		a.filedAt = deadline
		heap.Fix(h, int(a.position)-1)
	}
}

func (h *Deadlines) Cancel(a *Account) {
	if a.position != 0 {
		heap.Remove(h, int(a.position)-1)
	}
}

// Earliest returns a time before which no deadline lies.
func (h Deadlines) Earliest() counters.Instant {
	if len(h) == 0 {
		return never
	}
	return h[0].filedAt
}

// PopDue removes and returns an account whose deadline has come, or nil.
func (h *Deadlines) PopDue(now counters.Instant) *Account {
	for h.Earliest() <= now {
		a := (*h)[0]
		if a.deadline <= now {
			heap.Pop(h)
			return a
		}
		a.filedAt = a.deadline
		heap.Fix(h, 0)
	}
	return nil
}

func (h Deadlines) Len() int           { return len(h) }
func (h Deadlines) Less(i, j int) bool { return h[i].filedAt < h[j].filedAt }

func (h Deadlines) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = int32(i+1), int32(j+1)
}

func (h *Deadlines) Push(item any) {
	a := item.(*Account)
	*h = append(*h, a)
	a.position = int32(len(*h))
}

func (h *Deadlines) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	a.position = 0
	return a
}
