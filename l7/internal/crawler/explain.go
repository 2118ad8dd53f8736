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
	agent = lower(new([longestAgent]byte), agent)
	why = "its agent names no known crawler"
	for _, e := range newRoster(crawlers).entries {
		if !e.agents.Match(agent) {
			continue
		}
		switch found, reason := e.explain(addr.Unmap().WithZone("")); {
		case found == Verified:
			return e.name, found, reason
		case found == Pending, verdict == NoClaim:
			name, verdict, why = e.name, found, reason
		}
	}
	return name, verdict, why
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
