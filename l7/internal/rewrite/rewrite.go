// Package rewrite is the step that makes a route's changes to a request: request_headers and strip_prefix. It
// comes before the cache, which must see the fields as the upstream does.
package rewrite

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
)

// rules are one route's changes, made ready.
type rules struct {
	// removed are in lower case, with hyphens.
	removed   []string
	added     []byte
	prefix    string
	rewritten pipeline.Rewritten
}

// Step has no state, so all requests share it. It is nil if no route changes anything.
func Step(routes []*screen.Route) pipeline.Step {
	byRoute, used := make([]*rules, len(routes)), false
	for i, route := range routes {
		if len(route.RequestHeaders) > 0 || route.StripPrefix != "" {
			byRoute[i], used = newRules(route), true
		}
	}
	if !used {
		return nil
	}
	return func(r *pipeline.Request, _ pipeline.Steps) error {
		if rules := byRoute[r.Route.Index]; rules != nil {
			return rules.apply(r)
		}
		return nil
	}
}

func newRules(route *screen.Route) *rules {
	prefix := strings.TrimRight(route.StripPrefix, "/")
	rules := &rules{prefix: strings.ToLower(prefix)}
	for _, name := range slices.Sorted(maps.Keys(route.RequestHeaders)) {
		rules.set(name, route.RequestHeaders[name])
	}
	if prefix != "" && !slices.Contains(rules.removed, "x-forwarded-prefix") {
		rules.set("X-Forwarded-Prefix", prefix)
	}
	return rules
}

func (rules *rules) set(name, value string) {
	plain := strings.ReplaceAll(strings.ToLower(name), "_", "-")
	switch plain {
	case "host":
		rules.rewritten.Host = []byte(value)
		return
	case "x-forwarded-proto":
		rules.rewritten.Supplied |= wire.ForwardedProto
	case "x-forwarded-host":
		rules.rewritten.Supplied |= wire.ForwardedHost
	}
	rules.removed = append(rules.removed, plain)
	if value != "" {
		rules.added = wire.AppendField(rules.added, name, value)
	}
}

func (rules *rules) apply(r *pipeline.Request) error {
	for i := range r.Len() {
		if slices.ContainsFunc(rules.removed, func(name string) bool { return wire.SameName(r.Name(i), name) }) {
			r.Remove(i)
		}
	}
	r.Added, r.Rewritten = append(r.Added, rules.added...), rules.rewritten
	path, size := r.Path(), len(rules.prefix)
	if size == 0 {
		return nil
	}
	hasPrefix := len(path) >= size && wire.EqualFold(path[:size], rules.prefix) && (len(path) == size || path[size] == '/')
	if !hasPrefix {
		size = 0
	}
	// Some upstreams take what follows two slashes for a host.
	for hasPrefix && bytes.HasPrefix(path[size:], []byte("//")) {
		size++
	}
	if mayStray(path[size:], hasPrefix, &r.Loop.Text) {
		return r.Refuse(screen.Refusal{Reason: screen.Malformed, Setting: "the route's strip_prefix"})
	}
	r.Rewritten.Stripped = int32(size)
	return nil
}

// mayStray finds a path that, without the prefix, may lead elsewhere than the routes have read it to. The only ".." that
// cannot is one that stays below the prefix, in a path that every upstream splits alike.
func mayStray(path []byte, hadPrefix bool, room *[]byte) bool {
	once := fasthttp.AppendUnquotedArg((*room)[:0], path)
	*room = fasthttp.AppendUnquotedArg(once, once)
	isPlain, depth := hadPrefix && !bytes.ContainsAny(path, `%\;`) && !bytes.Contains(path, []byte("//")), 0
	for segment := range bytes.FieldsFuncSeq((*room)[len(once):], func(r rune) bool { return r == '/' || r == '\\' }) {
		switch name, _, _ := bytes.Cut(segment, []byte{';'}); string(name) {
		case "", ".":
		case "..":
			if depth--; depth < 0 || !isPlain {
				return true
			}
		default:
			depth++
		}
	}
	return hadPrefix && bytes.HasPrefix(path, []byte(`/\`))
}
