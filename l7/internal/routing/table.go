package routing

// table indexes the routes of one site.
type table struct {
	// routes are indexes of the router's matchers, in order. The sets in the indexes count places in this list.
	routes                     []int
	pathStart, pathEnd, byHost *index
	readsPath                  bool
}

func newTable(matchers []matcher, routes []int) *table {
	n := len(routes)
	t := &table{routes: routes, pathStart: newIndex(n, false), pathEnd: newIndex(n, true), byHost: newIndex(n, true)}
	for place, route := range routes {
		t.add(&matchers[route], place)
	}
	for _, x := range []*index{t.pathStart, t.pathEnd, t.byHost} {
		x.root.seal()
	}
	return t
}

func (t *table) add(m *matcher, place int) {
	t.readsPath = t.readsPath || m.readsPath
	if m.hosts == nil {
		t.byHost.add(nil, place)
	}
	for _, host := range m.hosts {
		t.byHost.add(host.Suffix(), place)
	}
	if m.paths == nil {
		t.pathStart.add(nil, place)
		t.pathEnd.add(nil, place)
	}
	for _, path := range m.paths {
		t.pathStart.add(path.Prefix(), place)
		if path.Match(path.Prefix()) {
			t.pathEnd.add(nil, place) // its start says it all
		} else {
			t.pathEnd.add(path.Suffix(), place)
		}
	}
}
