package l7

import (
	"context"
	"time"

	"seawall/l7/internal/clientaddr"
	"seawall/l7/internal/screen"
	"seawall/l7/policy"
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
	stopChecks     context.CancelFunc
	cache          cachePolicy
	challenge      challengePolicy
	shield         shieldPolicy
}

// Apply puts a policy in force for the requests that follow. On an error the old one stays.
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
		next.screen, err = screen.New(rules, p.options.Table, p.options.Log)
	} else {
		next.screen, err = old.screen.Successor(rules)
	}
	if err != nil {
		return err
	}
	if err = p.spool.Configure(rules.SpoolDir, rules.SpoolSize); err != nil {
		next.screen.Close()
		return err
	}

	if old == nil && p.options.Credits != nil {
		next.screen.UseLedger(p.options.Credits)
	}
	old.close()
	var checking context.Context
	checking, next.stopChecks = context.WithCancel(context.Background())
	next.upstreams = p.openUpstreams(checking, rules)
	for _, route := range next.screen.Routes {
		next.routeUpstreams = append(next.routeUpstreams, next.upstreams[route.Upstream])
	}
	next.cache = p.cache.apply(rules, next.screen.Routes)
	next.challenge = newChallengePolicy(rules, next.screen.Routes, old)
	next.shield = newShieldPolicy(rules)
	p.crawlers.Configure(rules.Crawlers)
	p.current.Store(next)
	return nil
}

func (s *snapshot) close() {
	if s != nil {
		s.screen.Close()
		s.stopChecks()
	}
}
