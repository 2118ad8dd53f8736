package crawler

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"seawall/counters"
)

const (
	lookupTimeout = 5 * time.Second
	renewAfter    = 12 * time.Hour
	refuseFor     = 10 * time.Minute
	// retryAfter follows a look-up that got no answer.
	retryAfter = 30 * time.Second
	warnEvery  = time.Hour
	// maxNames bounds the forward look-ups for one address, whose owner chooses its names.
	maxNames = 3
	// maxRefused is more than the budget can refuse in refuseFor. At the cap any one is forgotten.
	maxRefused = 1 << 14
)

// judgeByName needs the mutex.
func (v *Verifier) judgeByName(e *entry, addr netip.Addr, now counters.Instant) Verdict {
	known, isKnown := v.verified.hosts[addr]
	if !isKnown || now.Sub(known.confirmed) >= renewAfter {
		v.startLookup(addr, now)
	}
	if isKnown && isUnder(known.name, e.Domains) {
		return Verified
	}
	if began, isUnderWay := v.lookups[addr]; isUnderWay && now.Sub(began) < MaxPending {
		return Pending
	}
	return Unverified
}

func (v *Verifier) startLookup(addr netip.Addr, now counters.Instant) {
	_, isUnderWay := v.lookups[addr]
	if isUnderWay || now < v.refused[addr] || v.ctx.Err() != nil {
		return
	}
	best := neighbour
	if !v.verified.hasNeighbour(addr) {
		best = v.visits.note(addr, now)
	}
	spent, ok := v.budget.take(best, now)
	if !ok {
		return
	}
	v.lookups[addr] = now
	domains := v.roster.Load().domains
	v.running.Go(func() {
		name, err := v.confirmedName(addr, domains)
		// A fleet's own name servers may well fail, so only those of verified addresses are worth a warning.
		if v.finishLookup(addr, spent, name, err, now) {
			v.log.Warn("cannot check a crawler's address in DNS again; it stays verified", "address", addr, "error", err)
		}
	})
}

func (v *Verifier) finishLookup(addr netip.Addr, spent lane, name string, err error, now counters.Instant) (warn bool) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.budget.release(spent)
	delete(v.lookups, addr)
	switch {
	case name != "":
		v.verified.add(addr, host{name, now})
	case err == nil:
		v.verified.remove(addr)
		v.refuse(addr, now.Add(refuseFor))
	default:
		v.refuse(addr, now.Add(retryAfter))
		_, wasVerified := v.verified.hosts[addr]
		warn = wasVerified && v.ctx.Err() == nil && now.Sub(v.dnsWarned) >= warnEvery
	}
	if warn {
		v.dnsWarned = now
	}
	return warn
}

func (v *Verifier) refuse(addr netip.Addr, until counters.Instant) {
	for other := range v.refused {
		if len(v.refused) < maxRefused {
			break
		}
		delete(v.refused, other)
	}
	v.refused[addr] = until
}

// confirmedName returns a name of the address that lies under the domains and leads back to it.
// With neither a name nor an error, DNS has said that there is none.
func (v *Verifier) confirmedName(addr netip.Addr, domains []string) (string, error) {
	ctx, cancel := context.WithTimeout(v.ctx, lookupTimeout)
	defer cancel()
	names, err := v.resolver.LookupAddr(ctx, addr.String())
	failure := unlessNotFound(err)
	network, asked := "ip6", 0
	if addr.Is4() {
		network = "ip4"
	}
	for _, name := range names {
		name = strings.TrimSuffix(name, ".")
		if !isUnder(name, domains) || asked == maxNames {
			continue
		}
		asked++
		found, err := v.resolver.LookupNetIP(ctx, network, name+".") // the dot rules out the search domains
		if slices.ContainsFunc(found, func(other netip.Addr) bool { return other.Unmap() == addr }) {
			return name, nil
		}
		failure = errors.Join(failure, unlessNotFound(err))
	}
	return "", failure
}

func unlessNotFound(err error) error {
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return nil
	}
	return err
}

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
