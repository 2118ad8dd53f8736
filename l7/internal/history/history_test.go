package history

import (
	"net/netip"
	"testing"
)

func TestTheGapBetweenVisitsGrowsWithTheHistory(t *testing.T) {
	for _, c := range []struct {
		age, gap uint32
		pressure bool
	}{{0, 2, false}, {90, 90, false}, {9 * day, day, false}, {90, hour, true}, {9 * day, day, true}} {
		v := Visit{ID: 1, First: 1000, Last: 1000 + c.age, Visits: 1}
		if v.Due(v.Last-500, c.pressure) || v.Due(v.Last+c.gap-1, c.pressure) || !v.Due(v.Last+c.gap, c.pressure) {
			t.Errorf("%+v is not the gap", c)
		}
	}
}

func TestTheCookieAllocatesNothing(t *testing.T) {
	s, room := NewSigner([]byte("secret")), make([]byte, 0, 256)
	if n := testing.AllocsPerRun(100, func() {
		v, _ := s.Read(s.AppendValue(room, New(s.Network(netip.IPv6Loopback()), 5)), 5)
		s.AppendField(room, v, true)
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzRead(f *testing.F) {
	s, other := NewSigner([]byte("secret")), NewSigner([]byte("other"))
	f.Add([]byte("1.AAAA"), uint64(7), uint32(1000), uint8(255))
	f.Fuzz(func(t *testing.T, junk []byte, id uint64, now uint32, visits uint8) {
		v := Visit{ID: id, First: now / 2, Last: now / 2, Visits: visits}.Counted(9, now/2)
		value := s.AppendValue(nil, v)
		got, ok := s.Read(value, v.Last+year)
		_, lapsed := s.Read(value, v.Last+year+1)
		_, foreign := other.Read(value, v.Last)
		_, forged := s.Read(junk, now)
		if !ok || got != v || v.Visits == 0 || lapsed || foreign || forged {
			t.Errorf("%+v reads as %+v; lapsed %v, foreign %v, forged %v", v, got, lapsed, foreign, forged)
		}
	})
}
