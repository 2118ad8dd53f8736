// Package resolve keeps the addresses of a host:port fresh without blocking a loop.
package resolve

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/counters"
	"seawall/netedge/offload"
)

const (
	// Every is how old addresses may get before a request has them looked up again.
	Every = 10 * time.Second
	// Timeout bounds a look-up that a Name makes.
	Timeout = 3 * time.Second
	// Addresses that have failed, or are older than doubtfulAfter, may be someone else's by now. A dial
	// waits for new ones, but only for patience, as the name server may be down.
	doubtfulAfter = 3 * Every
	patience      = 500 * time.Millisecond
)

// LookUp blocks, so it never runs on a loop.
func LookUp(ctx context.Context, address string) ([]netip.AddrPort, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip, uint16(port))
	}
	return addrs, err
}

// Name follows one host:port. The zero value has no result and is never looked up.
type Name struct {
	pool       *offload.Pool // nil if the address cannot change
	lookUp     func(context.Context) ([]netip.AddrPort, error)
	result     atomic.Pointer[Result]
	lookedUpAt atomic.Int64

	// mu guards the dials that wait for a look-up, and until when they do.
	mu        sync.Mutex
	waiting   []counters.Waker
	waitUntil counters.Instant
}

// Start blocks for the first look-up. Later ones run in the pool.
func (n *Name) Start(address string, lookUp func(context.Context, string) ([]netip.AddrPort, error), pool *offload.Pool, now counters.Instant) {
	n.lookUp = func(ctx context.Context) ([]netip.AddrPort, error) { return lookUp(ctx, address) }
	if _, err := netip.ParseAddrPort(address); err != nil {
		n.pool = pool
	}
	n.lookedUpAt.Store(int64(now))
	n.resolve()
}

// Result returns the same pointer until the addresses change.
func (n *Name) Result() *Result { return n.result.Load() }

// resolve keeps the known addresses if the look-up fails.
func (n *Name) resolve() {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	addrs, err := n.lookUp(ctx)
	if old := n.Result(); old == nil || len(old.Addrs) == 0 || err == nil && !sameAddrs(old.Addrs, addrs) {
		n.result.Store(&Result{Addrs: addrs, Err: err, restUntil: make([]atomic.Int64, len(addrs))})
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, dial := range n.waiting {
		dial.Wake()
	}
	n.waiting, n.waitUntil = nil, 0
}

// sameAddrs ignores the order, which name servers rotate.
func sameAddrs(a, b []netip.AddrPort) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(addr netip.AddrPort) bool { return !slices.Contains(b, addr) })
}

// Renew has old addresses looked up again, and failed ones sooner. If the pool is full it skips this turn.
func (n *Name) Renew(failed bool, now counters.Instant) {
	last := n.lookedUpAt.Load()
	age := now.Sub(counters.Instant(last))
	due := age > Every || failed && age > time.Second
	if n.pool == nil || !due || !n.lookedUpAt.CompareAndSwap(last, int64(now)) {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pool.Submit(n.resolve) && (failed || age > doubtfulAfter) {
		n.waitUntil = now.Add(patience)
	}
}

// WaitUntil returns how long a dial should wait for the look-up under way. Its end wakes the dial, unless that is nil.
func (n *Name) WaitUntil(dial counters.Waker, now counters.Instant) counters.Instant {
	n.mu.Lock()
	defer n.mu.Unlock()
	if dial != nil && now < n.waitUntil {
		n.waiting = append(n.waiting, dial)
	}
	return n.waitUntil
}
