package netedge

import (
	"net/netip"

	"seawall/counters"
)

// admit names the connection's client, and applies the lists, bans and limits by address, cheapest first.
func (c *Conn) admit(peer netip.AddrPort) bool {
	who, addr, rules := &c.account.Client, peer.Addr(), c.listener.rules.Load()
	who.Peer, who.Key = peer, counters.AddrKey(addr, rules.IPv6Prefix)
	who.Trusted, who.Allowed = rules.Trusted.Contains(addr), rules.Allow.Contains(addr)
	switch {
	case who.Exempt():
		return true
	case rules.TrustedOnly && c.state != awaitingProxyHeader:
		c.refuse(causeUntrusted)
	case rules.Deny.Contains(addr):
		c.refuse(causeDenied)
	case rules.Bans == BansAtAccept && rules.Banned.Contains(addr):
		c.refuse(causeBannedByHand)
	default:
		return c.takeSlots(rules)
	}
	return false
}

func (c *Conn) takeSlots(rules *activeRules) (admitted bool) {
	who, now := &c.account.Client, c.Now()
	if rules.Bans == BansAtAccept {
		if _, banned := rules.score.Banned(who.Key, now); banned {
			return c.overLimit(causeBanned)
		}
	}
	decision := rules.connRate.Take(who.Key, now)
	if !decision.Admitted() {
		if decision.Flood {
			c.Blame(counters.Flood)
		}
		return c.overLimit(causeConnRate)
	}
	key := who.Key
	if rules.Scope != "" {
		key = key.Join(rules.scope)
	}
	who.AddressSlot, admitted = c.loop.edge.table.AcquireSlot(key, rules.ConnsPerIP, now)
	if !admitted {
		return c.overLimit(causeConnsPerIP)
	}
	if rules.clusterConns == nil {
		return true
	}
	who.ClusterSlot, decision = rules.clusterConns.AcquireUnsynced(who.Key, now)
	return decision.Admitted() || c.overLimit(causeClusterConns)
}
