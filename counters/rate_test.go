package counters

import (
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestParseRate(t *testing.T) {
	for text, wanted := range map[string]string{
		"100/s": "100/s", "10/m": "10/m", "5/10m": "5/10m", "9/h": "9/h", "20/day": "20/day", "5r/s": "5/s",
		"30R/M": "30/m", " 7 / 2 Hours\r\n": "7/2h", "1/60s": "1/m", "3/7d": "3/7day", "off": "off", "OFF": "off",
	} {
		rate, err := ParseRate(text)
		if err != nil || rate.String() != wanted {
			t.Errorf("%q: got %v, %v; want %s", text, rate, err, wanted)
		}
	}
	for text, cause := range map[string]string{
		"": "no period", "100": "no period", "0/s": "count", "-1/s": "count", "+1/s": "count", "1.5/s": "count",
		"99999999999999999999/s": "count", "5/": "period", "5/ms": "period", "5/0s": "period", "5/32d": "31 days",
		"5/99999999999999999999h": "31 days", "5/s/s": "period",
	} {
		if _, err := ParseRate(text); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "100/s") {
			t.Errorf("%q: got %v, want an error about %q with an example", text, err, cause)
		}
	}
}

func FuzzParseRate(f *testing.F) {
	for _, seed := range []string{"100/s", "5r/10m", "off", "1000000000000/s", "1/31d", "1000000000000/31d"} {
		f.Add(seed)
	}
	table := smallTable(f)
	f.Fuzz(func(t *testing.T, text string) {
		rate, err := ParseRate(text)
		if err != nil {
			return
		}
		if again, err := ParseRate(rate.String()); err != nil || again != rate {
			t.Errorf("%q is %v, which reads back as %v, %v", text, rate, again, err)
		}
		for _, algorithm := range algorithms {
			l := table.Limit(LimitSpec{Algorithm: algorithm, Rate: rate, IPv6Sites: true})
			if d := peekAt(l, addr("2001:db8::1"), start); d.Outcome != Pass {
				t.Errorf("%v at %v answers a new client with %+v", algorithm, rate, d)
			}
		}
		table.Pardon(func(Key) bool { return true }, start)
		if a := table.Risk(RiskSpec{Size: 1, Rate: rate.Percent(70)}).Observe(numbered(1), 2, start); a.Refuse {
			t.Errorf("a baseline of 70%% of %v refuses the first request", rate)
		}
	})
}

func TestPercent(t *testing.T) {
	want(t, "70% of 100/s", Rate{100, time.Second}.Percent(70), Rate{70, time.Second})
	want(t, "70% of 5/s", Rate{5, time.Second}.Percent(70), Rate{7, 2 * time.Second})
	want(t, "70% of 1/31day", Rate{1, maxPeriod}.Percent(70), Rate{1, maxPeriod})
	want(t, "70% of off", Rate{}.Percent(70), Rate{})
}

func TestKeys(t *testing.T) {
	parse := netip.MustParseAddr
	want(t, "mapped", addr("::ffff:203.0.113.7"), addr("203.0.113.7"))
	want(t, "one /64", addr("2001:db8:0:1::a"), addr("2001:DB8:0:1::b"))
	want(t, "zone", addr("fe80::1%eth0").String(), "fe80::")
	want(t, "/56", AddrKey(parse("2001:db8:0:1ff::1"), 56).String(), "2001:db8:0:100::")
	want(t, "/120", AddrKey(parse("2001:db8::1ff"), 120).String(), "2001:db8::100")
	want(t, "/128", AddrKey(parse("2001:db8::1"), 128).String(), "2001:db8::1")
	want(t, "IPv4 ignores the prefix", AddrKey(parse("203.0.113.7"), 8).String(), "203.0.113.7")
	want(t, "IPv4 subnet", SubnetKey(parse("203.0.113.7")).String(), "203.0.113.0")
	want(t, "IPv6 subnet", SubnetKey(parse("2001:db8:1:2::1")).String(), "2001:db8:1::")

	a, b := TextKey([]byte("abc")), TextKey([]byte("abd"))
	want(t, "SHA-256 of abc", a.String(), "ff7816bf8f01cfea414140de5dae2223")
	want(t, "stored form", KeyFromBytes(a.Bytes()), a)
	first, second := a.Bytes(), b.Bytes()
	if pair := a.Join(b); pair == b.Join(a) || pair == TextKey(append(first[:], second[:]...)) {
		t.Error("a pair's key can be had another way")
	}
	groups := make(map[uint64]bool)
	for i := range 1000 {
		groups[numbered(i<<8).Hash()%64], groups[Key{hi: uint64(i) << 16}.Hash()%64+64] = true, true
	}
	want(t, "groups that neighbouring addresses reach", len(groups), 128)
}
