// Package scheduler decides which waiting request goes next. It is one tree that shares upstream time.
//
// Each request names a path from the root to a leaf. At every level the branches that have requests waiting share
// the time of their parent, and what one leaves, the others get. A branch exists only while a request below it
// waits or is being served, so memory follows the queue and not the number of clients. The package reads no clock.
package scheduler

import (
	"container/heap"
	"time"

	"seawall/counters"
	"seawall/l7/internal/chain"
	"seawall/l7/internal/usage"
)

// Levels is the depth of the tree.
const Levels = 9

const (
	useHalfLife = 10 * time.Second
	useCells    = 1 << 16
	spareNodes  = 4096
)

// Branch is one step of a path. Siblings either all have a weight, or none has.
type Branch struct {
	ID uint64
	// Weight is its share beside its siblings. Zero puts the one with the least recent use first, which suits
	// parties that are many and come and go: their use outlives their branch, and counts wherever the ID appears.
	Weight float64
}

// Entry is a request in the tree.
type Entry[T any] struct {
	Path [Levels]Branch
	// Penalty multiplies what the request costs the weighted branches on its path. It is at least 1.
	Penalty float64
	// NewestFirst puts it ahead of older requests that have an equal claim.
	NewestFirst bool

	leaf *node[T]
	link chain.Link[*Entry[T]]
	item T
}

type node[T any] struct {
	parent *node[T]
	id     uint64
	users  int

	// turn orders the node among its siblings, lowest first; weight and then arrival break ties.
	turn    float64
	arrival int64
	weight  float64
	// position is one more than the index in the parent's heap; 0 while nothing below it waits.
	position int

	waiting siblings[T]
	// clock is the turn of the child served last, at which a child that was idle starts.
	clock   float64
	entries chain.List[*Entry[T]]
}

// Tree is ready at its zero value.
type Tree[T any] struct {
	root     node[T]
	nodes    map[uint64]*node[T]
	spare    []*node[T]
	use      usage.Sketch
	arrivals int64
}

// Add queues an item. Its entry is then Removed once, Charged any number of times, and Released.
func (t *Tree[T]) Add(e *Entry[T], item T, now counters.Instant) {
	t.advance(now)
	t.arrivals++
	arrival := t.arrivals
	if e.NewestFirst {
		arrival = -arrival
	}
	parent := &t.root
	for _, branch := range e.Path {
		n := t.child(parent, branch)
		n.users++
		if n.position == 0 {
			n.turn, n.arrival = max(n.turn, parent.clock), arrival
			if n.weight == 0 {
				n.turn = t.use.Score(branch.ID)
			} else {
				n.arrival = t.arrivals
			}
			heap.Push(&parent.waiting, n)
		}
		parent = n
	}
	e.leaf, e.item, e.link.Item = parent, item, e
	parent.entries.Add(&e.link)
}

func (t *Tree[T]) child(parent *node[T], branch Branch) *node[T] {
	id := usage.Mix(parent.id, branch.ID)
	n := t.nodes[id]
	for n != nil && n.parent != parent {
		id++
		n = t.nodes[id]
	}
	if n != nil {
		return n
	}
	if last := len(t.spare) - 1; last >= 0 {
		n, t.spare = t.spare[last], t.spare[:last]
	} else {
		n = &node[T]{}
	}
	*n = node[T]{parent: parent, id: id, weight: branch.Weight, waiting: n.waiting}
	t.nodes[id] = n
	return n
}

// Next returns the item whose turn it is, which the caller then Removes and Charges. The tree must not be empty.
func (t *Tree[T]) Next() T {
	n := &t.root
	for len(n.waiting) > 0 {
		first := n.waiting[0]
		n.clock, n = first.turn, first
	}
	if newest := n.entries.Newest().Item; newest.NewestFirst {
		return newest.item
	}
	return n.entries.Oldest().Item.item
}

// Remove takes an entry out of the queue.
func (t *Tree[T]) Remove(e *Entry[T]) {
	e.leaf.entries.Remove(&e.link)
	for n := e.leaf; n != &t.root && n.entries.Oldest() == nil && len(n.waiting) == 0; n = n.parent {
		heap.Remove(&n.parent.waiting, n.position-1)
	}
}

// Charge puts upstream time, which may be a refund, on an entry's path. One that never queued counts as recent use only.
func (t *Tree[T]) Charge(e *Entry[T], cost time.Duration, now counters.Instant) {
	t.advance(now)
	for _, branch := range e.Path {
		if branch.Weight == 0 {
			t.use.Add(branch.ID, cost)
		}
	}
	for n, level := e.leaf, Levels-1; n != nil && level >= 0; n, level = n.parent, level-1 {
		if branch := e.Path[level]; n.weight == 0 {
			n.turn = t.use.Score(branch.ID)
		} else {
			n.turn += cost.Seconds() * e.Penalty / branch.Weight
		}
		if n.position != 0 {
			heap.Fix(&n.parent.waiting, n.position-1)
		}
	}
}

// Release lets go of the branches of an entry that is not waiting.
func (t *Tree[T]) Release(e *Entry[T]) {
	for n := e.leaf; n != nil && n != &t.root; n = n.parent {
		n.users--
		if n.users > 0 {
			continue
		}
		delete(t.nodes, n.id)
		if len(t.spare) < spareNodes {
			t.spare = append(t.spare, n)
		}
	}
	e.leaf = nil
}

// Branches returns how many are in memory.
func (t *Tree[T]) Branches() int { return len(t.nodes) }

// advance has the turns follow a change of unit in the table of recent use.
func (t *Tree[T]) advance(now counters.Instant) {
	if t.nodes == nil {
		t.nodes, t.use = map[uint64]*node[T]{}, usage.Sketch{Cells: useCells, HalfLife: useHalfLife}
	}
	factor := t.use.Advance(now)
	if factor == 1 {
		return
	}
	for _, n := range t.nodes {
		if n.weight == 0 {
			n.turn *= factor
		}
	}
}
