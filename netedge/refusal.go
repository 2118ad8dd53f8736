package netedge

import (
	"context"
	"hash/maphash"
	"log/slog"
	"net/netip"
	"time"

	"seawall/counters"
)

// Refusal describes a request or connection that was turned away.
type Refusal struct {
	Client netip.Addr
	// Reason comes from a fixed set of words, as it labels a count.
	Reason string
	// Setting names the flag or key that governs the refusal.
	Setting string
	// Limit and Route are names from the policy, where they apply.
	Limit, Route string
	// Cause says more than the reason, such as what an upstream did.
	Cause  string
	DryRun bool
	// Rule names the rule that refused, if one did.
	Rule string
}

// cause is a refusal of this package's own.
type cause struct{ reason, setting string }

var (
	causeDenied       = cause{"denied", "--deny"}
	causeBanned       = cause{"banned", "--ban-time"}
	causeBannedByHand = cause{"banned", "seawall unban"}
	causeClusterConns = cause{"cluster_conns_per_ip", "--cluster-conns-per-ip"}
	causeStreams      = cause{"streams_per_ip", "--streams-per-ip"}
	causeResets       = cause{"stream_resets", "--reset-rate"}
	causeHandshake    = cause{"tls_handshake", "--tls-cert"}
	causeUntrusted    = cause{"untrusted", "--trusted-only"}
	causeConnRate     = cause{"conn_rate", "--conn-rate"}
	causeConnsPerIP   = cause{"conns_per_ip", "--conns-per-ip"}
	causeFull         = cause{"max_conns", "--max-conns"}
	causeEvicted      = cause{"evicted", "--max-conns"}
	causeSpoolFull    = cause{"evicted", "--spool-size"}
	causeProxyHeader  = cause{"proxy_protocol", "--proxy-protocol"}
	causeSlowHead     = cause{"slow_header", "--header-timeout"}
	causeSlowSender   = cause{"slow_body", "--min-rate"}
	causeSlowReader   = cause{"slow_read", "--min-rate"}
	causeSilent       = cause{"first_byte", "--first-byte-timeout"}
)

type refusalCount struct{ refused, dryRun uint64 }

func (c *Conn) refuse(why cause) {
	c.Report(&Refusal{Client: c.Peer(), Reason: why.reason, Setting: why.setting})
}

// overLimit is refuse for a limit that a dry run only reports.
func (c *Conn) overLimit(why cause) (admitted bool) {
	dryRun := c.Rules().DryRun
	c.Report(&Refusal{Client: c.Peer(), Reason: why.reason, Setting: why.setting, DryRun: dryRun})
	return dryRun
}

// Report counts a refusal, and logs it if it is the first of a run.
func (c *Conn) Report(r *Refusal) {
	l := c.loop
	count := l.refusals[r.Reason]
	if count == nil {
		count = &refusalCount{}
		l.refusals[r.Reason] = count
	}
	message := "refused"
	if r.DryRun {
		message = "would refuse"
		count.dryRun++
	} else {
		count.refused++
	}
	log := l.edge.log
	if !l.startsRun(r) || !log.Enabled(context.Background(), slog.LevelInfo) {
		return
	}
	details := []any{"client", r.Client.String(), "reason", r.Reason}
	for _, detail := range [][2]string{{"rule", r.Rule}, {"limit", r.Limit}, {"route", r.Route}, {"cause", r.Cause}, {"setting", r.Setting}} {
		if detail[1] != "" {
			details = append(details, detail[0], detail[1])
		}
	}
	log.Info(message, details...)
}

var refusalSeed = maphash.MakeSeed()

// startsRun lets a run of like refusals log one line. A pause of a minute ends the run.
func (l *loop) startsRun(r *Refusal) bool {
	hash := counters.AddrKey(r.Client, 128).Hash() ^ maphash.String(refusalSeed, r.Reason) + maphash.String(refusalSeed, r.Limit)
	if r.Cause != "" {
		hash ^= maphash.String(refusalSeed, r.Cause)
	}
	continues := l.edge.refused.Has(hash, time.Minute, l.now)
	l.edge.refused.Add(hash, l.now)
	return !continues
}
