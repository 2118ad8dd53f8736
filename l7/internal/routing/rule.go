package routing

import (
	"bytes"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/glob"
	"seawall/l7/internal/params"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// rule is a route's matchers.
type rule struct {
	hosts, paths   glob.List
	methods        []string
	query, headers []condition
	exempt         bool
	anyPath        bool
}

type condition struct {
	name     string
	loose    params.Name
	patterns glob.List
}

// fit is how well a request matches.
type fit uint8

const (
	no fit = iota
	// maybe depends on which of several values, or which spellings of a name, the upstream reads.
	maybe
	yes
)

func newRule(route *policy.Route) rule {
	m := &route.Match
	r := rule{
		hosts:  glob.CompileList(m.Hosts, func(host string) string { return string(AppendHost(nil, []byte(host))) }),
		paths:  glob.CompileList(m.Paths, cleanPathPattern),
		exempt: route.Exempt,
	}
	r.anyPath = len(m.Paths) == 0 || slices.Contains(m.Paths, "*") || slices.Contains(m.Paths, "/*")
	for _, method := range m.Methods {
		r.methods = append(r.methods, strings.ToLower(method))
		if strings.EqualFold(method, "get") {
			r.methods = append(r.methods, "head")
		}
	}
	if slices.Contains(r.methods, "*") {
		r.methods = nil
	}
	for name, patterns := range m.Query {
		r.query = append(r.query, condition{name, params.NewName(name), glob.CompileList(patterns, nil)})
	}
	for name, patterns := range m.Headers {
		r.headers = append(r.headers, condition{name: strings.ToLower(name), patterns: glob.CompileList(patterns, nil)})
	}
	return r
}

func (r *rule) fit(m *Match, request *wire.Request, path []byte) fit {
	if r.paths != nil && !r.paths.Match(path) || r.hosts != nil && !r.hosts.Match(m.host) || !r.allows(request.Method) {
		return no
	}
	result := yes
	for i := 0; result != no && i < len(r.headers); i++ {
		result = min(result, r.headers[i].fitHeader(&request.Fields))
	}
	for i := 0; result != no && i < len(r.query); i++ {
		result = min(result, r.query[i].fitQuery(m, request.Target))
	}
	return result
}

func (r *rule) allows(method []byte) bool {
	return r.methods == nil || wire.IsOneOf(method, r.methods...)
}

// votes sums up the values that a request has for one name.
type votes struct{ some, doubt bool }

func (v *votes) add(matches, spelledAlike bool) {
	v.some, v.doubt = v.some || matches, v.doubt || !matches || !spelledAlike
}

func (v votes) fit() fit {
	switch {
	case !v.some:
		return no
	case v.doubt:
		return maybe
	}
	return yes
}

func (c *condition) fitHeader(fields *wire.Fields) fit {
	var v votes
	for i := range fields.Len() {
		if name := fields.Name(i); wire.SameName(name, c.name) {
			v.add(c.patterns.Match(fields.Value(i)), wire.EqualFold(name, c.name) && fields.Kind(i)&wire.HopByHop == 0)
		}
	}
	return v.fit()
}

func (c *condition) fitQuery(m *Match, target []byte) fit {
	var v votes
	_, query, _ := bytes.Cut(target, []byte{'?'})
	for name, value := []byte(nil), []byte(nil); len(query) > 0; {
		name, value, query = params.NextPair(query)
		m.decoded = fasthttp.AppendUnquotedArg(m.decoded[:0], name)
		if alike := string(m.decoded) == c.name; c.loose.Is(m.decoded) {
			m.decoded = fasthttp.AppendUnquotedArg(m.decoded[:0], value)
			v.add(c.patterns.Match(m.decoded), alike)
		}
	}
	return v.fit()
}
