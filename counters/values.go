package counters

import "time"

// ValuesSpec describes a key that nothing verifies, such as a session cookie.
type ValuesSpec struct {
	Name       string
	PerAddress int           // values from one address that get counts of their own; 0 = any number
	Period     time.Duration // the longest period of the limits that use the key; at least a minute is used
}

// Values stops a client from getting a fresh count for each value that it invents.
//
// An address's cell holds the second at which its period began (32 bits) | values seen since (23).
// Each value has a cell that holds the beginning of the period in which it was last given a place.
type Values struct {
	table             *Table
	addresses, values series
	most              uint64
	period            time.Duration
}

const (
	valueCountBits = 23
	maxValueCount  = 1<<valueCountBits - 1
)

// Values returns a handle. Its counts are this node's own.
func (t *Table) Values(spec ValuesSpec) *Values {
	period := max(spec.Period, time.Minute)
	return &Values{
		table:     t,
		addresses: series{tag: newTag(kindValues, spec.Name, int64(period), "addresses")},
		values:    series{tag: newTag(kindValues, spec.Name, int64(period), "values")},
		most:      uint64(min(max(spec.PerAddress, 0), maxValueCount)),
		period:    period,
	}
}

// Key returns what to count the request under: value, or addr once the address has shown too many values.
func (v *Values) Key(addr, value Key, now Instant) Key {
	if v.most == 0 {
		return value
	}
	address, ok := v.table.obtain(v.addresses, addr, 0, now)
	if !ok {
		return addr
	}
	var state uint64
	address.update(&address.state, func(old uint64) uint64 {
		state = old
		if old == 0 || now >= v.end(old) {
			state = (now.seconds() + 1) << valueCountBits & payloadMask
		}
		return state
	})
	period, end := state&^maxValueCount, v.end(state)
	pair := Key{value.hi ^ addr.hi, value.lo ^ addr.lo} // a digest cannot be steered to cancel the address
	if known, ok := v.table.lookup(v.values, pair, now); ok && known.state.Load() == known.stamp|period {
		return value
	}
	if state&maxValueCount >= v.most {
		address.keep(spent, heatOf(int64(v.most)), end, now)
		return addr
	}
	address.keep(ordinary, heatOf(int64(state&maxValueCount)+1), end, now)
	if !v.place(address, pair, period, now) {
		return addr
	}
	return value
}

func (v *Values) end(state uint64) Instant {
	return (Instant(state>>valueCountBits-1) * Instant(time.Second)).Add(v.period)
}

// place marks the value first and counts it second, so that parallel requests with one new value take one place.
func (v *Values) place(address ref, pair Key, period uint64, now Instant) (placed bool) {
	r, ok := v.table.obtain(v.values, pair, 0, now)
	if !ok {
		return false
	}
	r.keep(ordinary, 2, v.end(period), now)
	old, ok := r.load(&r.state)
	if !ok || old == period || !r.swap(&r.state, old, period) {
		return ok
	}
	address.update(&address.state, func(state uint64) uint64 {
		placed = state&maxValueCount < v.most
		if placed {
			return state + 1
		}
		return state
	})
	if !placed {
		r.swap(&r.state, period, 0)
	}
	return placed
}
