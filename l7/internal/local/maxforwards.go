package local

import (
	"errors"
	"strconv"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/wire"
)

// MaxForwards is the step that counts that field down, and answers a request that may go no further (RFC 9110 §7.6.2).
func MaxForwards(r *pipeline.Request, _ pipeline.Steps) error {
	const name = "max-forwards"
	if string(r.Method) != fasthttp.MethodOptions && string(r.Method) != fasthttp.MethodTrace {
		return nil
	}
	value := r.Named(name)
	if value == nil {
		return nil
	}
	left, err := strconv.ParseUint(string(value), 10, 32)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return nil
	case left == 0 && string(r.Method) == fasthttp.MethodTrace:
		// An echo would show a script the request's cookies.
		return r.Answer(r.OwnHead(fasthttp.StatusNotImplemented), nil)
	case left == 0:
		return r.Answer(r.OwnHead(fasthttp.StatusOK), nil)
	}
	for i := range r.Len() {
		if wire.EqualFold(r.Name(i), name) {
			r.Remove(i)
		}
	}
	r.Added = wire.AppendField(r.Added, fasthttp.HeaderMaxForwards, strconv.FormatUint(left-1, 10))
	return nil
}
