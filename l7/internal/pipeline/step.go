package pipeline

import (
	"errors"
	"slices"

	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// The ways in which a request ends. Any other error means that its client is gone or must be cut off.
var (
	// ErrAnswered means that the whole reply has been written.
	ErrAnswered = errors.New("answered")
	// ErrRefused comes from [Request.Refuse], which keeps the reason.
	ErrRefused = errors.New("refused")
	ErrLeft    = errors.New("the client left")
)

// Answered reports whether err is ErrAnswered, which nothing wraps. Every request asks, and errors.Is is slow to say no.
func Answered(err error) bool { return err == ErrAnswered } //nolint:errorlint // see above

// Step is one stage of a request. It returns nil to pass the request on, and otherwise how the request
// has ended. A step that has work to do afterwards runs the rest itself, and returns their result.
type Step func(r *Request, rest Steps) error

// Steps run in order. The last one always ends the request.
type Steps []Step

// InUse leaves out the steps that are nil, as those are that a policy has no use for.
func (steps Steps) InUse() Steps {
	return slices.DeleteFunc(steps, func(step Step) bool { return step == nil })
}

// Run returns how the request has ended. The filters that the steps have added end with them.
func (steps Steps) Run(r *Request) (err error) {
	heads, bodies := len(r.headFilters), len(r.bodyFilters)
	for i := 0; err == nil; i++ {
		err = steps[i](r, steps[i+1:])
	}
	r.headFilters, r.bodyFilters = r.headFilters[:heads], r.bodyFilters[:bodies]
	return err
}

// HeadFilter sees the final head of a reply that a later step has fetched or found, and may change it.
// An error drops the reply, and ends that later step. No filter waits, or sees Seawall's own replies.
type HeadFilter interface {
	FilterHead(r *Request, head *Head) error
}

// InterimFilter is a HeadFilter that sees the heads of 1xx replies too.
type InterimFilter interface {
	FilterInterim(r *Request, head *Head)
}

// StallWatcher is a HeadFilter that is told when the upstream has to wait for the client to send or to read.
type StallWatcher interface {
	Stalled(r *Request, on netedge.Awaited)
}

// BodyFilter sees each piece of a reply's body, and returns what is to go on. It must not write to the
// piece's data, which may be the cache's.
type BodyFilter interface {
	FilterBody(r *Request, piece wire.Piece) (wire.Piece, error)
}

// AddHeadFilter is called by a step. A reply passes the filters from the last step to the first.
func (r *Request) AddHeadFilter(f HeadFilter) { r.headFilters = append(r.headFilters, f) }

// AddBodyFilter is called by a head filter that needs the body too, which is then never spliced.
func (r *Request) AddBodyFilter(f BodyFilter) { r.bodyFilters = append(r.bodyFilters, f) }

// ReportStall tells the steps that the upstream has to wait for the client.
func (r *Request) ReportStall(on netedge.Awaited) {
	for _, f := range r.headFilters {
		if watcher, ok := f.(StallWatcher); ok {
			watcher.Stalled(r, on)
		}
	}
}
