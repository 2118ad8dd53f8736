package configs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"seawall/l7/policy"
	"seawall/netedge"
)

// upstreamSpec is an upstream as the file and the flags give it.
type upstreamSpec struct {
	netedge.UpstreamOptions
	seats, streams optional[int]
	health         string
	// protocol is "h2", "http1" or empty.
	protocol string
	// where is its place in the file, if it has one.
	where string
}

func (b *builder) upstreamKeys(u *upstreamSpec) decoder {
	return func(e entry) error {
		u.where = e.where()
		readServers := several(servers(&u.Servers))
		decode := readServers
		if e.kind == mapping {
			decode = fields{
				"servers":             readServers,
				"send_proxy_protocol": scalar(&u.SendProxyProtocol, orOff(choice(map[string]int{"v1": 1, "v2": 2}))),
				"protocol":            scalar(&u.protocol, oneOf("http1", "h2")),
				"concurrency":         single(maybe(&u.seats, orOff(parseSeats))),
				"streams":             single(maybe(&u.streams, orOff(parseInt))),
				"health":              scalar(&u.health, orOff(parseTarget)),
				"ca_file":             single(b.authorities(&u.RootCAs)),
				"server_name":         scalar(&u.ServerName, parseHostName),
			}.decode
		}
		err := decode(e)
		if err == nil && len(u.Servers) == 0 {
			return e.errorf(`want servers, as in {servers: ["127.0.0.1:3000"]}`)
		}
		return err
	}
}

// addUpstreams reads the file's, and lays the flags over the one named default.
func (b *builder) addUpstreams() error {
	b.upstreams = map[string]upstreamSpec{}
	if e, found := b.file.sections["upstreams"]; found {
		if _, inFile := b.file.settings["upstream"]; inFile && e.has(defaultUpstream) {
			return e.follow([]string{defaultUpstream}).errorf("the key upstream also sets it; keep one of the two")
		}
		if err := byName(&b.upstreams, b.upstreamKeys)(e); err != nil {
			return err
		}
	}
	if u, found := b.upstreams[defaultUpstream]; found || len(b.upstream) > 0 {
		if err := b.applyUpstreamFlags(&u); err != nil {
			return err
		}
		b.upstreams[defaultUpstream] = u
	}
	b.policy.Upstreams, b.policy.Pools = map[string]netedge.UpstreamOptions{}, map[string]policy.Pool{}
	for name, u := range b.upstreams {
		if err := b.addUpstream(name, u); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) addUpstream(name string, u upstreamSpec) error {
	where := cmp.Or(u.where, b.whereSet("upstream"))
	if err := u.settleProtocol(); err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	isSecure := slices.ContainsFunc(u.Servers, func(server string) bool { return strings.HasPrefix(server, securePrefix) })
	if !isSecure && (len(u.RootCAs) > 0 || u.ServerName != "") {
		b.warn("%s: a CA file or server name is set, but no server is https://, so nothing is encrypted", where)
	}
	streams := u.streams.or(b.upstreamStreams.or((b.result.MaxConns + 1) / 2))
	b.policy.Upstreams[name] = u.UpstreamOptions
	b.policy.Pools[name] = policy.Pool{Seats: u.seats.or(b.upstreamConcurrency), Streams: cmp.Or(streams, math.MaxInt32), Health: u.health}
	return nil
}

// upstreamOf reads the name of an upstream, or addresses. Those become an upstream that is named after them, so
// that all who name one server share its seats.
func (b *builder) upstreamOf(name *string) decoder {
	return func(e entry) error {
		if e.kind == mapping {
			return e.errorf("want an address or a name; an upstream with keys of its own goes under upstreams")
		}
		if _, isName := b.upstreams[strings.TrimSpace(e.scalar)]; e.kind != sequence && (isName || !strings.Contains(e.scalar, ":")) {
			return scalar(name, parseText)(e)
		}
		var u upstreamSpec
		if err := b.upstreamKeys(&u)(e); err != nil {
			return err
		}
		*name = strings.Join(u.Servers, ",")
		if _, exists := b.upstreams[*name]; exists {
			return nil
		}
		b.upstreams[*name] = u
		return b.addUpstream(*name, u)
	}
}

// settleProtocol turns h2c:// into the option that it stands for.
func (u *upstreamSpec) settleProtocol() error {
	u.Servers = slices.Clone(u.Servers)
	marked := 0
	for i, server := range u.Servers {
		if address, isH2C := strings.CutPrefix(server, h2cPrefix); isH2C {
			u.Servers[i] = address
			marked++
		}
	}
	u.HTTP2 = marked > 0 || u.protocol == "h2"
	switch {
	case marked > 0 && u.protocol == "http1":
		return errors.New("h2c:// means HTTP/2, but protocol is http1; keep one of the two")
	case marked > 0 && marked < len(u.Servers) && u.protocol == "":
		return errors.New("the servers of an upstream speak one protocol; want h2c:// before all or none, or protocol: h2")
	case u.HTTP2 && u.SendProxyProtocol != 0:
		return errors.New("a PROXY header names one client, but an HTTP/2 connection carries many; want send_proxy_protocol: off")
	}
	return nil
}

func (b *builder) applyUpstreamFlags(u *upstreamSpec) error {
	if len(b.upstream) > 0 {
		u.Servers = b.upstream
	}
	u.health, u.ServerName = b.upstreamHealth.or(u.health), cmp.Or(b.upstreamServerName, u.ServerName)
	if b.upstreamCAFile.value == "" {
		return nil
	}
	return b.authorities(&u.RootCAs)([]text{b.upstreamCAFile})
}

// authorities reads certificates in PEM.
func (b *builder) authorities(field *[]byte) store {
	return b.content(field, "authorities", parseAuthorities)
}

func parseSeats(s string) (int, error) {
	if strings.EqualFold(s, "auto") {
		return policy.AutoSeats, nil
	}
	return wholeNumber[int](1, math.MaxInt32, "want a whole number above zero such as 64, or auto")(s)
}

func formatSeats(seats int, hasShield bool) string {
	switch {
	case seats == policy.AutoSeats, seats == 0 && hasShield:
		return "auto"
	case seats == 0:
		return "off"
	}
	return fmt.Sprint(seats)
}

func parseHostName(s string) (string, error) {
	if _, err := netip.ParseAddr(s); err != nil && !hostName.MatchString(s) {
		return "", errors.New("want a host name without a port, such as app.internal")
	}
	return strings.TrimSuffix(s, "."), nil
}
