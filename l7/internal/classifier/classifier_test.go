package classifier

import (
	"encoding/hex"
	"net/netip"
	"testing"
	"time"

	"seawall/counters"
)

const now = counters.Instant(1e18)

func from(n int, cohort uint64) *Evidence {
	addr := netip.AddrFrom4([4]byte{byte(1 + n>>16), byte(n >> 8), byte(n), 1})
	return &Evidence{Address: counters.AddrKey(addr, 64).Hash(), Cohort: cohort}
}

func (c *Classifier) knows(e *Evidence, horizon counters.Instant) bool {
	rank, _ := c.Rank(e, horizon)
	return rank == Returning
}

func TestRanks(t *testing.T) {
	old := Cookie{ID: 1, First: seconds(now) - 3600, Visits: 2}
	for name, c := range map[string]struct {
		Evidence
		want Rank
	}{
		"member":                    {Evidence{Cohort: 1, Member: true, Suspect: true}, Member},
		"crawler":                   {Evidence{Cohort: 1, Crawler: true}, Crawler},
		"two visits":                {Evidence{Cohort: 1, Cookie: old}, Returning},
		"one visit":                 {Evidence{Cohort: 1, Cookie: Cookie{ID: 1, First: old.First, Visits: 1}}, Stranger},
		"first through the door":    {Evidence{Cohort: 1, Cookie: Cookie{ID: 1, First: seconds(now) - 1, Visits: 9}}, Stranger},
		"suspect":                   {Evidence{Cohort: 1, Cookie: old, Suspect: true}, Stranger},
		"unjudged session":          {Evidence{Cohort: 1, Session: true}, Stranger},
		"work under the shield":     {Evidence{Cohort: 1, Work: 1}, Stranger},
		"a pass without the shield": {Evidence{Work: 1}, Returning},
	} {
		if got, _ := New().Rank(&c.Evidence, now); got != c.want {
			t.Errorf("%s: rank %d, want %d", name, got, c.want)
		}
	}
}

func TestWhatAClientHasShownSetsItsTier(t *testing.T) {
	tiers := map[uint64]int{}
	for i, e := range []Evidence{
		{}, {Navigation: true}, {Unsafe: true}, {Navigation: true, Cookie: Cookie{ID: 1}}, {Navigation: true, Cookie: Cookie{ID: 1}, Work: 1},
		{Cookie: Cookie{ID: 1, First: seconds(now) - 60, Visits: 2}}, {Cookie: Cookie{ID: 1, First: seconds(now) - 86400, Visits: 2}},
	} {
		e.Cohort = 1
		tier := New().Classify(&e, now, now).Tier
		if other, taken := tiers[tier]; taken {
			t.Errorf("cases %d and %d share a tier", other, i)
		}
		tiers[tier] = i
	}
}

func TestPassersByDoNotPushOutThoseWhoReturn(t *testing.T) {
	c, regular := New(), from(0, 7)
	for minutes := range time.Duration(10) {
		c.Served(regular, true, now.Add((minutes-20)*time.Minute))
	}
	for n := 1; n < 1<<20; n++ {
		c.Served(from(n, 7), true, now.Add(-time.Minute))
	}
	if !c.knows(regular, now) || c.knows(from(0, 8), now) || c.knows(from(1<<20-1, 7), now) {
		t.Error("want a history for the regular alone, and in its own shape")
	}
}

func TestSavedAddressesAreThoseFromBeforeTheOverload(t *testing.T) {
	old, heir := New(), New()
	regular, firstBot, stranger := from(1, 0), from(2, 0), from(3, 0)
	old.Served(regular, true, now.Add(-time.Minute))
	old.Served(firstBot, true, now.Add(-31*time.Second))
	heir.LoadAddresses(old.SaveAddresses(now.Add(-30*time.Second)), now)
	if !heir.knows(regular, now) || heir.knows(firstBot, now) || heir.knows(stranger, now) {
		t.Error("want a history for the regular alone")
	}
}

func TestARestartGivesNoAddressAHistory(t *testing.T) {
	for visits, want := range map[time.Duration]bool{1: false, 2: false, 3: true} {
		old, heir, visitor := New(), New(), from(1, 7)
		for visit := range visits {
			old.Served(visitor, true, now.Add((visit-10)*time.Minute))
		}
		heir.LoadAddresses(old.SaveAddresses(now), now)
		if old.knows(visitor, now) != want || heir.knows(visitor, now) != want {
			t.Errorf("%d visits: want a history %v, before and after", visits, want)
		}
		heir.Served(visitor, true, now)
		if visits == 1 && heir.knows(visitor, now) {
			t.Error("a visit on each side of a restart made a history")
		}
	}
}

func TestACookieThatKeepsChangingNetworkLosesItsHistory(t *testing.T) {
	c := New()
	rankIn := func(network int, at counters.Instant) Rank {
		e := from(network, 7)
		e.Subnet, e.Cookie = e.Address, Cookie{ID: 1, First: seconds(now) - 3600, Visits: 2, SameNetwork: network == 0}
		return c.Classify(e, now, at).Rank
	}
	for i, step := range []struct {
		network int
		want    Rank
	}{{0, Returning}, {1, Returning}, {2, Returning}, {1, Returning}, {2, Returning}, {3, Stranger}, {4, Stranger}, {0, Returning}, {1, Returning}, {4, Returning}} {
		if got := rankIn(step.network, now); got != step.want {
			t.Errorf("step %d, in network %d: rank %d, want %d", i, step.network, got, step.want)
		}
	}
	if rankIn(5, now.Add(movesPeriod)) != Returning {
		t.Error("a later move was not forgiven")
	}
}

// The stored form holds hashes, so a change to Key.Hash needs a new version of it.
func TestFirstVersionOfSavedAddressesStillLoads(t *testing.T) {
	saved, _ := hex.DecodeString("8bfb9fa902e6acbd3b9ac9c43b9ac9c4")
	for later, want := range map[time.Duration]bool{0: true, 24 * time.Hour: false} {
		c := New()
		if c.LoadAddresses(saved, now.Add(later)); c.knows(from(1, 0), now.Add(later)) != want {
			t.Errorf("%v later: want a history %v", later, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte("01234567\x3b\x9a\xc9\xc4\x3b\x9a\xc9\xc40123"))
	f.Fuzz(func(t *testing.T, saved []byte) {
		c := New()
		c.LoadAddresses(saved, now)
		c.LoadShapes(saved, now)
		if max(len(c.SaveAddresses(now)), len(c.SaveShapes(now))) > len(saved) {
			t.Error("loading made records up")
		}
	})
}
