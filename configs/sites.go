package configs

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"seawall/l7/policy"
)

// ttlCacheSize is the cache that a route's ttl brings with it.
const ttlCacheSize = 64 << 20

// scope is where routes are read: a site, or a policy that has none. Its values are what they inherit.
type scope struct {
	values
	// prefix begins the names of its routes and limits, so that each site has counts of its own.
	prefix     string
	firstRoute int
	// limits holds the full names of its own, and taken the names of its routes.
	limits map[string]string
	taken  map[string]bool
}

// nameFor lets a preset's route give way to one of the operator's that has its name.
func (in *scope) nameFor(name string, e entry) string {
	if e.isPreset() && in.taken[name] {
		name = in.preset + "-" + name
	}
	in.taken[name] = true
	return in.prefix + name
}

func (b *builder) newScope() *scope {
	return &scope{values: b.values, firstRoute: len(b.policy.Routes), limits: map[string]string{}, taken: map[string]bool{}}
}

// addSites reads the limits, members and routes: for the whole policy, or for each site.
func (b *builder) addSites() error {
	p, top := &b.policy, b.newScope()
	p.Default = b.terms()
	if err := b.addLimits(top, b.file.sections["limits"]); err != nil {
		return err
	}
	if len(b.domain) > 0 {
		if err := b.addDomains(); err != nil {
			return err
		}
	}
	if e, found := b.file.sections["sites"]; found {
		if err := e.eachItem(b.decodeSite); err != nil {
			return err
		}
	}
	var err error
	if _, hasSites := b.file.sections["sites"]; len(p.Sites) > 0 {
		if b.preset == "" { // else they are that application's, and only its sites have them
			p.Members, err = decodeMembers(b.file.sections["members"])
		}
	} else if hasSites && len(b.upstreams) == 0 {
		err = b.file.sections["sites"].errorf("want at least one, as in [{hosts: [app.example], upstream: 127.0.0.1:3000}]")
	} else {
		p.Members, err = b.addRoutes(top, entry{node: &node{}})
	}
	b.sizeCacheForTTL()
	return err
}

// addDomains makes the site that --domain stands for. Its routes keep the names that they have without it.
func (b *builder) addDomains() error {
	in, site := b.newScope(), policy.Site{Name: siteName(b.domain[0]), Hosts: b.domain, HTTPS: true}
	written := entry{node: &node{}, path: b.whereSet("domain")}
	if b.tlsCert.value == "" {
		if err := b.orderCertificates(b.domain, written); err != nil {
			return err
		}
	}
	in.route.Site = len(b.policy.Sites) + 1
	return b.addSite(in, site, written)
}

func siteName(host string) string {
	return strings.NewReplacer("*", "_", "[", "", "]", "", ":", "-").Replace(strings.ToLower(host))
}

func (b *builder) decodeSite(e entry) error {
	in, site := b.newScope(), policy.Site{}
	err := b.decodeTerms(&in.values, e, fields{
		"name": scalar(&site.Name, parseText), "hosts": words(&site.Hosts), "preset": scalar(&in.preset, orOff(parsePreset)),
		"tls": later, "limits": later, "members": later, "routes": later,
	})
	if err != nil {
		return err
	}
	if site.Hosts == nil {
		return e.errorf("want a site, as in {hosts: [app.example], upstream: 127.0.0.1:3000}")
	}
	site.Name = cmp.Or(site.Name, siteName(site.Hosts[0]))
	in.prefix, in.route.Site = site.Name+".", len(b.policy.Sites)+1
	if in.route.OwnRate {
		in.route.RateOf = site.Name
	}
	if limits := e.optional("limits"); limits.kind == mapping {
		err = b.addLimits(in, limits)
	} else {
		err = several(list(&in.route.Limits, parseText))(limits)
	}
	if err == nil && e.has("tls") {
		site.HTTPS, err = b.decodeSiteTLS(site.Hosts, e.key("tls"))
	}
	if err != nil {
		return err
	}
	return b.addSite(in, site, e)
}

// addSite ends the site's routes with one that takes all other requests.
func (b *builder) addSite(in *scope, site policy.Site, e entry) (err error) {
	b.note("sites", strconv.Itoa(len(b.policy.Sites)), e)
	site.Members, err = b.addRoutes(in, e)
	if err != nil {
		return err
	}
	b.policy.Sites = append(b.policy.Sites, site)
	in.route.Name = site.Name
	if _, found := b.upstreams[in.route.Upstream]; !found && in.route.Upstream == defaultUpstream && !in.route.AnswersItself() {
		if len(b.policy.Routes) > in.firstRoute && in.preset == "" {
			return nil // it has only its routes
		}
		return e.errorf("the site %s needs an upstream, a redirect or a reply, as in --upstream 127.0.0.1:3000", site.Name)
	}
	b.addRoute(in, &in.values, e)
	return nil
}

