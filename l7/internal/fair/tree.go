package fair

import (
	"container/heap"
	"math/bits"
	"time"

	"seawall/counters"
)

// The levels of the tree. The first two are few and always busy, and take turns by a virtual clock.
// The others are many and come and go, so they are ranked by recent use, which outlives their nodes.
const (
	standingLevel = iota
	kindLevel
	tenantLevel
	subnetLevel
	clientLevel
	levels
)

const (
	// goodWeight is how many times the strangers' share those in good standing get, when both wait.
	goodWeight = 9
	// cheapCost is the top of the cheapest class of request; each further class is four times as dear.
	cheapCost   = 20 * time.Millisecond
	useHalfLife = 10 * time.Second
	// headStart is use that favoured strangers are let off. A wide botnet soon leaves a little in every
	// cell of the table, and then there are no ties to win.
	headStart = 20 * time.Millisecond
)

// node is one party to a share. It lives while a request below it is queued, or seated from the queue.
type node struct {
	parent *node
	id     uint64
	level  int
	good   bool
	// favoured is set for the part of a subnet whose requests are.
	favoured bool
	users    int

	// rank orders the node among its siblings, lowest first; joined breaks ties.
	rank   float64
	joined uint64
	// position is one more than the index in the parent's heap; 0 while nothing below it waits.
	position int

	waiting siblings
	// clock is the rank of the child served last, at which a child that was idle starts.
	clock float64
	line  line
}

type tree struct {
	root   node
	nodes  map[uint64]*node
	spare  []*node
	use    recentUse
	joins  uint64
	steady lane
}

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xd6e8feb86659fd93)
	return high ^ low
}

// accounts names the ticket's parties in the table of recent use. A client's use is one account
// whatever it asks for; a stranger's use never counts against its neighbours in good standing.
func (t *Ticket) accounts() (names [levels]uint64) {
	standing := uint64(1)
	if t.good {
		standing = 2
	}
	part := standing
	if t.favoured {
		part += 2
	}
	costClass := uint64(bits.Len64(uint64(t.cost/cheapCost))+1) / 2
	return [levels]uint64{
		standing, uint64(t.Route)<<8 | costClass, mix(standing, t.Tenant.Hash()+tenantLevel),
		mix(part, t.Subnet.Hash()+subnetLevel), t.Client.Hash(),
	}
}

func (tr *tree) add(t *Ticket, now counters.Instant) {
	if tr.nodes == nil {
		tr.nodes = map[uint64]*node{}
	}
	tr.advance(now)
	tr.joins++
	parent := &tr.root
	for level, account := range t.accounts() {
		n := tr.child(parent, level, account, t.good)
		if n.users++; n.position == 0 {
			if level >= tenantLevel {
				n.rank = tr.rankByUse(t, level, account)
			} else {
				n.rank = max(n.rank, parent.clock)
			}
			n.joined, n.favoured = tr.joins, level == subnetLevel && t.favoured
			heap.Push(&parent.waiting, n)
		}
		parent = n
	}
	t.leaf = parent
	parent.line.add(t)
	tr.steady.offer(t)
}

func (tr *tree) rankByUse(t *Ticket, level int, account uint64) float64 {
	if level == subnetLevel && t.favoured && !t.good {
		return tr.use.of(account) - headStart.Seconds()*tr.use.weight
	}
	return tr.use.of(account)
}

func (tr *tree) child(parent *node, level int, account uint64, good bool) *node {
	id := mix(parent.id, account)
	n := tr.nodes[id]
	for n != nil && n.parent != parent {
		id++
		n = tr.nodes[id]
	}
	if n != nil {
		return n
	}
	if last := len(tr.spare) - 1; last >= 0 {
		n, tr.spare = tr.spare[last], tr.spare[:last]
	} else {
		n = &node{}
	}
	*n = node{parent: parent, id: id, level: level, good: good, waiting: n.waiting}
	tr.nodes[id] = n
	return n
}

// next takes the request whose turn it is out of a tree that is not empty, and charges it.
func (tr *tree) next(standing bool, now counters.Instant) *Ticket {
	n := &tr.root
	for len(n.waiting) > 0 {
		first := n.waiting[0]
		n.clock, n = first.rank, first
	}
	t := n.line.oldest
	if n.good {
		t = tr.steady.choose(t)
	} else if standing {
		t = n.line.newest
	}
	tr.dequeue(t)
	tr.charge(t, t.cost, now)
	return t
}

func (tr *tree) dequeue(t *Ticket) {
	t.leaf.line.remove(t)
	tr.steady.remove(t)
	for n := t.leaf; n != &tr.root && n.line.oldest == nil && len(n.waiting) == 0; n = n.parent {
		heap.Remove(&n.parent.waiting, n.position-1)
	}
}

// remove takes out a request that never got a seat.
func (tr *tree) remove(t *Ticket) {
	tr.dequeue(t)
	tr.release(t)
}

// release lets go of the ticket's nodes.
func (tr *tree) release(t *Ticket) {
	const spareNodes = 4096
	for n := t.leaf; n != nil && n != &tr.root; n = n.parent {
		if n.users--; n.users == 0 {
			if delete(tr.nodes, n.id); len(tr.spare) < spareNodes {
				tr.spare = append(tr.spare, n)
			}
		}
	}
}

// charge puts upstream time, which may be a refund, on all of the ticket's parties.
func (tr *tree) charge(t *Ticket, cost time.Duration, now counters.Instant) {
	tr.advance(now)
	t.charged = true
	accounts := t.accounts()
	for _, account := range accounts[tenantLevel:] {
		tr.use.add(account, cost)
	}
	for n := t.leaf; n != nil && n != &tr.root; n = n.parent {
		switch {
		case n.level >= tenantLevel:
			n.rank = tr.rankByUse(t, n.level, accounts[n.level])
		case n.level == kindLevel && t.byLane:
			// Or else the lane would use up the turns of others who ask for the same.
		case n.level == standingLevel && n.good:
			n.rank += cost.Seconds() / goodWeight
		default:
			n.rank += cost.Seconds()
		}
		if n.position != 0 {
			heap.Fix(&n.parent.waiting, n.position-1)
		}
	}
}

// advance has the ranks follow a change of unit in the table of recent use.
func (tr *tree) advance(now counters.Instant) {
	factor := tr.use.advance(now, useHalfLife)
	if factor == 1 {
		return
	}
	for _, n := range tr.nodes {
		if n.level >= tenantLevel {
			n.rank *= factor
		}
	}
}

// siblings is a heap of the children that have requests waiting.
type siblings []*node

func (s *siblings) Len() int { return len(*s) }

// Less breaks a tie for those in good standing, then for the favoured, then for the one that came first;
// among strangers, for the one that came last and so is most likely still waiting.
func (s *siblings) Less(i, j int) bool {
	a, b := (*s)[i], (*s)[j]
	switch {
	case a.rank != b.rank:
		return a.rank < b.rank
	case a.good != b.good:
		return a.good
	case a.favoured != b.favoured:
		return a.favoured
	}
	return (a.joined < b.joined) == (a.good || a.level <= kindLevel)
}

func (s *siblings) Swap(i, j int) {
	nodes := *s
	nodes[i], nodes[j] = nodes[j], nodes[i]
	nodes[i].position, nodes[j].position = i+1, j+1
}

func (s *siblings) Push(item any) {
	n := item.(*node)
	*s = append(*s, n)
	n.position = len(*s)
}

func (s *siblings) Pop() any {
	last := len(*s) - 1
	n := (*s)[last]
	(*s)[last], *s = nil, (*s)[:last]
	n.position = 0
	return n
}
