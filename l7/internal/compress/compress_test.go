package compress

import (
	"strings"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/internal/wire"
)

func chosen(fields string) (coding, bool) {
	var request wire.Request
	if _, err := new(wire.Parser).Request(&request, []byte("GET / HTTP/1.1\r\nHost: a\r\n"+fields+"\r\n\r\n")); err != nil {
		return identity, false
	}
	return choose(&request), true
}

func TestTheClientsWeightsChooseTheCoding(t *testing.T) {
	for accepted, want := range map[string]coding{
		"": identity, "br, deflate": identity, "gzip;q=0": identity, "gzip;q=0.5, identity": identity, "*, gzip;q=0": identity, "gzip;q=much": identity,
		"GZIP": withGzip, "x-gzip": withGzip, "*": withGzip, "zstd;q=0, gzip": withGzip, "zstd ; q=0.5, gzip ; Q=0.8": withGzip,
		"gzip, deflate, br, zstd": withZstd, "gzip\r\nAccept-Encoding: zstd": withZstd, "identity;q=0, zstd;q=0.001": withZstd,
		"gzip\r\nRange: bytes=0-9": identity, "gzip\r\nCache-Control: max-age=0, no-transform": identity,
	} {
		if got, ok := chosen("Accept-Encoding: " + accepted); !ok || got != want {
			t.Errorf("%q: got %d, want %d", accepted, got, want)
		}
	}
}

func FuzzAcceptEncoding(f *testing.F) {
	f.Add("gzip;q=0.5, zstd, *;q=0")
	f.Fuzz(func(t *testing.T, accepted string) {
		got, _ := chosen("Accept-Encoding: " + accepted)
		if got != identity && !strings.Contains(strings.ToLower(accepted), codingNames[got]) && (got != withGzip || !strings.Contains(accepted, "*")) {
			t.Errorf("%q was given %s", accepted, codingNames[got])
		}
	})
}

func TestAFloodGetsAThirdOfTheLoop(t *testing.T) {
	const each, flood = time.Millisecond, time.Minute
	var l Loop
	var spent time.Duration
	start := counters.Instant(time.Hour)
	for now := start; now.Sub(start) < flood; now = now.Add(each) {
		if e := l.take(withGzip, now); e != nil {
			l.spend(each)
			l.release(withGzip, e)
			spent += each
		}
	}
	if want := flood / timeShare; spent < want || spent > want+maxCredit+each {
		t.Errorf("%v of %v went into compression", spent, flood)
	}
}

func TestALoopHoldsFewEncoders(t *testing.T) {
	var l Loop
	taken := 0
	for range 2 * maxEncoders {
		if l.take(withZstd, counters.Instant(time.Hour)) != nil {
			taken++
		}
	}
	if taken != maxEncoders {
		t.Errorf("took %d", taken)
	}
}
