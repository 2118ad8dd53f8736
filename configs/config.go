package configs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"seawall/counters"
	"seawall/l7/policy"
	"seawall/netedge"
)

const defaultUpstream = "default"

// Config is everything that a running proxy needs to be told, with every default filled in.
type Config struct {
	Listeners []Listener
	Policy    *policy.Policy
	MaxConns  int
	// DrainTimeout is how long open requests get at shutdown. Zero cuts them at once.
	DrainTimeout time.Duration
	Table        Table
	Redis        Redis
	// Warnings are about settings that are valid but probably not meant.
	Warnings []string
}

// Listener is one port.
type Listener struct {
	Addr string
	// Rules lack their Protocol.
	Rules netedge.Rules
	// Relay is nil for a listener that serves HTTP.
	Relay *Relay
}

// Mode is http or tcp.
func (l Listener) Mode() string {
	if l.Relay != nil {
		return "tcp"
	}
	return "http"
}

// Relay is where a TCP listener's bytes go.
type Relay struct {
	Upstream                         netedge.UpstreamOptions
	ConnectTimeout, FirstByteTimeout time.Duration
}

// Table says where the counts are kept.
type Table struct {
	// Path is empty for private memory.
	Path string
	// IsDefault says that nobody asked for this path, so private memory may stand in for it.
	IsDefault bool
	MaxKeys   int
}

// Redis says how a node joins its cluster. Without a URL there is none.
type Redis struct {
	URL, Prefix  string
	SyncInterval time.Duration
}

// builder makes one Config.
type builder struct {
	values
	host  Host
	files watchlist
	// texts are the settings in force, defaults aside.
	texts  given
	result Config
}

func (b *builder) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(b.result.Warnings, warning) {
		b.result.Warnings = append(b.result.Warnings, warning)
	}
}

