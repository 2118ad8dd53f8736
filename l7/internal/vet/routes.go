package vet

import (
	"strings"

	"seawall/counters"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// maxRoutes bounds a site's index, which grows with the square of their number.
const maxRoutes = 20_000

func (c *checker) routes(at place) {
	bySite := map[int]int{}
	for i := range c.Routes {
		bySite[c.Routes[i].Site]++
	}
	for _, count := range bySite {
		c.require(count <= maxRoutes, at, "there are %d routes; the most is %d", count, maxRoutes)
	}
	upstreams, limits, seen := names(c.Upstreams), names(c.Limits), map[string]bool{}
	for i := range c.Routes {
		route, at := &c.Routes[i], at.item(i)
		c.name(at.in("name"), route.Name)
		c.require(!seen[route.Name], at.in("name"), "two routes are named %q", route.Name)
		seen[route.Name] = true
		c.require(route.Site >= min(1, len(c.Sites)) && route.Site <= len(c.Sites), at, "it must belong to one of the policy's sites")
		if !route.AnswersItself() {
			c.require(!c.RoutesOnly || route.Upstream != c.Default.Upstream, at, "it needs an upstream of its own, as none is named %s", route.Upstream)
			c.among(at.in("upstream"), "upstream", route.Upstream, upstreams)
		}
		c.match(at, &route.Match)
		c.terms(at, route, limits)
	}
	c.terms(nil, &c.Default, limits)
}

func (c *checker) terms(at place, route *policy.Route, limits []string) {
	if err := (counters.LimitSpec{Rate: route.Rate, Burst: route.Burst}).Check(); err != nil {
		c.require(false, at.in("burst"), "%v", err)
	}
	for i, name := range route.Limits {
		c.among(at.in("limits").item(i), "limit", name, limits)
	}
	c.require(!route.Exempt || len(route.Limits) == 0, at.in("limits"), "an exempt route meets no limits; remove one or the other")
	if name := route.Cache.MissLimit; name != "" {
		at := at.in("cache", "miss_limit")
		c.oneOf(at, "limit", name, limits)
		c.require(c.Limits[name].Concurrent == 0 && c.Limits[name].Credits == 0 && !c.readsBody(c.Limits[name].By), at, "%s must be a rate, by keys that are not in the body", name)
	}
	for _, mediaType := range names(route.MaxBodyByType) {
		kind, subtype, _ := strings.Cut(mediaType, "/")
		c.require(wire.IsToken([]byte(kind)) && wire.IsToken([]byte(subtype)), at.in("max_body", mediaType),
			"%q is not a media type; write it like application/json, image/* or default", mediaType)
	}
	for i, status := range route.FailureStatus {
		c.require(status >= 200 && status <= 599, at.in("failure_status").item(i), "the status must be from 200 to 599, not %d", status)
	}
	if route.Honeypot != nil {
		c.require(route.Honeypot.Field != "", at.in("honeypot", "field"), "a honeypot needs the name of its field")
		c.reply(at.in("honeypot", "reply"), &route.Honeypot.Reply)
	}
	if route.Signature != nil {
		c.signature(at.in("signature"), route.Signature)
	}
	c.answers(at, route)
	c.changes(at, route)
}

func (c *checker) signature(at place, s *policy.Signature) {
	const plain = "hmac-sha256"
	c.oneOf(at.in("scheme"), "scheme", s.Scheme, []string{"stripe", "github", plain})
	c.require(len(s.Secret) > 0, at.in("secret_file"), "a signature needs a secret_file that is not empty")
	if s.Scheme != plain {
		c.require(s.Header == "" && s.Prefix == "" && s.Encoding == "", at.in("scheme"), "header, prefix and encoding belong to the scheme %s", plain)
		return
	}
	c.require(s.Header != "", at.in("header"), "%s needs the header that holds the signature", plain)
	c.fieldName(at.in("header"), s.Header)
	if s.Encoding != "" {
		c.oneOf(at.in("encoding"), "encoding", s.Encoding, []string{"hex", "base64"})
	}
}
