// Package freelist keeps the spare items of one loop.
package freelist

import "slices"

// List hands out the item that was put last.
type List[T any] struct {
	Items  []T
	unused int // the fewest items held since the last Trim
}

func (f *List[T]) Take() (item T, ok bool) {
	last := len(f.Items) - 1
	if last < 0 {
		return item, false
	}
	item, f.Items[last] = f.Items[last], item
	f.Items = f.Items[:last]
	f.unused = min(f.unused, last)
	return item, true
}

func (f *List[T]) Put(item T) { f.Items = append(f.Items, item) }

// Trim ends all items, or only those that nobody has needed since the last Trim.
func (f *List[T]) Trim(all bool, end func(T)) {
	if all {
		f.unused = len(f.Items)
	}
	for _, item := range f.Items[:f.unused] {
		end(item)
	}
	f.Items = slices.Delete(f.Items, 0, f.unused)
	f.unused = len(f.Items)
}
