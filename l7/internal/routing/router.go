package routing

import (
	"bytes"
	"math/bits"
	"slices"
	"strings"

	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

const (
	// Quick and Thorough are budgets for Route: how many bytes the readings of one path may come to.
	Quick, Thorough = 4 << 10, 128 << 10
	// readingCost is charged for each reading beside its bytes. No budget buys more than maxReadings.
	readingCost, maxReadings = 128, 64
	// keptBuffer is the largest buffer that a Match keeps for the next request.
	keptBuffer = 4 << 10
)

// Router is a list of routes. The index one past the last stands for the default route.
type Router struct {
	matchers []matcher
	exempt   []bool
	// sites holds the tables by host, and by the ".example" of a wildcard. Other hosts take rest.
	sites     map[string]*table
	rest      *table
	readsHost bool
}

// New indexes the routes, each site's apart.
func New(routes []policy.Route, sites ...policy.Site) *Router {
	r := &Router{sites: map[string]*table{}, readsHost: len(sites) > 0}
	bySite := make([][]int, len(sites)+1)
	for i := range routes {
		r.matchers, r.exempt = append(r.matchers, newMatcher(&routes[i].Match)), append(r.exempt, routes[i].Exempt)
		r.readsHost = r.readsHost || r.matchers[i].readsHost
		bySite[routes[i].Site] = append(bySite[routes[i].Site], i)
	}
	r.rest = newTable(r.matchers, bySite[0])
	for i, site := range sites {
		t := newTable(r.matchers, bySite[i+1])
		for _, host := range site.Hosts {
			if host == "*" {
				r.rest = t
			} else {
				r.sites[string(AppendHost(nil, []byte(strings.TrimPrefix(host, "*"))))] = t
			}
		}
	}
	return r
}

// tableFor takes the site that has the very host, or else the one with the longest wildcard.
func (r *Router) tableFor(host []byte) *table {
	// No name is longer, and each dot costs a look-up.
	const longestName = 253
	for len(r.sites) > 0 && len(host) > 0 && len(host) <= longestName {
		if t := r.sites[string(host)]; t != nil {
			return t
		}
		dot := bytes.IndexByte(host[1:], '.')
		if dot < 0 {
			break
		}
		host = host[1+dot:]
	}
	return r.rest
}

// Match is the outcome of routing one request. It is reused, with its buffers.
type Match struct {
	// Routes are indexes. The first is the route that serves the request; there are more only if the
	// request can be read in several ways, and then the first is not exempt.
	Routes []int
	// Rules are indexes too: see Rules.Find.
	Rules []int

	candidates                 []int32
	ambiguous                  bool
	host, path, other, decoded []byte
}

// Path returns the usual reading of the request's path, which lasts until the Match is used again.
func (m *Match) Path(request *wire.Request) []byte {
	m.readPath(request)
	return m.path
}

func (m *Match) readPath(request *wire.Request) (forks reading) {
	path := request.Path()
	var plain bool
	m.path, plain = normalizePlain(m.path, path)
	if !plain {
		m.path, forks = m.normalize(m.path, path, 0)
	}
	return forks
}

// Release drops the buffers that a long request has grown.
func (m *Match) Release() {
	if max(cap(m.host), cap(m.path), cap(m.decoded)) > keptBuffer {
		*m = Match{}
	}
}

// Route fills m. It fails for a path with more readings than the budget allows.
func (r *Router) Route(m *Match, subject *Subject, budget int) (ok bool) {
	request := subject.Request
	m.Routes, m.host = m.Routes[:0], m.host[:0]
	if r.readsHost {
		m.host = AppendHost(m.host, request.Host)
	}
	t := r.tableFor(m.host)
	var forks reading
	if t.readsPath {
		forks = m.readPath(request)
	}
	m.ambiguous = forks != 0
	r.collect(t, m, subject, m.path, false)
	collect := func(path []byte, byPathOnly bool) { r.collect(t, m, subject, path, byPathOnly) }
	if forks&^odd != 0 && !m.tryOtherReadings(request, forks, budget, collect) {
		return false
	}
	if len(m.Routes) > 1 {
		first := slices.IndexFunc(m.Routes, func(i int) bool { return i == len(r.matchers) || !r.exempt[i] })
		m.Routes[0], m.Routes[first] = m.Routes[first], m.Routes[0]
	}
	return true
}

// tryOtherReadings follows each fork, and the forks that come of it.
func (m *Match) tryOtherReadings(request *wire.Request, forks reading, budget int, try func(path []byte, byPathOnly bool)) bool {
	path := request.Path()
	var room [maxReadings]reading
	readings := room[:1]
	for i := 0; i < len(readings); i++ {
		if i > 0 {
			m.other, forks = m.normalize(m.other, path, readings[i])
			// Careless clients double the first slash, so this reading must name a route to count.
			try(m.other, readings[i]&dropsAuthority != 0)
		}
		for fork := reading(1); fork < odd; fork <<= 1 {
			if forks&fork == 0 || slices.Contains(readings, readings[i]|fork) {
				continue
			}
			if len(readings) == maxReadings || len(readings)*(len(path)+readingCost) > budget {
				return false
			}
			readings = append(readings, readings[i]|fork)
		}
	}
	return true
}

// collect adds the routes that match one reading, up to the first that settles the matter.
func (r *Router) collect(t *table, m *Match, subject *Subject, path []byte, byPathOnly bool) {
	starts, ends, hosts := t.pathStart.find(path), t.pathEnd.find(path), t.byHost.find(m.host)
	for w, word := range starts {
		for word &= ends[w] & hosts[w]; word != 0; word &= word - 1 {
			i := t.routes[w*64+bits.TrailingZeros64(word)]
			fit := r.matchers[i].fit(m, subject, path)
			if fit == no || byPathOnly && r.matchers[i].anyPath {
				continue
			}
			m.add(i)
			m.ambiguous = m.ambiguous || fit == maybe
			if fit == yes && (!r.exempt[i] || !m.ambiguous) {
				return
			}
		}
	}
	if !byPathOnly {
		m.add(len(r.matchers))
	}
}

func (m *Match) add(route int) {
	if !slices.Contains(m.Routes, route) {
		m.Routes = append(m.Routes, route)
	}
}
