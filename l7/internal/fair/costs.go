package fair

import "time"

const (
	minCost      = 100 * time.Microsecond
	unknownCost  = 50 * time.Millisecond
	costKinds    = 1 << 12
	maxKindTrust = 16
	// erraticAbove is the cost from which a request is more likely waiting than being worked on.
	erraticAbove = time.Second
)

// KindOf groups requests by method, route, the first two segments of the path and whether there is a
// query. A segment with a digit is taken for an identifier.
func KindOf(route int, method, target []byte) uint64 {
	const prime, maxLength = 1099511628211, 128
	kind := mix(uint64(route), uint64(len(method))<<8|uint64(method[0]))
	segment, segments, isName := uint64(0), 0, true
	for _, c := range target[:min(len(target), maxLength)] {
		if c == '?' {
			kind++
			break
		}
		if c != '/' {
			segment, isName = (segment^uint64(c|0x20))*prime, isName && c-'0' > 9
			continue
		}
		if segments++; isName && segments <= 3 {
			kind = (kind ^ segment) * prime
		}
		segment, isName = 0, true
	}
	if isName && segments < 3 {
		kind ^= segment
	}
	return mix(kind, prime)
}

// costTable learns what each kind of request costs. Its size is fixed: a kind must outnumber the one
// in its cell to take that over, and until then costs the mean of such kinds.
type costTable struct {
	kinds [costKinds]kindCost
	other time.Duration
}

type kindCost struct {
	kind uint64
	// mean is the recent cost; floor follows the quickest answers of an upstream that is not congested.
	mean, floor time.Duration
	trust       int
	// padded is set while the kind has been seen only in congestion. Its floor would hide the upstream's queue.
	padded bool
}

func (c *costTable) find(kind uint64) *kindCost {
	if entry := &c.kinds[kind%costKinds]; entry.kind == kind && entry.trust > 0 {
		return entry
	}
	return nil
}

func (c *costTable) usual(kind uint64) time.Duration {
	if entry := c.find(kind); entry != nil {
		return entry.mean
	}
	return c.unknown()
}

func (c *costTable) unknown() time.Duration {
	if c.other == 0 {
		return unknownCost
	}
	return c.other
}

// fastest returns 0 for a kind that is not known, or whose times vary too much to say anything of the upstream.
func (c *costTable) fastest(kind uint64) time.Duration {
	if entry := c.find(kind); entry != nil && !entry.padded && entry.floor < erraticAbove && entry.mean < 2*entry.floor+2*tolerance {
		return entry.floor
	}
	return 0
}

// learn takes little from a congested upstream, whose times are mostly those of its own queue.
func (c *costTable) learn(kind uint64, cost time.Duration, congested bool) {
	entry := &c.kinds[kind%costKinds]
	if entry.kind != kind || entry.trust == 0 {
		c.other = c.unknown() + (cost-c.unknown())/8
		if congested && entry.trust > 0 && !entry.padded {
			return // or a long flood of new paths would push out every kind that shows the queue
		}
		if entry.trust--; entry.trust <= 0 {
			*entry = kindCost{kind: kind, mean: cost, floor: cost, trust: 1, padded: congested}
		}
		return
	}
	entry.trust = min(entry.trust+1, maxKindTrust)
	if !congested || cost < entry.mean {
		entry.mean += (cost - entry.mean) / 8
	}
	if entry.padded && !congested {
		entry.floor, entry.padded = min(entry.floor, cost), false
	} else if cost < entry.floor {
		entry.floor += (cost - entry.floor) / 2
	} else if !congested {
		entry.floor += (cost - entry.floor) / 256
	}
}
