package l7

import (
	"seawall/l7/internal/basicauth"
	"seawall/l7/internal/caching"
	"seawall/l7/internal/canned"
	"seawall/l7/internal/clientaddr"
	"seawall/l7/internal/compress"
	"seawall/l7/internal/local"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/rewrite"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/shield"
	"seawall/l7/policy"
	"seawall/netedge"
)

const (
	// maxHeadSize holds even with the header cap off, as a head is kept in memory.
	maxHeadSize = 1 << 20
	// One reply may spool a share of the budget, up to maxReplySpool.
	maxReplySpool, replySpoolShare = 64 << 20, 16
)

// snapshot is a policy made ready to serve. A request keeps the screen that it began with until its
// reply's head is sent, and the steps' settings, which are small, to its end.
type snapshot struct {
	screen     *screen.Screen
	upstreams  map[string]*upstream
	maxHead    int
	ipv6Prefix int
	readyPath  string
	settings   *pipeline.Settings
	cache      *caching.Settings
	shield     *shield.Settings

	// These are nil or false unless a route needs them.
	siteHTTPS   pipeline.Step
	passwords   *basicauth.Checker
	compression *compress.Settings
	hasCanned   bool

	hasHTTP2Upstream, hasShield bool
}

// Apply puts a policy in force for the requests that follow. On an error the old one stays.
// Pooled connections, health checks, queues, stored replies and remembered tokens live on.
func (p *Proxy) Apply(rules *policy.Policy) (err error) {
	p.applying.Lock()
	defer p.applying.Unlock()
	old := p.current.Load()
	next := &snapshot{maxHead: maxHeadSize, readyPath: rules.ReadyPath, ipv6Prefix: rules.IPv6Prefix, hasShield: rules.Shield}
	next.settings = &pipeline.Settings{ClientHeader: clientaddr.NewHeader(rules.ClientIPHeader), Spool: &p.spool, ReplySpool: maxReplySpool}
	if rules.SpoolSize != 0 {
		next.settings.ReplySpool = min(max(rules.SpoolSize/replySpoolShare, 1), maxReplySpool)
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
	if fault := p.spool.Configure(rules.SpoolDir, rules.SpoolSize); fault != nil {
		p.options.Log.Warn(fault.Error())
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
		var target *pipeline.Upstream
		if u := next.upstreams[route.Upstream]; u != nil {
			target = &pipeline.Upstream{Upstream: u.Upstream, Host: hostOf(&u.options, 0), Demand: u.demand}
			next.hasHTTP2Upstream = next.hasHTTP2Upstream || u.HTTP2()
		}
		next.settings.Upstreams = append(next.settings.Upstreams, target)
	}
	next.cache = p.cache.Apply(rules, next.screen.Routes)
	next.shield = p.shield.Apply(rules, next.screen.Routes)
	next.siteHTTPS, next.settings.Rewrite = local.SiteHTTPS(rules.Sites), rewrite.Step(next.screen.Routes)
	next.compression, next.hasCanned = compress.NewSettings(rules, next.screen.Routes), canned.Used(next.screen.Routes)
	if basicauth.Used(next.screen.Routes) {
		next.passwords = p.passwords()
	}
	next.screen.SetLists(rules.Allow, rules.Deny)
	p.current.Store(next)
	p.adviser.startOver(p.options.Edge.Now())
	return nil
}

// SetLists replaces the Allow and Deny of the policy in force, and nothing else.
func (p *Proxy) SetLists(allow, deny *netedge.AddrSet) { p.current.Load().screen.SetLists(allow, deny) }

// SetRules replaces the Rules of the policy in force with others that are valid, and nothing else. A rule that
// challenges needs a policy that does: see [policy.Policy.Challenges].
func (p *Proxy) SetRules(rules []policy.Rule) {
	p.current.Load().screen.SetRules(rules)
	p.adviser.startOver(p.options.Edge.Now())
}

func (s *snapshot) close() {
	if s != nil {
		s.screen.Close()
		stopChecks(s.upstreams)
	}
}
