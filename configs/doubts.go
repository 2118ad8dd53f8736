package configs

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"seawall/l7/policy"
)

// mostDoubts keeps a generated file with one mistake in every route from burying the other warnings.
const mostDoubts = 10

var (
	commonMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
	// foreignPattern finds the wildcards of other routers: /:id, /{id}, /<id> and regular expressions.
	foreignPattern = regexp.MustCompile(`/:\w|\{.*\}|<.*>|\\\.|\[\^|\.\+|/\.\*$|\$$`)
)

// warnOfDoubts points out the routes and limits that are valid, but would protect nothing without anyone noticing.
func (b *builder) warnOfDoubts() {
	left := mostDoubts
	doubt := func(problem, section string, steps ...string) {
		if problem == "" || left == 0 {
			return
		}
		if e, _ := b.locate(append([]string{section}, steps...)); !e.isPreset() {
			left--
			b.warn("%s: %s", e.where(), problem)
		}
	}
	for i := range b.policy.Rules {
		rule, index := &b.policy.Rules[i], strconv.Itoa(i)
		for _, path := range rule.Match.Paths {
			doubt(doubtPath(path), "rules", index, "path")
		}
		for _, problem := range b.policy.Doubts(rule) {
			doubt(problem, "rules", index)
		}
	}
	earlier, used, ownIndex := earlierRoutes{}, map[string]bool{}, map[*policy.Route]string{}
	for i := range b.policy.Routes {
		route, index := &b.policy.Routes[i], strconv.Itoa(i)
		if i > 0 && route.Site != b.policy.Routes[i-1].Site {
			earlier = earlierRoutes{}
		}
		isSitesRest := route.Site != 0 && route.Name == b.policy.Sites[route.Site-1].Name
		for _, host := range route.Match.Hosts {
			doubt(doubtHost(host), "routes", index, "host")
		}
		for _, path := range route.Match.Paths {
			doubt(doubtPath(path), "routes", index, "path")
		}
		for _, method := range route.Match.Methods {
			doubt(doubtMethod(method), "routes", index, "methods")
		}
		for _, problem := range b.policy.MatchDoubts(&route.Match) {
			doubt(problem, "routes", index)
		}
		if first := earlier.hiding(&route.Match); first != nil && !isSitesRest {
			doubt(fmt.Sprintf("the route %s takes these requests first; put the narrower route above it", first.Name), "routes", index)
			// A route for the very same path replaces the preset's on purpose.
			if b.origins[[2]string{"routes", index}].isPreset() && !slices.Equal(first.Match.Paths, route.Match.Paths) && ownIndex[first] != "" {
				doubt(fmt.Sprintf("it hides the preset's route %s, and perhaps others; narrow it, or set its terms on the site or at the top level", route.Name), "routes", ownIndex[first])
				delete(ownIndex, first)
			}
		}
		earlier.add(route)
		ownIndex[route] = index
		for _, name := range route.Limits {
			used[name] = true
		}
		used[route.Cache.MissLimit] = true
	}
	for i, problem := range b.forgottenUpstreams() {
		doubt(problem, "routes", strconv.Itoa(i))
	}
	for _, name := range slices.Sorted(maps.Keys(b.policy.Limits)) {
		if !used[name] {
			doubt("no route names this limit, so it limits nothing", "limits", name)
		}
	}
}

// forgottenUpstreams has a doubt, or none, for each route. One that names no upstream is suspect if it takes
// requests from a later one that does, or if all the others do.
func (b *builder) forgottenUpstreams() []string {
	const advice = "; name its upstream, or write upstream: default"
	routes := b.policy.Routes
	if len(b.policy.Sites) > 0 {
		return nil // a route has its site's
	}
	doubts := make([]string, len(routes))
	later, laterOnAnyHost := earlierRoutes{}, earlierRoutes{}
	var silent []int
	named := 0
	for i, route := range slices.Backward(routes) {
		if route.AnswersItself() {
			continue
		}
		if hasOwnUpstream(route) {
			named++
			later.add(&routes[i])
			route.Match.Hosts = nil
			laterOnAnyHost.add(&route)
			continue
		}
		if b.origins[[2]string{"routes", strconv.Itoa(i)}].has("upstream") {
			continue
		}
		silent = append(silent, i)
		wider := later.hiding(&route.Match)
		if len(route.Match.Hosts) == 0 {
			wider = laterOnAnyHost.hiding(&route.Match)
		}
		if wider != nil {
			doubts[i] = fmt.Sprintf("it sends to default some requests that the route %s would send to %s%s", wider.Name, wider.Upstream, advice)
		}
	}
	if len(silent) == 1 {
		i := silent[0]
		m := &routes[i].Match
		isCatchAll := len(m.Hosts) == 0 && m.GoesByURL() && pathsOf(m)[0] == "/*"
		if doubts[i] == "" && !isCatchAll && (named > 1 || named == 1 && len(m.Hosts) > 0) {
			doubts[i] = "it is the only route without an upstream, so it goes to default" + advice
		}
	}
	return doubts
}

