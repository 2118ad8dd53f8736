package configs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"seawall/l7/policy"
	"seawall/netedge"
)

// Listener is one port.
type Listener struct {
	Addr string
	// Rules lack their Protocol.
	Rules netedge.Rules
	// Relay is nil for a listener that serves HTTP.
	Relay *Relay
	// Upstream is the name that the relay's upstream has in the policy.
	Upstream string
	// Answers are what a listener that serves HTTP says by itself.
	Answers policy.Listener
	// SiteTLS makes it speak TLS with the sites' certificates, before those in Rules.
	SiteTLS bool
}

func (l Listener) isSecure() bool { return l.SiteTLS || len(l.Rules.Certificates) > 0 }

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

// listenerSpec is a port, and the top level's values with its own laid over them.
type listenerSpec struct {
	values
	addr, upstreamName string
	// where is its place in the file, if it has one.
	where       string
	pairs       optional[[]keyPair]
	redirects   bool
	hasSettings bool
	acmeWebroot string
}

const leastConnsPerIP, leastStreamsPerIP = 256, 1024

var banModes = map[string]netedge.BanMode{"accept": netedge.BansAtAccept, "request": netedge.BansByRequest, "off": netedge.BansOff}

func (b *builder) plainListener(addr string) listenerSpec {
	return listenerSpec{values: b.values, addr: addr, upstreamName: defaultUpstream}
}

func (b *builder) addListeners() error {
	if _, isAsked := b.texts["listen"]; isAsked || b.listeners == nil {
		b.warnOfReplacedListeners()
		b.listeners = nil
		if !isAsked && b.hasSecureSite() {
			b.listen = []string{":443", ":80"}
		}
		for _, addr := range b.listen {
			b.listeners = append(b.listeners, b.plainListener(addr))
		}
	}
	if len(b.listeners) == 0 {
		return fmt.Errorf("%s: want at least one address, such as :8080", b.file.root.follow([]string{"listen"}).where())
	}
	for _, spec := range b.listeners {
		if err := b.checkListener(&spec); err != nil {
			return err
		}
		if err := b.addListener(&spec); err != nil {
			return err
		}
	}
	_, hasDefault := b.policy.Upstreams[defaultUpstream]
	b.policy.RoutesOnly = !hasDefault
	return b.finishOwnAnswers()
}

// warnOfReplacedListeners points out those of the file that say more than an address.
func (b *builder) warnOfReplacedListeners() {
	for _, spec := range b.listeners {
		switch {
		case spec.mode == "tcp" && b.mode != "tcp":
			b.warn("%s: %s replaces this listener, so nothing is relayed from %s to the upstream %s", spec.where, b.whereSet("listen"), spec.addr, spec.upstreamName)
		case spec.hasSettings:
			b.warn("%s: %s replaces this listener, and its settings are not used", spec.where, b.whereSet("listen"))
		}
	}
}

func (b *builder) checkListener(spec *listenerSpec) error {
	wrong := func(setting, format string, args ...any) error {
		return fmt.Errorf("%s: %s", cmp.Or(spec.where, b.whereSet(setting)), fmt.Sprintf(format, args...))
	}
	const trustSome = "needs --trusted-proxy, as in --trusted-proxy 10.0.0.0/8"
	_, port, _ := splitEndpoint(spec.addr)
	upstream, found := b.policy.Upstreams[spec.upstreamName]
	switch {
	case !found && (spec.mode == "tcp" || len(b.policy.Sites) == 0 && !slices.ContainsFunc(b.policy.Routes, needsNoDefault)):
		return errNoUpstream
	case spec.rules.ProxyProtocol && len(spec.trustedProxy) == 0:
		return wrong("proxy-protocol", "the PROXY protocol lets a peer claim any address, so it %s", trustSome)
	case spec.rules.TrustedOnly && len(spec.trustedProxy) == 0:
		return wrong("trusted-only", "admitting only trusted peers would refuse everyone; it %s", trustSome)
	case spec.mode == "tcp" && spec.rules.Bans == netedge.BansByRequest:
		return wrong("mode", "a relay has no requests; want bans: accept or off")
	case spec.mode == "tcp" && upstream.HTTP2:
		return wrong("mode", "a relay passes bytes on as they are; want its upstream without h2c:// or protocol: h2")
	case port != 0 && slices.ContainsFunc(b.result.Listeners, func(l Listener) bool { return l.Addr == spec.addr }):
		return wrong("listen", "%s is given twice", spec.addr)
	}
	servers := slices.Clone(upstream.Servers)
	for _, other := range b.policy.Upstreams {
		if len(b.policy.Sites) > 0 && spec.mode != "tcp" {
			servers = append(servers, other.Servers...)
		}
	}
	for _, server := range servers {
		if reaches(server, spec.addr) {
			return wrong("listen", "the upstream %s is Seawall's own address %s; listen on another port", server, spec.addr)
		}
	}
	return nil
}

func hasOwnUpstream(route policy.Route) bool { return route.Upstream != defaultUpstream }

// needsNoDefault finds a route that serves something although no upstream is named default.
func needsNoDefault(route policy.Route) bool {
	return hasOwnUpstream(route) || route.Redirect != nil || route.Reply != nil
}

func (b *builder) addListener(spec *listenerSpec) (err error) {
	const usualMinRate = 256
	listener := Listener{Addr: spec.addr, Rules: spec.rules}
	rules, p := &listener.Rules, &b.policy
	if rules.Trusted, err = b.addressSet(spec.trustedProxy); err != nil {
		return err
	}
	if rules.Certificates, err = b.certificates(spec); err != nil {
		return err
	}
	listener.SiteTLS = b.result.Certificates.any() && !b.staysPlain(spec)
	rules.Allow, rules.Deny, rules.IPv6Prefix = p.Allow, p.Deny, p.IPv6Prefix
	rules.DryRun, rules.BanTime, rules.BanPrivate = p.DryRun, p.BanTime, p.BanPrivate
	rules.ConnsPerIP, rules.StreamsPerIP = spec.connsPerIP.or(b.perAddress(leastConnsPerIP)), spec.streamsPerIP.or(b.perAddress(leastStreamsPerIP))
	rules.MinRate = spec.minRate.or(usualMinRate)
	if spec.mode == "tcp" {
		// Nothing tells a quiet session from a slow attack, so there is no floor unless one is asked for.
		rules.MinRate, listener.Upstream = spec.minRate.value, spec.upstreamName
		listener.Relay = &Relay{p.Upstreams[spec.upstreamName], b.route.UpstreamTimeout, spec.firstByteTimeout}
	}
	b.result.Listeners = append(b.result.Listeners, listener)
	return nil
}
