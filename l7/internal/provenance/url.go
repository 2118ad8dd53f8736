package provenance

import (
	"bytes"
	"net/netip"
	"strings"

	"golang.org/x/net/publicsuffix"

	"seawall/l7/internal/wire"
)

// SplitURL returns the host of a URL, without its port, and what follows. A relative URL has no host.
func SplitURL(url []byte) (host, target []byte) {
	scheme, rest, found := bytes.Cut(url, []byte("//"))
	if !found || bytes.ContainsAny(scheme, "/?#") {
		return nil, url
	}
	end := bytes.IndexAny(rest, "/?#")
	if end < 0 {
		end = len(rest)
	}
	return wire.WithoutPort(rest[:end]), rest[end:]
}

// IsAt reports whether a URL is at the host, on any port.
func IsAt(url, host []byte) bool {
	at, _ := SplitURL(url)
	return len(at) > 0 && bytes.EqualFold(at, host)
}

// Domain returns the widest domain for which the host may set a cookie, or nothing if it has none.
func Domain(host []byte) string {
	name := strings.ToLower(string(host))
	if _, err := netip.ParseAddr(name); err == nil || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-._") != "" {
		return ""
	}
	domain, err := publicsuffix.EffectiveTLDPlusOne(name)
	if err != nil {
		return ""
	}
	return domain
}
