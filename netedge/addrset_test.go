package netedge

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAddingRangesIsLikeListingThemFromTheStart(t *testing.T) {
	prefix := rapid.Custom(func(t *rapid.T) netip.Prefix {
		addr := netip.AddrFrom4([4]byte{10, 0, rapid.ByteMax(3).Draw(t, "third"), rapid.Byte().Draw(t, "last")})
		return netip.PrefixFrom(addr, rapid.IntRange(22, 32).Draw(t, "bits")).Masked()
	})
	rapid.Check(t, func(t *rapid.T) {
		first, more := rapid.SliceOf(prefix).Draw(t, "first"), rapid.SliceOf(prefix).Draw(t, "more")
		probe, base := prefix.Draw(t, "probe"), NewAddrSet(first)
		joined := base.With(more)
		check := func(set *AddrSet, ranges []netip.Prefix) {
			contains := slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(probe.Addr()) })
			covers := slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(probe.Addr()) && p.Bits() <= probe.Bits() })
			if set.Contains(probe.Addr()) != contains || set.Covers(probe) != covers || set.Overlaps(probe) != slices.ContainsFunc(ranges, probe.Overlaps) {
				t.Fatalf("the set of %v is wrong about %v", ranges, probe)
			}
		}
		check(joined, slices.Concat(first, more))
		check(base, first)
	})
}