// warnOfDeniedProxies names the first trusted range that the deny list reaches into, as lists of bogons and of clouds do.
func (b *builder) warnOfDeniedProxies() {
	for i := range b.result.Listeners {
		for trusted := range b.result.Listeners[i].Rules.Trusted.Ranges() {
			if b.policy.Deny.Overlaps(trusted) && !b.policy.Allow.Covers(trusted) {
				b.warn("%s: the deny list covers addresses of the trusted proxy %s; its connections are let in, "+
					"but a request in which it names no other client gets 403", b.whereSet("deny"), trusted)
				return
			}
		}
	}
}

func doubtHost(host string) string {
	if !strings.HasPrefix(host, ".") {
		return ""
	}
	return fmt.Sprintf("no host begins with a dot; for a domain and all below it, write [%s, \"*%s\"]", host[1:], host)
}

func doubtPath(path string) string {
	if !foreignPattern.MatchString(path) {
		return ""
	}
	return fmt.Sprintf("%q is matched as it is written; the only wildcard is *, as in \"/items/*\"", path)
}

func doubtMethod(method string) string {
	method = strings.ToUpper(method)
	if method == "ANY" || method == "ALL" {
		return method + " is not a method; leave methods out to match every one"
	}
	if meant, isClose := nearest(method, commonMethods); isClose && meant != method {
		return fmt.Sprintf("%s is not a usual method; did you mean %s?", method, meant)
	}
	return ""
}

// earlierRoutes indexes the routes that go by host, path and method alone.
type earlierRoutes map[hostsAndPath][]*policy.Route

type hostsAndPath struct{ hosts, path string }

func pathsOf(m *policy.Match) []string {
	if len(m.Paths) == 0 || slices.Contains(m.Paths, "*") {
		return []string{"/*"}
	}
	return m.Paths
}

func (e earlierRoutes) add(route *policy.Route) {
	if m := &route.Match; m.GoesByURL() {
		for _, path := range pathsOf(m) {
			at := hostsAndPath{strings.Join(m.Hosts, " "), strings.ToLower(path)}
			e[at] = append(e[at], route)
		}
	}
}

// hiding returns an earlier route if these leave m no request. It finds the plain cases: the same path, or a folder above it.
func (e earlierRoutes) hiding(m *policy.Match) (first *policy.Route) {
	for _, path := range pathsOf(m) {
		first = e.covering(m, strings.ToLower(path))
		if first == nil {
			break
		}
	}
	return first
}

func (e earlierRoutes) covering(m *policy.Match, path string) *policy.Route {
	wider := []string{path, "/*", path + "/*"}
	for i := 1; i < len(path); i++ {
		if path[i] == '/' {
			wider = append(wider, path[:i]+"/*")
		}
	}
	for _, pattern := range wider {
		for _, hosts := range []string{"", strings.Join(m.Hosts, " ")} {
			for _, route := range e[hostsAndPath{hosts, pattern}] {
				if coversMethods(route.Match.Methods, m.Methods) {
					return route
				}
			}
		}
	}
	return nil
}

func coversMethods(wider, narrower []string) bool {
	isLacking := func(method string) bool {
		return !slices.ContainsFunc(wider, func(other string) bool { return strings.EqualFold(method, other) })
	}
	return len(wider) == 0 || !isLacking("*") || len(narrower) > 0 && !slices.ContainsFunc(narrower, isLacking)
}
