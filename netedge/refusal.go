package netedge

import (
	"context"
	"hash/maphash"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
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
	DryRun       bool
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

// Report counts a refusal, and logs it if it is the first of a run.
func (c *Conn) Report(r *Refusal) { c.loop.report(r) }

func (l *loop) refuse(client netip.Addr, why cause) {
	l.report(&Refusal{Client: client, Reason: why.reason, Setting: why.setting})
}

func (l *loop) report(r *Refusal) {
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
	if !l.edge.reported.startsRun(r, l.now) || !log.Enabled(context.Background(), slog.LevelInfo) {
		return
	}
	details := []any{"client", r.Client.String(), "reason", r.Reason}
	for _, detail := range [][2]string{{"limit", r.Limit}, {"route", r.Route}, {"setting", r.Setting}} {
		if detail[1] != "" {
			details = append(details, detail[0], detail[1])
		}
	}
	log.Info(message, details...)
}

// recentRefusals remembers who was refused for what, so that a run of refusals logs one line.
// Its size is fixed: a collision forgets a run, which costs one more line.
type recentRefusals struct {
	seedOnce sync.Once
	seed     maphash.Seed
	// Each entry is a fingerprint above the second of the latest refusal.
	entries [1 << 14]atomic.Uint64
}

// runGap is the pause that ends a run of refusals.
const runGap = time.Minute

func (rr *recentRefusals) startsRun(r *Refusal, now counters.Instant) bool {
	rr.seedOnce.Do(func() { rr.seed = maphash.MakeSeed() })
	hash := counters.AddrKey(r.Client, 128).Hash() ^ maphash.String(rr.seed, r.Reason)
	if r.Limit != "" {
		hash += maphash.String(rr.seed, r.Limit)
	}
	entry := &rr.entries[hash%uint64(len(rr.entries))]
	second := uint32(time.Duration(now) / time.Second)
	old, fresh := entry.Load(), hash>>32<<32|uint64(second)
	if old != fresh {
		entry.Store(fresh)
	}
	return old>>32 != hash>>32 || int32(second-uint32(old)) > int32(runGap/time.Second)
}
