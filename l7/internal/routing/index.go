package routing

import "bytes"

// routeSet has one bit for each route.
type routeSet []uint64

// index is a radix tree that gives, for a text, the routes filed under any of its prefixes, or if
// fromEnd is set its suffixes.
type index struct {
	root    node
	fromEnd bool
}

type node struct {
	label []byte
	// firsts holds the byte at which each child's label is entered.
	firsts   []byte
	children []*node
	// routes includes those of the nodes above, once the index is sealed.
	routes routeSet
}

func newIndex(routes int, fromEnd bool) *index {
	return &index{root: node{routes: make(routeSet, (routes+63)/64)}, fromEnd: fromEnd}
}

// split cuts n bytes off the side from which the index reads.
func (x *index) split(text []byte, n int) (taken, rest []byte) {
	if x.fromEnd {
		return text[len(text)-n:], text[:len(text)-n]
	}
	return text[:n], text[n:]
}

func (x *index) byteAt(text []byte, i int) byte {
	if x.fromEnd {
		return text[len(text)-1-i]
	}
	return text[i]
}

func (x *index) add(text []byte, route int) {
	n := &x.root
	for len(text) > 0 {
		i := bytes.IndexByte(n.firsts, x.byteAt(text, 0))
		if i < 0 {
			i = len(n.children)
			n.firsts, n.children = append(n.firsts, x.byteAt(text, 0)), append(n.children, &node{label: text})
		}
		child, common := n.children[i], 0
		for common < min(len(text), len(child.label)) && x.byteAt(text, common) == x.byteAt(child.label, common) {
			common++
		}
		if common < len(child.label) {
			fork := &node{children: []*node{child}}
			fork.label, child.label = x.split(child.label, common)
			fork.firsts = []byte{x.byteAt(child.label, 0)}
			n.children[i] = fork
		}
		n = n.children[i]
		_, text = x.split(text, common)
	}
	if n.routes == nil {
		n.routes = make(routeSet, len(x.root.routes))
	}
	n.routes[route/64] |= 1 << (route % 64)
}

func (n *node) seal() {
	for _, child := range n.children {
		if child.routes == nil {
			child.routes = n.routes
		}
		for i, word := range n.routes {
			child.routes[i] |= word
		}
		child.seal()
	}
}

func (x *index) find(text []byte) routeSet {
	n := &x.root
	for len(text) > 0 && len(n.firsts) > 0 {
		i := bytes.IndexByte(n.firsts, x.byteAt(text, 0))
		if i < 0 || len(n.children[i].label) > len(text) {
			break
		}
		child := n.children[i]
		taken, rest := x.split(text, len(child.label))
		if len(taken) > 1 && !bytes.Equal(taken, child.label) {
			break
		}
		n, text = child, rest
	}
	return n.routes
}
