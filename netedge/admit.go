package netedge

import (
	"net/netip"
	"time"

	"seawall/counters"
)

// BanMode says where a listener turns banned clients away.
type BanMode uint8

const (
	// BansAtAccept resets a banned peer's connections.
	BansAtAccept BanMode = iota
	// BansByRequest leaves bans to the protocol, which may exempt some requests.
	BansByRequest
	// BansOff neither applies bans nor gathers evidence.
	BansOff
)

// sharedSpace (RFC 6598) is where cloud networks number their balancers and pods.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// IsPrivate finds the addresses that are likely to be the operator's own, or a proxy that nobody declared
// and that hides every visitor. Only BanPrivate lets them be banned.
func IsPrivate(addr netip.Addr) bool {
	isLocalhost := addr == netip.IPv6Loopback() || addr == netip.AddrFrom4([4]byte{127, 0, 0, 1})
	return isLocalhost || addr.IsPrivate() || addr.IsLinkLocalUnicast() || sharedSpace.Contains(addr)
}

// Blame adds evidence of abuse to the peer's score.
func (c *Conn) Blame(evidence counters.Evidence) {
	rules, addr := c.listener.rules.Load(), c.Peer()
	if c.account.Exempt() || rules.Bans == BansOff {
		return
	}
	verdict := rules.score.Record(c.account.Key, evidence, rules.BanPrivate || !IsPrivate(addr), c.Now())
	if !verdict.Changed {
		return
	}
	details := []any{"client", addr.String(), "evidence", evidence.String()}
	if verdict.BanTime > 0 {
		details = append(details, "for", verdict.BanTime.Round(time.Second), "setting", causeBanned.setting)
	}
	if rules.DryRun {
		details = append(details, "dry_run", true)
	}
	c.loop.edge.log.Info("client is "+verdict.State.String(), details...)
}

// refuseSlow counts against a client that began a request and did not finish it in time.
func (c *Conn) refuseSlow(why cause) {
	c.refuse(why)
	c.Blame(counters.Unfinished)
}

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
