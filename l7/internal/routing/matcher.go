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

// matcher is a policy.Match made ready, for a route or a rule.
type matcher struct {
	hosts, paths   glob.List
	methods        []string
	query, headers []condition
	// sender is nil if the matcher asks nothing about who sent the request.
	sender *sender
	not    []matcher
	// anyPath says that paths is no real condition. readsPath and readsHost cover not too.
	anyPath, readsPath, readsHost bool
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

func newMatcher(m *policy.Match) matcher {
	r := matcher{
		hosts:  glob.CompileList(m.Hosts, func(host string) string { return string(AppendHost(nil, []byte(host))) }),
		paths:  glob.CompileList(m.Paths, cleanPathPattern),
		sender: newSender(m),
	}
	r.anyPath = len(m.Paths) == 0 || slices.Contains(m.Paths, "*") || slices.Contains(m.Paths, "/*")
	r.readsPath = m.Any(func(m *policy.Match) bool { return len(m.Paths) > 0 })
	r.readsHost = m.Any(func(m *policy.Match) bool { return len(m.Hosts) > 0 })
	for i := range m.Not {
		r.not = append(r.not, newMatcher(&m.Not[i]))
	}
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

func (r *matcher) fit(m *Match, subject *Subject, path []byte) fit {
	request := subject.Request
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
	if result != no && r.sender != nil {
		result = min(result, r.sender.fit(m, subject))
	}
	for i := 0; result != no && i < len(r.not); i++ {
		result = min(result, yes-r.not[i].fit(m, subject, path))
	}
	return result
}

func (r *matcher) allows(method []byte) bool {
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
