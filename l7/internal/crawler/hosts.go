package crawler

import (
	"net/netip"

	"seawall/counters"
)

// maxVerified is several times what the large engines use. Only a verified address can take another's place.
const maxVerified = 1 << 15

// host is the name that DNS gave an address in both directions.
type host struct {
	name      string
	confirmed counters.Instant
}

type verifiedHosts struct {
	hosts map[netip.Addr]host
	// networks counts the hosts in each /24 or /48.
	networks map[counters.Key]int
}

func (h *verifiedHosts) hasNeighbour(addr netip.Addr) bool {
	return h.networks[counters.SubnetKey(addr)] > 0
}

func (h *verifiedHosts) add(addr netip.Addr, found host) {
	h.remove(addr)
	if len(h.hosts) >= maxVerified {
		h.remove(h.stale())
	}
	h.hosts[addr] = found
	h.networks[counters.SubnetKey(addr)]++
}

// stale returns the longest unconfirmed of a few hosts.
func (h *verifiedHosts) stale() (oldest netip.Addr) {
	left := 8
	for addr, candidate := range h.hosts {
		if !oldest.IsValid() || candidate.confirmed < h.hosts[oldest].confirmed {
			oldest = addr
		}
		left--
		if left == 0 {
			break
		}
	}
	return oldest
}

func (h *verifiedHosts) remove(addr netip.Addr) {
	if _, found := h.hosts[addr]; !found {
		return
	}
	delete(h.hosts, addr)
	network := counters.SubnetKey(addr)
	h.networks[network]--
	if h.networks[network] == 0 {
		delete(h.networks, network)
	}
}
