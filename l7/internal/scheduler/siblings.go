package scheduler

// siblings is a heap of the children that have requests waiting.
type siblings[T any] []*node[T]

func (s *siblings[T]) Len() int { return len(*s) }

func (s *siblings[T]) Less(i, j int) bool {
	a, b := (*s)[i], (*s)[j]
	switch {
	case a.turn != b.turn:
		return a.turn < b.turn
	case a.weight != b.weight:
		return a.weight > b.weight
	}
	return a.arrival < b.arrival
}

func (s *siblings[T]) Swap(i, j int) {
	nodes := *s
	nodes[i], nodes[j] = nodes[j], nodes[i]
	nodes[i].position, nodes[j].position = i+1, j+1
}

func (s *siblings[T]) Push(item any) {
	n := item.(*node[T])
	*s = append(*s, n)
	n.position = len(*s)
}

func (s *siblings[T]) Pop() any {
	last := len(*s) - 1
	n := (*s)[last]
	(*s)[last], *s = nil, (*s)[:last]
	n.position = 0
	return n
}
