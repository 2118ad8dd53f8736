package advice

import (
	"net/netip"
	"strings"
	"testing"
)

func TestWarnings(t *testing.T) {
	from := netip.MustParseAddr
	crowd := func(i int) Sample { return Sample{Peer: netip.AddrFrom4([4]byte{198, 51, 100, byte(i)})} }
	always := func(s Sample) func(int) Sample { return func(int) Sample { return s } }
	for name, c := range map[string]struct {
		sample func(i int) Sample
		round  int
		want   string
	}{
		"a crowd":            {sample: crowd},
		"a benchmark":        {sample: always(Sample{Peer: from("127.0.0.1")})},
		"a trusted balancer": {sample: always(Sample{Peer: from("10.0.0.1"), Trusted: true})},
		"one stranger's claim": {sample: func(i int) Sample {
			s := crowd(i)
			if i == 7 {
				s.Field = "X-Forwarded-For"
			}
			return s
		}},
		"a limited proxy on this host":            {always(Sample{Peer: from("127.0.0.1"), Limited: true}), 1, "--trusted-proxy 127.0.0.1"},
		"a private balancer":                      {always(Sample{Peer: from("10.0.0.1")}), 1, "--trusted-proxy 10.0.0.1"},
		"a public balancer":                       {always(Sample{Peer: from("192.0.2.1")}), publicRounds, "--trusted-proxy 192.0.2.1"},
		"an untrusted field":                      {always(Sample{Peer: from("10.0.0.1"), Field: "Forwarded"}), 1, "Forwarded from 10.0.0.1 is ignored"},
		"the wrong field":                         {always(Sample{Peer: from("10.0.0.1"), Trusted: true, Field: "X-Real-IP"}), 1, "--client-ip-header X-Real-IP"},
		"a balancer's checks":                     {sample: always(Sample{Peer: from("10.0.0.1"), Trusted: true, Unnamed: true})},
		"no field at all":                         {always(Sample{Peer: from("10.0.0.1"), Trusted: true, Unnamed: true, Limited: true}), 1, "10.0.0.1 names no client"},
		"a balancer that appends its own address": {always(Sample{Peer: from("10.0.0.1"), Trusted: true, Relay: from("192.0.2.9")}), 1, "--trusted-proxy 192.0.2.9"},
		"a CDN": {func(i int) Sample {
			return Sample{Peer: crowd(i).Peer, Field: "X-Forwarded-For"}
		}, 1, "--trusted-proxy"},
	} {
		var w Watcher
		for round := 1; round <= 5; round++ {
			for i := 0; w.Wants(); i++ {
				w.Add(c.sample(i))
			}
			got := w.Review()
			if round != c.round && len(got) > 0 || round == c.round && (len(got) != 1 || !strings.Contains(got[0], c.want)) {
				t.Errorf("%s, round %d: %q", name, round, got)
			}
		}
		if got := w.Warnings(); len(got) != min(c.round, 1) {
			t.Errorf("%s: kept %q", name, got)
		}
	}
}

func TestOneBurstLeavesNoLastingAdvice(t *testing.T) {
	var w Watcher
	burst := func() {
		for w.Wants() {
			w.Add(Sample{Peer: netip.MustParseAddr("10.0.0.1"), Limited: true})
		}
	}
	burst()
	for range lapseRounds + 2 {
		w.Review()
	}
	if got := w.Warnings(); len(got) > 0 {
		t.Errorf("kept %q", got)
	}
	burst()
	if logged := w.Review(); len(logged) > 0 || len(w.Warnings()) != 1 {
		t.Errorf("when it is back: logged %q, and shows %q", logged, w.Warnings())
	}
}
