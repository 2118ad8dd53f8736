package admin

import (
	"maps"
	"slices"
	"time"
)

// sitesReply answers /api/sites.
type sitesReply struct {
	Sites        []site        `json:"sites"`
	Upstreams    []upstream    `json:"upstreams"`
	Certificates []Certificate `json:"certificates"`
}

type site struct {
	Name      string   `json:"name"`
	Hosts     []string `json:"hosts"`
	Upstreams []string `json:"upstreams"`
}

type upstream struct {
	Name    string   `json:"name"`
	Servers []string `json:"servers"`
	// Down are the servers that fail their check, or have just refused a connection.
	Down []string `json:"down"`
}

// Certificate is one that is served, or is yet to be ordered.
type Certificate struct {
	Name string `json:"name"`
	// Ordered is set if Seawall renews it. Issuer and Until are empty while there is none.
	Ordered bool      `json:"ordered"`
	Issuer  string    `json:"issuer,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	// Failure is why the last order failed.
	Failure string `json:"failure,omitempty"`
}

func (s *Server) listSites(c call) (any, error) {
	p, health := c.InForce, s.options.Proxy.Status().Health
	reply := sitesReply{Sites: make([]site, len(p.Sites)), Upstreams: []upstream{}, Certificates: append([]Certificate{}, c.Certificates...)}
	for i, terms := range p.Sites {
		reply.Sites[i] = site{terms.Name, terms.Hosts, []string{}}
	}
	for i := range p.Routes {
		if route := &p.Routes[i]; route.Site > 0 && !route.AnswersItself() && !slices.Contains(reply.Sites[route.Site-1].Upstreams, route.Upstream) {
			reply.Sites[route.Site-1].Upstreams = append(reply.Sites[route.Site-1].Upstreams, route.Upstream)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Upstreams)) {
		reply.Upstreams = append(reply.Upstreams, upstream{name, p.Upstreams[name].Servers, append([]string{}, health[name].Down...)})
	}
	return reply, nil
}
