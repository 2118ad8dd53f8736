package netedge

import "slices"

// freeList keeps spare items of one loop, and gives back those that a whole period did not need.
type freeList[T any] struct {
	items  []T
	unused int // the fewest items held since the last trim
}

func (f *freeList[T]) take() (item T, ok bool) {
	last := len(f.items) - 1
	if last < 0 {
		return item, false
	}
	item, f.items[last] = f.items[last], item
	f.items = f.items[:last]
	f.unused = min(f.unused, last)
	return item, true
}

func (f *freeList[T]) put(item T) { f.items = append(f.items, item) }

func (f *freeList[T]) trim(end func(T)) {
	for _, item := range f.items[:f.unused] {
		end(item)
	}
	f.items = slices.Delete(f.items, 0, f.unused)
	f.unused = len(f.items)
}

func (f *freeList[T]) empty(end func(T)) {
	f.unused = len(f.items)
	f.trim(end)
}
