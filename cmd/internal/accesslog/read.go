package accesslog

import (
	"cmp"
	"container/heap"
	"fmt"
	"io"
)

// Source is one log, plain or compressed.
type Source struct {
	Name   string
	Reader io.Reader
}

// Options say what a log does not say of itself.
type Options struct {
	// LengthField is the place of the request's length among a combined line's fields after the user agent,
	// from 1. With 0 a labelled one is read, or that of ingress-nginx; with -1 only a labelled one.
	LengthField int
	// ForwardedFor takes the client from the end of a logged X-Forwarded-For.
	ForwardedFor bool
	// Progress is called now and then, if it is set.
	Progress func(*Tally)
}

// Read merges the logs by time and shows each request to visit. Logs without one readable request are an error.
func Read(sources []Source, o Options, visit func(*Entry)) (*Tally, error) {
	const linesPerProgress = 1 << 14
	if o.LengthField > maxExtras {
		return nil, fmt.Errorf("the request's length must be among the first %d fields after the user agent", maxExtras)
	}
	tally := new(Tally)
	files := queue[*file]{less: func(a, b *file) bool { return cmp.Or(cmp.Compare(a.next.Time, b.next.Time), a.order-b.order) < 0 }}
	for i, source := range sources {
		f, err := openFile(source, i, &o, tally)
		if err != nil {
			return nil, err
		}
		ok, err := f.advance()
		if err != nil {
			return nil, err
		}
		if ok {
			heap.Push(&files, f)
		}
	}
	s := newSorter(tally, visit)
	for files.Len() > 0 {
		f := files.items[0]
		s.add(&f.next)
		ok, err := f.advance()
		if err != nil {
			return nil, err
		}
		if ok {
			heap.Fix(&files, 0)
		} else {
			heap.Pop(&files)
		}
		if o.Progress != nil && tally.Lines%linesPerProgress == 0 {
			o.Progress(tally)
		}
	}
	s.finish()
	if tally.Lines == 0 {
		return nil, tally.nothingRead()
	}
	return tally, nil
}

// queue is a heap with its least item first.
type queue[T any] struct {
	items []T
	less  func(a, b T) bool
}

func (q *queue[T]) Len() int           { return len(q.items) }
func (q *queue[T]) Less(i, j int) bool { return q.less(q.items[i], q.items[j]) }
func (q *queue[T]) Swap(i, j int)      { q.items[i], q.items[j] = q.items[j], q.items[i] }
func (q *queue[T]) Push(item any)      { q.items = append(q.items, item.(T)) }

func (q *queue[T]) Pop() any {
	last := q.items[len(q.items)-1]
	q.items = q.items[:len(q.items)-1]
	return last
}