// addRoutes takes the site's, then the top level's, then the preset's. Of limits and members too the preset's count least.
func (b *builder) addRoutes(in *scope, site entry) (*policy.Members, error) {
	preset := entry{node: &node{}}
	if in.preset != "" && in.route.Redirect == nil && in.route.Reply == nil {
		preset = presetDocuments()[in.preset]
		_, isSet := b.texts["shield"]
		b.policy.Shield = b.policy.Shield || !isSet
	}
	if err := b.addLimits(in, preset.optional("limits")); err != nil {
		return nil, err
	}
	for _, routes := range []entry{site.optional("routes"), b.file.sections["routes"], preset.optional("routes")} {
		if routes.node == nil {
			continue
		}
		if err := routes.eachItem(func(e entry) error { return b.decodeRoute(in, e) }); err != nil {
			return nil, err
		}
	}
	own := b.file.sections["members"]
	if site.has("members") {
		own = site.key("members")
	} else if site.has("preset") {
		own = entry{}
	}
	return membersOver(preset, own)
}

// membersOver lays the operator's keys over a preset's. Either entry may be zero.
func membersOver(preset, own entry) (*policy.Members, error) {
	if preset.node != nil && preset.has("members") {
		return decodeMembers(preset.key("members"), own)
	}
	return decodeMembers(own)
}

// addRoute gives the names of limits their scope.
func (b *builder) addRoute(in *scope, own *values, e entry) {
	route := own.terms()
	route.Limits = slices.Clone(route.Limits)
	for i, name := range route.Limits {
		route.Limits[i] = cmp.Or(in.limits[name], name)
	}
	route.Cache.MissLimit = cmp.Or(in.limits[route.Cache.MissLimit], route.Cache.MissLimit)
	b.note("routes", strconv.Itoa(len(b.policy.Routes)), e)
	b.policy.Routes = append(b.policy.Routes, route)
}

// addLimits passes over a preset's limit if the operator has one of its name.
func (b *builder) addLimits(in *scope, limits entry) error {
	if limits.node == nil {
		return nil
	}
	return limits.eachPair(func(name string, e entry) error {
		_, atTop := b.policy.Limits[name]
		if e.isPreset() && (atTop && !b.origins[[2]string{"limits", name}].isPreset() || in.limits[name] != "") {
			return nil
		}
		var limit policy.Limit
		full := in.prefix + name
		if _, isTaken := b.policy.Limits[full]; isTaken {
			return e.errorf("there is a limit named %s already", full)
		}
		if b.policy.Limits == nil {
			b.policy.Limits = map[string]policy.Limit{}
		}
		err := b.limit(&limit)(e)
		b.policy.Limits[full], in.limits[name] = limit, full
		b.note("limits", full, e)
		return err
	})
}

// note remembers where an item of the policy was written.
func (b *builder) note(section, item string, e entry) {
	if b.origins == nil {
		b.origins = map[[2]string]entry{}
	}
	b.origins[[2]string{section, item}] = e
}

// decodeMembers lays each of the entries that exist over those before it.
func decodeMembers(layers ...entry) (members *policy.Members, err error) {
	for _, e := range layers {
		if e.node == nil {
			continue
		}
		members = cmp.Or(members, new(policy.Members))
		err = cmp.Or(err, fields{
			"cookies": words(&members.Cookies),
			"with":    words(&members.With),
			"check":   scalar(&members.Check, parseText),
			"header":  scalar(&members.Header, parseText),
		}.decode(e))
	}
	return members, err
}

// sizeCacheForTTL turns the cache on for the routes that have a ttl, and for no other, unless its size is given.
func (b *builder) sizeCacheForTTL() {
	p := &b.policy
	first := slices.IndexFunc(p.Routes, func(r policy.Route) bool { return r.Cache.TTL > 0 && !r.Cache.Off })
	switch _, isSet := b.texts["cache-size"]; {
	case first < 0 || p.CacheSize > 0:
	case isSet:
		b.warn("%s: the cache is off, so the ttl of the route %s does nothing", b.whereSet("cache-size"), p.Routes[first].Name)
	default:
		p.CacheSize, p.Default.Cache.Off = ttlCacheSize, true
		for i := range p.Routes {
			p.Routes[i].Cache.Off = p.Routes[i].Cache.Off || p.Routes[i].Cache.TTL == 0
		}
	}
}
