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

func (r *activeRules) isBanned(who *client, now counters.Instant) bool {
	if r.Bans != BansAtAccept {
		return false
	}
	_, banned := r.score.Banned(who.key, now)
	return banned
}

// blame adds to a client's score.
func (l *loop) blame(who *client, rules *activeRules, evidence counters.Evidence) {
	if who.trusted || who.allowed || rules.Bans == BansOff {
		return
	}
	addr := who.peer.Addr()
	verdict := rules.score.Record(who.key, evidence, rules.BanPrivate || !IsPrivate(addr), l.now)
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
	l.edge.log.Info("client is "+verdict.State.String(), details...)
}
