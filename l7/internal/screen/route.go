package screen

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"seawall/counters"
	"seawall/l7/internal/params"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/signature"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// Route is a route of the policy with its counters.
type Route struct {
	*policy.Route
	// Index is the route's place in Screen.Routes.
	Index int

	// alone is a list of just this route.
	alone []*Route
	// address is the limit per address; nil if there is none.
	address *limit
	risk    *counters.Risk
	// limits has the narrowest first.
	limits    []*limit
	missLimit *limit
	typeCaps  []typeCap
	signature *signature.Scheme
	honeypot  params.Name
	reply     *replyRules
	// keysReadBody is set if a limit needs a field of the body.
	keysReadBody bool
	detached     *Route
}

// typeCap is the body cap of one media type, or of all that begin with it if it ends in a slash.
type typeCap struct {
	mediaType string
	size      int64
}

func (s *Screen) bindRoutes() {
	p := s.policy
	shared := s.addressLimit(&p.Default, "", "--rate")
	own := map[string]*limit{}
	for i := range p.Routes {
		route, address := &p.Routes[i], shared
		if name := route.RateName(); route.OwnRate {
			if own[name] == nil {
				own[name] = s.addressLimit(route, ":"+name, "the route's rate")
			}
			address = own[name]
		}
		s.bindRoute(route, address)
	}
	s.bindRoute(&p.Default, shared)
	s.effort = s.table.Limit(counters.LimitSpec{
		Name: "effort:ip", Rate: p.Default.Rate, Burst: p.Default.Burst, Sync: counters.Local, IPv6Sites: true,
	})
	if len(p.Routes) > 0 {
		s.router = routing.New(p.Routes, p.Sites...)
	}
}

func (s *Screen) bindRoute(terms *policy.Route, address *limit) {
	r := &Route{Route: terms, Index: len(s.Routes), reply: s.fields.reply}
	if len(terms.ResponseHeaders) > 0 {
		r.reply = s.fields.newReplyRules(s.policy.ResponseHeaders, terms.ResponseHeaders)
	}
	s.editsFields = s.editsFields || len(terms.RequestHeaders) > 0
	r.alone, s.Routes = []*Route{r}, append(s.Routes, r)
	if !r.Exempt {
		r.address = address
	}
	if !r.Exempt && r.RiskSize > 0 && !r.RiskRate.Off() {
		r.risk = s.table.Risk(counters.RiskSpec{Route: r.Name, Size: r.RiskSize, Rate: r.RiskRate, Burst: r.RiskBurst, DryRun: s.policy.DryRun})
	}
	for _, name := range r.Limits {
		if l := s.limits[name]; l != nil && !slices.Contains(r.limits, l) {
			r.limits, r.keysReadBody = append(r.limits, l), r.keysReadBody || slices.ContainsFunc(l.by, (*key).readsBody)
		}
	}
	slices.SortStableFunc(r.limits, compareBreadth)
	r.missLimit = s.limits[r.Cache.MissLimit]
	for mediaType, size := range r.MaxBodyByType {
		r.typeCaps = append(r.typeCaps, typeCap{strings.TrimRight(strings.ToLower(mediaType), "*"), size})
	}
	slices.SortFunc(r.typeCaps, func(a, b typeCap) int { return cmp.Compare(len(b.mediaType), len(a.mediaType)) })
	if r.Signature != nil {
		r.signature = signature.New(r.Signature)
	}
	if r.Honeypot != nil {
		r.honeypot = params.NewName(r.Honeypot.Field)
	}
	r.detach()
}

func (s *Screen) defaultRoute() *Route { return s.Routes[len(s.Routes)-1] }

// bodyCap is 0 for none.
func (r *Route) bodyCap(request *wire.Request) int64 {
	if len(r.typeCaps) == 0 {
		return r.MaxBody
	}
	mediaType := wire.MediaType(request.First(wire.ContentType))
	family := mediaType[:bytes.IndexByte(mediaType, '/')+1]
	for _, c := range r.typeCaps {
		if wire.EqualFold(mediaType, c.mediaType) || wire.EqualFold(family, c.mediaType) {
			return c.size
		}
	}
	return r.MaxBody
}

// route finds the request's routes and its body cap, or says why its path has too many readings to try.
func (s *Screen) route(p *State, now counters.Instant) Reason {
	p.Route = s.defaultRoute()
	if s.router != nil {
		switch {
		case s.router.Route(&p.match, &p.Subject, routing.Quick):
		case !s.affords(p, now):
			return Rate
		case !s.router.Route(&p.match, &p.Subject, routing.Thorough):
			return Malformed
		}
		p.Route = s.Routes[p.match.Routes[0]]
	}
	p.routes, p.bodyCap = p.Route.alone, p.Route.bodyCap(p.Request)
	if s.router == nil || len(p.match.Routes) == 1 {
		return None
	}
	p.several = p.several[:0]
	for _, i := range p.match.Routes {
		p.several = append(p.several, s.Routes[i])
		if size := s.Routes[i].bodyCap(p.Request); size > 0 && (p.bodyCap == 0 || size < p.bodyCap) {
			p.bodyCap = size
		}
	}
	p.routes = p.several
	return None
}

// affords charges the client for costly work that no limit comes before.
func (s *Screen) affords(p *State, now counters.Instant) bool {
	return p.allowed || s.policy.DryRun || s.effort.Take(p.key, now).Admitted()
}

// Routes returns all whose terms apply. There are several only if upstreams may read the request in several ways.
func (p *State) Routes() []*Route { return p.routes }

// RouteOf returns the route of a request that Seawall makes itself for p's client, and that meets no limit.
func (s *Screen) RouteOf(p *State, request *wire.Request) *Route {
	var match routing.Match
	subject := p.Subject
	subject.Request, subject.KnownCohort, subject.HasRank = request, p.Cohort(), true
	if s.router == nil || !s.router.Route(&match, &subject, routing.Thorough) {
		return s.defaultRoute()
	}
	return s.Routes[match.Routes[0]]
}
