package screen

import (
	"seawall/l7/internal/routing"
	"seawall/l7/internal/wire"
)

// RouteOf returns the route of a request that Seawall makes itself, and that meets no limit.
func (s *Screen) RouteOf(request *wire.Request) *Route {
	var match routing.Match
	if s.router == nil || !s.router.Route(&match, request, routing.Thorough) {
		return s.defaultRoute()
	}
	return s.Routes[match.Routes[0]]
}
