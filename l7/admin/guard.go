package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"
)

func (s *Server) guard(r *fasthttp.Request, state *State, writes bool) error {
	host := string(r.Host())
	switch {
	case !s.isOwnHost(host, state.Hosts):
		return problemf(http.StatusForbidden, "the Host is not this port's; call it by its address, or list the name in --admin-host")
	case writes && isCrossSite(&r.Header, host):
		return problemf(http.StatusForbidden, "another site's page may not make changes")
	case !writes && s.onLoopback && !isForwarded(&r.Header):
		return nil
	}
	return checkToken(r, state)
}

func checkToken(r *fasthttp.Request, state *State) error {
	scheme, token, _ := strings.Cut(string(r.Header.Peek("Authorization")), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return problemf(http.StatusUnauthorized, "this call needs the admin token, as in Authorization: Bearer TOKEN")
	}
	// Digests have one length, so the time tells nothing of the token's.
	given, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256(state.Token)
	if subtle.ConstantTimeCompare(given[:], want[:]) != 1 || len(state.Token) == 0 {
		return problemf(http.StatusUnauthorized, "the admin token is wrong")
	}
	return nil
}

// isOwnHost stops DNS rebinding, by which a page on another site reads a port on loopback under that site's name.
// Any port number will do, since a tunnel changes it.
func (s *Server) isOwnHost(host string, names []string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.TrimSuffix(strings.Trim(host, "[]"), ".")
	isIt := func(name string) bool { return strings.EqualFold(name, host) }
	addr, err := netip.ParseAddr(host)
	return err == nil && (addr.IsLoopback() || !s.onLoopback) || isIt("localhost") || slices.ContainsFunc(names, isIt)
}

func isCrossSite(h *fasthttp.RequestHeader, host string) bool {
	if site := string(h.Peek("Sec-Fetch-Site")); site != "" && site != "same-origin" && site != "none" {
		return true
	}
	origin := string(h.Peek("Origin"))
	return origin != "" && !strings.EqualFold(origin, "http://"+host) && !strings.EqualFold(origin, "https://"+host)
}

// isForwarded spots a proxy on this host, Seawall itself included, that brings a caller from elsewhere.
func isForwarded(h *fasthttp.RequestHeader) bool {
	return slices.ContainsFunc([]string{"X-Forwarded-For", "Forwarded", "X-Real-IP"}, func(name string) bool { return len(h.Peek(name)) > 0 })
}
