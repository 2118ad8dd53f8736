package resolve

import (
	"net/netip"
	"sync/atomic"
	"time"

	"seawall/counters"
)

// rest is how long an address that has failed is passed over. Then one request tries it.
const rest = 10 * time.Second

// Result is what a name stands for, or why it has never stood for anything.
type Result struct {
	Addrs []netip.AddrPort
	Err   error

	turn atomic.Uint32
	// connected is the index of the address that took the last connection.
	connected atomic.Int32
	// restUntil goes by the indexes of Addrs, and is 0 for an address that has not failed.
	restUntil []atomic.Int64
}

// Choice is one of a result's addresses.
type Choice struct {
	*Result
	Index int
}

// Several reports whether there is more than one address. A nil result has none.
func (r *Result) Several() bool { return r != nil && len(r.Addrs) > 1 }

// Next takes the addresses in turn. It keeps to the family that works, since the other one leads to the
// same servers, and often nowhere.
func (r *Result) Next(now counters.Instant) Choice {
	if !r.Several() {
		return Choice{r, 0}
	}
	connected := int(r.connected.Load())
	for range r.Addrs {
		i := int(r.turn.Add(1) % uint32(len(r.Addrs)))
		if r.Addrs[i].Addr().Unmap().Is4() != r.Addrs[connected].Addr().Unmap().Is4() {
			continue
		}
		until := r.restUntil[i].Load()
		if until == 0 || int64(now) >= until && r.restUntil[i].CompareAndSwap(until, int64(now.Add(rest))) {
			return Choice{r, i}
		}
	}
	return Choice{r, connected}
}

// ThenOthers returns the addresses in the order in which to dial them: c, and those that have failed last.
func (c Choice) ThenOthers() []Choice {
	var sound, failed []Choice
	for step := range c.Addrs {
		other := Choice{c.Result, (c.Index + step) % len(c.Addrs)}
		if step > 0 && c.restUntil[other.Index].Load() != 0 {
			failed = append(failed, other)
		} else {
			sound = append(sound, other)
		}
	}
	return append(sound, failed...)
}

// Connected notes that the address has taken a connection.
func (c Choice) Connected() { c.connected.Store(int32(c.Index)) }

// Failed has the address passed over for a while.
func (c Choice) Failed(now counters.Instant) {
	if c.Several() {
		c.restUntil[c.Index].Store(int64(now.Add(rest)))
	}
}

// Answered gives the address its full share again.
func (c Choice) Answered() {
	if c.Several() && c.restUntil[c.Index].Load() != 0 {
		c.restUntil[c.Index].Store(0)
	}
}