// parseSettings takes each setting from the last source that has it.
func (b *builder) parseSettings(sources ...given) error {
	b.texts = given{}
	for _, s := range b.table().all() {
		for _, source := range sources {
			if texts, found := source[s.name]; found {
				b.texts[s.name] = texts
			}
		}
		texts, found := b.texts[s.name]
		if !found && s.initial == "" {
			continue
		} else if !found {
			texts = []text{{value: s.initial, where: s.flag()}}
		}
		if err := s.store(texts); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) build() (*Config, error) {
	if len(b.upstream) == 0 {
		return nil, errors.New("no upstream: name the server to protect, as in --upstream 127.0.0.1:3000")
	}
	c := &b.result
	c.Policy = &policy.Policy{
		Upstreams:  map[string]netedge.UpstreamOptions{defaultUpstream: {Servers: b.upstream}},
		Default:    b.route(),
		IPv6Prefix: int(b.ipv6Prefix),
		MaxHeader:  b.maxHeader,
		SpoolSize:  b.spoolSize,
		SpoolDir:   cmp.Or(b.spoolDir, os.TempDir()),
		DryRun:     b.dryRun,
	}
	var err error
	if c.Policy.Allow, err = b.files.addressSet(b.allow); err != nil {
		return nil, err
	}
	if c.Policy.Deny, err = b.files.addressSet(b.deny); err != nil {
		return nil, err
	}
	for _, addr := range b.listen {
		if err := b.addListener(addr, &b.values, defaultUpstream); err != nil {
			return nil, err
		}
	}
	c.Policy.ClientIPHeader = b.clientIPHeader.or(b.usualClientIPHeader())
	c.MaxConns = b.connectionCap()
	c.DrainTimeout = b.drainTimeout
	c.Table = Table{Path: b.shm.or(b.usualTablePath()), IsDefault: !b.shm.isSet, MaxKeys: int(b.maxKeys)}
	c.Redis = Redis{URL: b.redis, Prefix: b.redisPrefix, SyncInterval: b.syncInterval}
	return c, nil
}

// route gives the terms that the values set, with what derives from them.
func (v *values) route() policy.Route {
	const riskPercentOfRate = 70
	return policy.Route{
		Upstream:        defaultUpstream,
		UpstreamTimeout: v.upstreamTimeout,
		MaxBody:         v.maxBody,
		StreamBody:      v.body == "stream",
		Rate:            v.rate,
		Burst:           burstFor(v.rate, v.burst),
		RiskSize:        v.riskSize.or((v.maxBody + 1) / 2),
		RiskRate:        v.riskRate.or(v.rate.Percent(riskPercentOfRate)),
	}
}

func burstFor(rate counters.Rate, given int64) int64 {
	switch {
	case rate.Off():
		return 0
	case given > 0:
		return given
	case rate.Per == time.Second:
		return 2 * rate.Count
	}
	return rate.Count
}

// addListener adds a port under the given values, which may differ from the top level's.
func (b *builder) addListener(addr string, v *values, upstreamName string) error {
	const usualMinRate = 256
	c := &b.result
	trusted, err := b.files.addressSet(v.trustedProxy)
	if err != nil {
		return err
	}
	switch {
	case len(v.trustedProxy) > 0:
	case v.proxyProtocol:
		return errors.New("--proxy-protocol lets a peer claim any address, so it needs --trusted-proxy, as in --trusted-proxy 10.0.0.0/8")
	case v.trustedOnly:
		return errors.New("--trusted-only would refuse everyone: add --trusted-proxy, as in --trusted-proxy 10.0.0.0/8")
	}
	_, port, _ := splitEndpoint(addr)
	if port != 0 && slices.ContainsFunc(c.Listeners, func(l Listener) bool { return l.Addr == addr }) {
		return fmt.Errorf("--listen: %s is given twice", addr)
	}
	upstream := c.Policy.Upstreams[upstreamName]
	for _, server := range upstream.Servers {
		if reaches(server, addr) {
			return fmt.Errorf("--upstream %s is Seawall's own address %s: give --listen another port", server, addr)
		}
	}
	listener := Listener{Addr: addr, Rules: netedge.Rules{
		ConnsPerIP: int(v.connsPerIP), ConnRate: v.connRate, IPv6Prefix: int(v.ipv6Prefix), DryRun: v.dryRun,
		Allow: c.Policy.Allow, Deny: c.Policy.Deny, Trusted: trusted, TrustedOnly: v.trustedOnly, ProxyProtocol: v.proxyProtocol,
		HeaderTimeout: v.headerTimeout, IdleTimeout: v.idleTimeout, StreamIdleTimeout: v.streamIdleTimeout,
		MinRate: v.minRate.or(usualMinRate), MinRateGrace: v.minRateGrace,
	}}
	if v.mode == "tcp" {
		// Nothing tells a quiet session from a slow attack, so there is no floor unless one is asked for.
		listener.Rules.MinRate = v.minRate.value
		listener.Relay = &Relay{Upstream: upstream, ConnectTimeout: v.upstreamTimeout, FirstByteTimeout: v.firstByteTimeout}
	}
	c.Listeners = append(c.Listeners, listener)
	return nil
}

func (b *builder) usualClientIPHeader() string {
	if slices.ContainsFunc(b.result.Listeners, func(l Listener) bool { return l.Relay == nil && !l.Rules.ProxyProtocol }) {
		return "X-Forwarded-For"
	}
	return ""
}

// connectionCap leaves each client a descriptor for its upstream, and a few for all else.
func (b *builder) connectionCap() int {
	const reserve = 64
	files := int64(min(b.host.OpenFiles, math.MaxInt32))
	fits := max(1, (files-min(reserve, files/2))/2)
	if b.maxConns.value > fits {
		b.warn("--max-conns %d may not fit: the open-file limit of %d holds %d clients with their upstream connections; raise it (ulimit -n, LimitNOFILE=)",
			b.maxConns.value, files, fits)
	}
	return int(b.maxConns.or(fits))
}

// usualTablePath is empty if the kernel picks the port, since a restart would not get it again.
func (b *builder) usualTablePath() string {
	if _, port, _ := splitEndpoint(b.result.Listeners[0].Addr); port != 0 {
		return fmt.Sprintf("/dev/shm/seawall-%d-%d", b.host.UserID, port)
	}
	return ""
}
