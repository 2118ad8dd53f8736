package crawler

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"seawall/l7/policy"
)

// Explain is Check without a network or a memory, and says why in words. Its verdict is Pending if that
// depends on DNS or on a download.
func Explain(crawlers map[string]policy.Crawler, agent []byte, addr netip.Addr) (name string, verdict Verdict, why string) {
	addr = addr.Unmap().WithZone("")
	e, verdict := newRoster(crawlers).match(agent, func(e *entry) Verdict {
		found, _ := e.explain(addr)
		return found
	})
	if verdict == NoClaim {
		return "", NoClaim, "its agent names no known crawler"
	}
	_, why = e.explain(addr)
	return e.name, verdict, why
}

func (e *entry) explain(addr netip.Addr) (Verdict, string) {
	claim := "it claims to be " + e.name
	if e.Addresses.Contains(addr) {
		return Verified, fmt.Sprintf("%s, and %v is among that crawler's addresses", claim, addr)
	}
	if !e.mayLookUp(addr) {
		return Unverified, fmt.Sprintf("%s, but %v is not a public address", claim, addr)
	}
	var proofs []string
	if published, err := url.Parse(e.AddressesURL); err == nil && published.Host != "" {
		proofs = append(proofs, "is in the ranges at https://"+published.Host+published.EscapedPath()) // the rest may hold a secret
	}
	if len(e.Domains) > 0 {
		proofs = append(proofs, "has a name under "+strings.Join(e.Domains, " or ")+" that leads back to it")
	}
	if proofs == nil {
		return Unverified, fmt.Sprintf("%s, but %v is not among that crawler's addresses", claim, addr)
	}
	return Pending, fmt.Sprintf("%s, which a running Seawall believes if %v %s", claim, addr, strings.Join(proofs, ", or "))
}
