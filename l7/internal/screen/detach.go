package screen

// Detach lets go of the policy, so that a WebSocket or a stream does not keep an old one in memory. Afterwards
// only CheckSize, RemoveProtected, Verified, Tightened and Finish may be called, on any screen, and Route.Index means nothing.
func (p *State) Detach() {
	p.Bans = p.Bans && !p.Trusted.Contains(p.Client)
	p.Trusted, p.Banned, p.Atlas = nil, nil, nil
	clear(p.rules)
	p.rules = p.rules[:0]
	if p.Route == nil {
		return
	}
	p.Route = p.Route.detached
	if len(p.routes) == 1 {
		p.routes = p.Route.alone
	}
	for i, route := range p.several {
		p.several[i] = route.detached
	}
	if p.weighed != nil {
		p.weighed = p.weighed.detached
	}
	for i := range p.charges {
		p.charges[i].limit = p.charges[i].limit.detached
	}
}

// detach makes the route's twin, which leads to no list of addresses or keys and to no other route.
func (r *Route) detach() {
	terms := *r.Route
	terms.AllowFrom = nil
	twin := &Route{Route: &terms, Index: r.Index, risk: r.risk, reply: r.reply}
	twin.alone, twin.detached, r.detached = []*Route{twin}, twin, twin
}

// detach makes the limit's twin, which leads to no list of keys.
func (l *limit) detach() {
	twin := *l
	twin.by, twin.detached, l.detached = nil, &twin, &twin
}
