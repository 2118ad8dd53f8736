package netedge

import (
	"cmp"
	"iter"
	"net/netip"

	"github.com/gaissmai/bart"
)

// AddrSet is an immutable set of address ranges. A nil set is empty.
type AddrSet struct{ table bart.Lite }

// NewAddrSet returns the set of the given ranges, or nil if there are none.
func NewAddrSet(ranges []netip.Prefix) *AddrSet {
	if len(ranges) == 0 {
		return nil
	}
	set := &AddrSet{}
	for _, prefix := range ranges {
		const mappedBits = 96
		if prefix.Addr().Is4In6() && prefix.Bits() >= mappedBits {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
		}
		set.table.Insert(prefix)
	}
	return set
}

// Contains reports whether an unmapped address lies in the set.
func (s *AddrSet) Contains(addr netip.Addr) bool { return s != nil && s.table.Contains(addr) }

// Len returns the number of ranges.
func (s *AddrSet) Len() int {
	if s == nil {
		return 0
	}
	return s.table.Size()
}

// With returns the set with more ranges. It shares the rest, however large, with s.
func (s *AddrSet) With(ranges []netip.Prefix) *AddrSet {
	more := NewAddrSet(ranges)
	if s == nil || more == nil {
		return cmp.Or(s, more)
	}
	return &AddrSet{*s.table.UnionPersist(&more.table)}
}

// Overlaps reports whether any address of the range lies in the set.
func (s *AddrSet) Overlaps(prefix netip.Prefix) bool {
	return s != nil && s.table.OverlapsPrefix(prefix)
}

// Covers reports whether one of the set's ranges holds all of the given one.
func (s *AddrSet) Covers(prefix netip.Prefix) bool { return s != nil && s.table.LookupPrefix(prefix) }

// Ranges yields the set's ranges by their first address, the wider first.
func (s *AddrSet) Ranges() iter.Seq[netip.Prefix] {
	if s == nil {
		return func(func(netip.Prefix) bool) {}
	}
	return s.table.AllSorted()
}
