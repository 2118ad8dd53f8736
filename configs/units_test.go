package configs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func checkParser[T any](t *testing.T, p parser[T], right map[string]T, wrong ...string) {
	t.Helper()
	for input, want := range right {
		got, err := p(input)
		if err != nil {
			t.Errorf("%q: %v", input, err)
		}
		same(t, input, got, want)
	}
	for _, input := range wrong {
		if got, err := p(input); err == nil {
			t.Errorf("%q was read as %v", input, got)
		}
	}
}

func TestUnits(t *testing.T) {
	checkParser(t, parseSize, map[string]int64{
		"512": 512, "0512": 512, "500B": 500, "2KiB": 2048, "10MB": 1e7, "8k": 8192, "2M": 2 << 20, "1.5 GiB": 3 << 29, "64Mi": 64 << 20,
	}, "", "0", "-1", "1.000", "1,5MB", "1e3", "MiB", "10 bytes or so", "9999999999TiB", "0x10")
	checkParser(t, parseByteRate, map[string]int64{"256B/s": 256, "2KiB/s": 2048, "100": 100}, "1KiB/m", "0B/s")
	checkParser(t, parseDuration, map[string]time.Duration{
		"10s": 10 * time.Second, "1h30m": 90 * time.Minute, "1.5s": 1500 * time.Millisecond, "2d": 48 * time.Hour, "5 min": 5 * time.Minute,
	}, "10", "0s", "-1s", "1ns", "99999999d", "soon")
	checkParser(t, parseCount, map[string]int64{"1": 1, "500_000": 500000, "010": 10}, "0", "-5", "1.5", "1e6", "2147483648")
}

func TestEndpoints(t *testing.T) {
	checkParser(t, parseListen, map[string]string{
		":80": ":80", "80": ":80", "*:80": ":80", "localhost:0": "localhost:0", "[::1]:80": "[::1]:80",
	}, "", "::1:80", ":65536", "127.0.0.1", "http://127.0.0.1:80", "300.1.1.1:80")
	checkParser(t, parseUpstream, map[string]string{
		"app:3000": "app:3000", ":3000": "localhost:3000", "HTTP://app": "app:80", "http://[::1]/": "[::1]:80",
		"http://app_1.internal:81/": "app_1.internal:81", "unix:/run/a.sock": "unix:/run/a.sock", "unix:///run/a.sock": "unix:/run/a.sock",
		"HTTPS://app/": "https://app:443", "https://[::1]:8443": "https://[::1]:8443",
	}, "", "app", "3000", "app:0", "http://", "https://", "https://app/api", "ftp://app:21", "http://app/api", "http://u:p@app", "unix:", "a b:80")
}

func TestSizesAreWrittenAsTheyAreRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(1, 1<<19).Draw(t, "amount") << rapid.IntRange(0, 40).Draw(t, "shift")
		if back, err := parseSize(formatSize(size)); back != size {
			t.Fatalf("%d became %s and then %d, %v", size, formatSize(size), back, err)
		}
	})
}

func TestRedact(t *testing.T) {
	for _, secret := range []string{"hunter2", "hunter2@x", "hunter2/?#", "hunter2?pass=hunter2", "hunter2\nhunter2"} {
		for _, form := range []string{"redis://:%s@host", "redis://u:%s@host:1/2", ":%s@host", "redis+sentinel://host?password=%s", "redis://:%s"} {
			if shown := Redact(fmt.Sprintf(form, secret)); strings.Contains(shown, "hunter2") {
				t.Errorf("%s shows as %s", form, shown)
			}
		}
	}
	same(t, "a URL", Redact("redis://:secret@host:6379/2"), "redis://***@host:6379/2")
	same(t, "no secret", Redact("redis://[::1]:6379/2"), "redis://[::1]:6379/2")
}

func TestSuggestions(t *testing.T) {
	words := []string{"max-body", "max-header", "rate", "min-rate", "trusted-proxy", "upstream", "listen"}
	for given, want := range map[string]string{
		"max_body": "max-body", "MaxBody": "max-body", "rtae": "rate", "rate-limit": "rate", "trusted": "trusted-proxy", "upstreams": "upstream",
	} {
		same(t, given, suggestion(given, words), want)
	}
}

func FuzzSettings(f *testing.F) {
	for _, seed := range []string{"1.5MiB", "5/10m", "2d", "http://[::1]:80/", "10.0.0.1-10.0.0.9", "redis://:p@h/1", "off"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for _, s := range new(values).table().all() {
			if err := s.store([]text{{value: value, where: s.flag()}}); err != nil && !strings.HasPrefix(err.Error(), s.flag()+": ") {
				t.Errorf("the error does not name %s: %v", s.flag(), err)
			}
		}
		for _, p := range []parser[string]{parseListen, parseUpstream} {
			if once, err := p(value); err == nil && !strings.HasPrefix(once, unixPrefix) {
				if twice, _ := p(once); twice != once {
					t.Errorf("%q became %q and then %q", value, once, twice)
				}
			}
		}
	})
}
