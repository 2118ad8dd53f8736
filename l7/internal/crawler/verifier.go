// Package crawler tells search engines from the clients that borrow their names.
//
// Check never waits: DNS and downloads run on goroutines of their own, which claims set off and budgets bound.
package crawler

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/counters"
	"seawall/l7/policy"
)

// Verdict is what became of a claim to be a crawler.
type Verdict uint8

const (
	// NoClaim is for an agent that names no known crawler.
	NoClaim Verdict = iota
	// Pending means that an answer is on its way: ask again. It lasts at most MaxPending.
	Pending
	// Verified means that the address is the crawler's.
	Verified
	// Unverified is a false claim, or one that could not be checked for now.
	Unverified
)

// MaxPending is how long after the start of a look-up or a download its answer is worth waiting for.
const MaxPending = 2 * time.Second

// Resolver is the part of [net.Resolver] that a Verifier uses.
type Resolver interface {
	LookupAddr(ctx context.Context, addr string) ([]string, error)
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Verifier remembers what it has learned across policies. Any goroutine may use it.
type Verifier struct {
	log       *slog.Logger
	resolver  Resolver
	transport http.RoundTripper
	roster    atomic.Pointer[roster]

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// mutex guards the rest. Only claims take it, and it is never held across I/O.
	mutex     sync.Mutex
	published map[listID]*publishedList
	verified  verifiedHosts
	// refused holds when an address may be looked up again, and lookups when those under way began.
	refused, lookups map[netip.Addr]counters.Instant
	visits           visitCounts
	budget           budget
	dnsWarned        counters.Instant
}

// New returns a Verifier of the built-in crawlers, which uses the system's resolver and authorities.
func New(log *slog.Logger) *Verifier { return NewOn(log, net.DefaultResolver, http.DefaultTransport) }

// NewOn is New with another way to the network.
func NewOn(log *slog.Logger, resolver Resolver, transport http.RoundTripper) *Verifier {
	v := &Verifier{
		log: log, resolver: resolver, transport: transport,
		verified: verifiedHosts{hosts: map[netip.Addr]host{}, networks: map[counters.Key]int{}},
		refused:  map[netip.Addr]counters.Instant{}, lookups: map[netip.Addr]counters.Instant{},
	}
	v.ctx, v.cancel = context.WithCancel(context.Background())
	v.Configure(nil)
	return v
}

// Configure puts the crawlers in force beside the built-in ones, and begins to fetch their ranges.
// One without an agent only removes the built-in one of its name.
func (v *Verifier) Configure(crawlers map[string]policy.Crawler) {
	next := newRoster(crawlers)
	v.mutex.Lock()
	defer v.mutex.Unlock()
	lists := map[listID]*publishedList{}
	for i := range next.entries {
		e := &next.entries[i]
		if e.AddressesURL == "" {
			continue
		}
		e.list = cmp.Or(v.published[e.listID], lists[e.listID], new(publishedList))
		lists[e.listID] = e.list
		if !e.builtIn {
			v.refresh(e, counters.Instant(time.Now().UnixNano()))
		}
	}
	v.published = lists
	if old := v.roster.Swap(next); old != nil && !slices.Equal(old.domains, next.domains) {
		clear(v.refused)
	}
}

// Close ends the work under way and waits for it. Check still answers from what is known.
func (v *Verifier) Close() {
	v.mutex.Lock()
	v.cancel()
	v.mutex.Unlock()
	v.running.Wait()
}

// Check judges a request by its User-Agent and its client's address, and names the crawler that it claims to be.
func (v *Verifier) Check(agent []byte, addr netip.Addr, now counters.Instant) (name string, verdict Verdict) {
	e, verdict := v.roster.Load().match(agent, func(e *entry) Verdict { return v.judge(e, addr.Unmap().WithZone(""), now) })
	if verdict == NoClaim {
		return "", NoClaim
	}
	return e.name, verdict
}

func (v *Verifier) judge(e *entry, addr netip.Addr, now counters.Instant) Verdict {
	if e.Addresses.Contains(addr) {
		return Verified
	}
	if !e.mayLookUp(addr) {
		return Unverified
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if e.list != nil {
		v.refresh(e, now)
		if e.list.set.Contains(addr) {
			return Verified
		}
	}
	verdict := Unverified
	if len(e.Domains) > 0 {
		verdict = v.judgeByName(e, addr, now)
	}
	if verdict == Unverified && e.list != nil && e.list.isAwaited(now) {
		return Pending
	}
	return verdict
}
