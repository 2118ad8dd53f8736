// Package caching is the step that answers from package cache, and fills it.
package caching

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"seawall/l7/internal/cache"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// Store is what outlives a policy. The zero value is ready.
type Store struct {
	replies    *cache.Cache
	refreshing atomic.Int32
}

// Settings are a policy's terms for the cache. With the cache off, replies is nil.
type Settings struct {
	replies    *cache.Cache
	refreshing *atomic.Int32
	// rules go by the routes' indexes; nil for a route that is not cached.
	rules []*cache.Rules
	// filters are the rules that shorten a query.
	filters []*cache.Rules
	// replaced finds the fields that response_headers replaces, by route; nil if there are none.
	replaced []func(name []byte) bool
}

// Apply keeps the stored replies, unless the cache is turned off and so would miss invalidations. Calls must not overlap.
func (s *Store) Apply(rules *policy.Policy, routes []*screen.Route) *Settings {
	switch {
	case rules.CacheSize <= 0:
		s.replies = nil
		return &Settings{}
	case s.replies == nil:
		s.replies = cache.New(rules.CacheSize)
	default:
		s.replies.Resize(rules.CacheSize)
	}
	p := &Settings{replies: s.replies, refreshing: &s.refreshing, rules: make([]*cache.Rules, len(routes)), replaced: make([]func([]byte) bool, len(routes))}
	for i, route := range routes {
		if route.Cache.Off || route.LongPoll {
			continue
		}
		p.rules[i] = newRules(route, rules.MembersOn(route.Route))
		if route.Cache.KeepQuery != nil {
			p.filters = append(p.filters, p.rules[i])
		}
		if names := route.ReplacedFields(); names != nil {
			p.replaced[i] = func(name []byte) bool { return wire.IsOneOf(name, names...) }
		}
	}
	return p
}

// newRules keeps apart the replies of routes that ask one upstream different things for one URL.
func newRules(route *screen.Route, members *policy.Members) *cache.Rules {
	way, terms := route.Upstream, route.Cache
	if len(route.RequestHeaders) > 0 || route.StripPrefix != "" || terms.TTL > 0 {
		way = fmt.Sprintf("%s %x", way, xxhash.Sum64(fmt.Appendf(nil, "%q %q %v", route.RequestHeaders, route.StripPrefix, terms.TTL)))
	}
	if terms.TTL > 0 && members != nil {
		terms.BypassCookies = slices.Concat(terms.BypassCookies, members.Cookies)
	}
	return cache.NewRules(way, &terms)
}
