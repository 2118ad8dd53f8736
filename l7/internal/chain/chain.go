// Package chain is a doubly linked list whose links are part of its items, so that joining allocates nothing.
package chain

// Link is an item's place in one list. The item sets Item to itself.
type Link[T any] struct {
	Item         T
	older, newer *Link[T]
}

// Newer returns the link that joined next, or nil.
func (l *Link[T]) Newer() *Link[T] { return l.newer }

// Older returns the link that joined before, or nil.
func (l *Link[T]) Older() *Link[T] { return l.older }

// List keeps links in the order in which they joined. Its zero value is empty.
type List[T any] struct{ oldest, newest *Link[T] }

// Oldest returns nil if the list is empty.
func (c *List[T]) Oldest() *Link[T] { return c.oldest }

// Newest returns nil if the list is empty.
func (c *List[T]) Newest() *Link[T] { return c.newest }

// Add takes a link that is in no list.
func (c *List[T]) Add(l *Link[T]) {
	l.older, l.newer = c.newest, nil
	if c.newest == nil {
		c.oldest = l
	} else {
		c.newest.newer = l
	}
	c.newest = l
}

// Remove takes a link that is in this list.
func (c *List[T]) Remove(l *Link[T]) {
	if l.older == nil {
		c.oldest = l.newer
	} else {
		l.older.newer = l.newer
	}
	if l.newer == nil {
		c.newest = l.older
	} else {
		l.newer.older = l.older
	}
	l.older, l.newer = nil, nil
}
