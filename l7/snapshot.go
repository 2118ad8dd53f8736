package l7

import (
	"time"

	"seawall/l7/internal/clientaddr"
	"seawall/l7/internal/screen"
	"seawall/l7/policy"
	"seawall/netedge"
)

// maxHeadSize holds even with the header cap off, as a head is kept in memory.
const maxHeadSize = 1 << 20

// snapshot is a policy made ready to serve. A request keeps the one it began with.
type snapshot struct {
	screen    *screen.Screen
	upstreams map[string]*upstream
	// routeUpstreams go by the routes' indexes; nil for a route with nowhere to go.
	routeUpstreams []*upstream
	clientHeader   clientaddr.Header
	maxHead        int
	replySpool     int64
	queueTimeout   time.Duration
	ipv6Prefix     int
	readyPath      string
	cache          cachePolicy
	challenge      challengePolicy
	shield         shieldPolicy
}

// Apply puts a policy in force for the requests that follow. On an error the old one stays.
// Pooled connections, health checks, queues, stored replies and remembered tokens live on.
func (p *Proxy) Apply(rules *policy.Policy) (err error) {
	p.applying.Lock()
	defer p.applying.Unlock()
	old := p.current.Load()
	next := &snapshot{
		clientHeader: clientaddr.NewHeader(rules.ClientIPHeader), maxHead: maxHeadSize,
		replySpool: replySpoolSize(rules.SpoolSize), queueTimeout: rules.QueueTimeout, readyPath: rules.ReadyPath,
		ipv6Prefix: rules.IPv6Prefix,
	}
	if rules.MaxHeader > 0 {
		next.maxHead = int(min(rules.MaxHeader, maxHeadSize))
	}
	if old == nil {
		next.screen, err = screen.NewOffline(rules, p.options.Table, p.options.Log)
	} else {
		next.screen, err = old.screen.Successor(rules)
	}
	if err != nil {
		return err
	}
	if err = p.spool.Configure(rules.SpoolDir, rules.SpoolSize); err != nil {
		return err
	}

	var oldUpstreams map[string]*upstream
	if old != nil {
		oldUpstreams = old.upstreams
	} else if p.options.Credits != nil {
		next.screen.UseLedger(p.options.Credits)
	}
	next.screen.Start()
	next.upstreams = p.openUpstreams(rules, oldUpstreams)
	for _, route := range next.screen.Routes {
		next.routeUpstreams = append(next.routeUpstreams, next.upstreams[route.Upstream])
	}
	next.cache = p.cache.apply(rules, next.screen.Routes)
	next.challenge = newChallengePolicy(rules, next.screen.Routes, old)
	next.shield = newShieldPolicy(rules)
	p.crawlers.Configure(rules.Crawlers)
	next.screen.SetLists(rules.Allow, rules.Deny)
	p.current.Store(next)
	return nil
}

// SetLists replaces the Allow and Deny of the policy in force, and nothing else.
func (p *Proxy) SetLists(allow, deny *netedge.AddrSet) { p.current.Load().screen.SetLists(allow, deny) }

func (s *snapshot) close() {
	if s != nil {
		s.screen.Close()
		stopChecks(s.upstreams)
	}
}
