// Package advice notices from the traffic that Seawall stands behind a proxy it has not been told about.
//
// It looks at the first requests of each round, so its cost does not grow with the traffic, and logs
// each warning once. A stranger can send forwarding fields too, so on a public address they count only
// when most requests have them.
package advice

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// Round is the time between two calls of Review.
const Round = 2 * time.Second

const (
	// A round is judged once it has minSamples, and takes no more than maxSamples.
	minSamples, maxSamples = 20, 256
	mostPercent            = 80
	// publicRounds keeps one browser's page load on a quiet site from looking like a proxy.
	publicRounds = 3
	// The warning about one peer ends after lapseRounds without a sign of it, as one client's burst looks the same.
	lapseRounds = 5
)

// Sample is what one request shows.
type Sample struct {
	Peer    netip.Addr
	Trusted bool
	// Field is a forwarding field that was sent and did not name the client; see ForwardingField.
	Field string
	// Unnamed is set if a trusted peer sent no forwarding field at all.
	Unnamed bool
	// Relay is the address that was taken for the client, if the field has another before it.
	Relay netip.Addr
	// Limited is set if a rate limit refused the request.
	Limited bool
}

// ForwardingField returns the name of a field in which the request names a client, or "".
func ForwardingField(fields *wire.Fields) (name string) {
	if fields.Has(wire.ForwardedFor) {
		return "X-Forwarded-For"
	}
	for i := range fields.Len() {
		switch {
		case fields.Kind(i)&wire.RealIP != 0:
			name = "X-Real-IP"
		case wire.EqualFold(fields.Name(i), "forwarded"):
			name = "Forwarded"
		case wire.EqualFold(fields.Name(i), "cf-connecting-ip"):
			name = "CF-Connecting-IP"
		}
	}
	return name
}

type topic uint8

const (
	onePeer topic = iota
	untrustedField
	wrongField
	noField
	untrustedRelay
	topics
)

// Watcher gathers samples. The zero value is ready.
type Watcher struct {
	full atomic.Bool

	mu       sync.Mutex
	samples  []Sample
	leader   netip.Addr
	ledFor   int
	warnings [topics]string
	// unconfirmed counts the rounds since the warning about one peer last held.
	unconfirmed int
}

// Wants reports whether a sample would be used.
func (w *Watcher) Wants() bool { return !w.full.Load() }

// Add never waits: it drops the sample if another thread is here.
func (w *Watcher) Add(s Sample) {
	if !w.mu.TryLock() {
		return
	}
	defer w.mu.Unlock()
	if w.samples == nil {
		w.samples = make([]Sample, 0, maxSamples)
	}
	if len(w.samples) < maxSamples {
		w.samples = append(w.samples, s)
	}
	w.full.Store(len(w.samples) == maxSamples)
}

// Warnings returns those given so far, unless they have lapsed.
func (w *Watcher) Warnings() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	warnings := w.warnings
	if w.unconfirmed > lapseRounds {
		warnings[onePeer] = ""
	}
	return slices.DeleteFunc(warnings[:], func(warning string) bool { return warning == "" })
}

// Review ends a round, and returns the warnings that are new.
func (w *Watcher) Review() (fresh []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var found [topics]string
	if s, ok := w.ignored(false); ok {
		found[untrustedField] = fmt.Sprintf("%s from %s is ignored, so its clients share one address's limits; "+
			"if that is your proxy, add --trusted-proxy %[2]s", s.Field, s.Peer)
	}
	if s, ok := w.ignored(true); ok {
		found[wrongField] = fmt.Sprintf("%s from the trusted proxy %s is ignored, so its clients share one address's limits; "+
			"set --client-ip-header %[1]s", s.Field, s.Peer)
	}
	if len(w.samples) >= minSamples {
		if w.oneLeads() && found[untrustedField] == "" && w.warnings[untrustedField] == "" {
			found[onePeer] = fmt.Sprintf("most requests come from %s and share one address's limits; if that is your proxy, "+
				"add --trusted-proxy %[1]s and have it send X-Forwarded-For, or use --proxy-protocol", w.leader)
		}
		if s, ok := w.most(func(s Sample) bool { return s.Relay.IsValid() }); ok {
			found[untrustedRelay] = fmt.Sprintf("%s is taken for a client, but most requests name another address before it; if it is your "+
				"balancer or CDN, its clients share one address's limits: add --trusted-proxy %[1]s, or the CDN's ranges", s.Relay)
		}
		// A balancer's own checks name no client either, but no limit refuses those.
		if s, ok := w.most(func(s Sample) bool { return s.Unnamed }); ok && slices.ContainsFunc(w.samples, func(s Sample) bool { return s.Unnamed && s.Limited }) {
			found[noField] = fmt.Sprintf("the trusted proxy %s names no client, so its clients share one address's limits; "+
				"have it send X-Forwarded-For, or use --proxy-protocol", s.Peer)
		}
		w.samples = w.samples[:0]
		w.full.Store(false)
	}
	w.unconfirmed++
	if found[onePeer] != "" {
		w.unconfirmed = 0
		if w.warnings[onePeer] != "" {
			w.warnings[onePeer] = found[onePeer]
		}
	}
	for t, warning := range found {
		if warning != "" && w.warnings[t] == "" {
			w.warnings[t], fresh = warning, append(fresh, warning)
		}
	}
	return fresh
}

func (w *Watcher) isMost(count int) bool {
	return len(w.samples) >= minSamples && count*100 >= len(w.samples)*mostPercent
}

// most reports whether most samples show something, and returns one that does.
func (w *Watcher) most(shows func(Sample) bool) (example Sample, ok bool) {
	count := 0
	for _, s := range w.samples {
		if shows(s) {
			example, count = s, count+1
		}
	}
	return example, w.isMost(count)
}

func isNear(peer netip.Addr) bool {
	return peer.IsLoopback() || netedge.IsPrivate(peer)
}

// ignored finds a peer, trusted or not, whose forwarding field went unread.
func (w *Watcher) ignored(trusted bool) (example Sample, ok bool) {
	count := 0
	for _, s := range w.samples {
		if s.Field == "" || s.Trusted != trusted {
			continue
		}
		example, count = s, count+1
		if trusted || isNear(s.Peer) {
			return s, true
		}
	}
	return example, w.isMost(count)
}

// oneLeads reports whether one untrusted peer has sent most requests for long enough. A benchmark on
// loopback does that too, so there it counts only once a limit has refused it.
func (w *Watcher) oneLeads() bool {
	counts := map[netip.Addr]int{}
	var leader netip.Addr
	for _, s := range w.samples {
		if s.Trusted {
			continue
		}
		counts[s.Peer]++
		if w.isMost(counts[s.Peer]) {
			leader = s.Peer
		}
	}
	if leader != w.leader {
		w.leader, w.ledFor = leader, 0
	}
	w.ledFor++
	if leader.IsLoopback() {
		return slices.ContainsFunc(w.samples, func(s Sample) bool { return s.Peer == leader && s.Limited })
	}
	return leader.IsValid() && (isNear(leader) || w.ledFor >= publicRounds)
}
