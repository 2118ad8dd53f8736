package netedge

import (
	"net/netip"

	"seawall/counters"
)

// admit applies the lists, bans and limits by address, cheapest first.
func (l *loop) admit(peer netip.AddrPort, rules *activeRules) (client, bool) {
	addr := peer.Addr()
	who := client{
		peer: peer, key: counters.AddrKey(addr, rules.IPv6Prefix),
		trusted: rules.Trusted.Contains(addr), allowed: rules.Allow.Contains(addr),
	}
	switch {
	case who.allowed || who.trusted:
		// A trusted proxy is not the client: what it carries is judged by request.
		return who, true
	case rules.Deny.Contains(addr):
		l.refuse(addr, causeDenied)
		return who, false
	case rules.Bans == BansAtAccept && rules.Banned.Contains(addr):
		l.refuse(addr, causeBannedByHand)
		return who, false
	}
	why, over := l.takeSlots(&who, rules)
	if !over {
		return who, true
	}
	l.report(&Refusal{Client: addr, Reason: why.reason, Setting: why.setting, DryRun: rules.DryRun})
	if !rules.DryRun {
		who.releaseSlots()
		who.slot = counters.Slot{}
	}
	return who, rules.DryRun
}

func (l *loop) takeSlots(who *client, rules *activeRules) (why cause, over bool) {
	if rules.isBanned(who, l.now) {
		return causeBanned, true
	}
	if decision := rules.connRate.Take(who.key, l.now); !decision.Admitted() {
		if decision.Flood {
			l.blame(who, rules, counters.Flood)
		}
		return causeConnRate, true
	}
	key := who.key
	if rules.Scope != "" {
		key = key.Join(rules.scope)
	}
	var free bool
	if who.slot, free = l.edge.table.AcquireSlot(key, rules.ConnsPerIP, l.now); !free {
		return causeConnsPerIP, true
	}
	if rules.clusterConns != nil {
		var decision counters.Decision
		if who.clusterSlot, decision = rules.clusterConns.AcquireUnsynced(who.key, l.now); !decision.Admitted() {
			return causeClusterConns, true
		}
	}
	return cause{}, false
}
