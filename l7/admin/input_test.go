package admin

import (
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"time"
)

// The routes and the guard are tested through the built binary, in cmd/seawall.

func TestParseClients(t *testing.T) {
	for text, want := range map[string]string{
		" 203.0.113.7 ": "203.0.113.7", "203.0.113.7/24": "203.0.113.0/24", "::ffff:203.0.113.7": "203.0.113.7",
		"::ffff:203.0.113.7/120": "203.0.113.0/24", "[2001:DB8::1]": "2001:db8::/64", "fe80::1%eth0": "fe80::/64",
		"2001:db8::1/128": "2001:db8::1", "": "", "203.0.113": "", "203.0.113.7:80": "", "203.0.113.0/33": "", "app.example": "",
	} {
		clients, err := ParseClients(text, 64)
		if (err != nil) != (want == "") || err == nil && formatClients(clients) != want {
			t.Errorf("%q: got %v, %v; want %q", text, clients, err, want)
		}
	}
}

func TestParseDuration(t *testing.T) {
	const wrong, day = -1, 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"": 0, "30m": 30 * time.Minute, "30 min": 30 * time.Minute, "1H30M": 90 * time.Minute, "7d": 7 * day, "1day": day, "2 days": 2 * day,
		" ": wrong, "0": wrong, "0s": wrong, "0d": wrong, "60": wrong, "-1h": wrong, "d": wrong, "3651d": wrong, "65536d": wrong, "1dog": wrong,
	} {
		if got, err := ParseDuration(text); (err != nil) != (want == wrong) || err == nil && got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func FuzzRangeChange(f *testing.F) {
	f.Add([]byte(`{"ip":"203.0.113.0/24","duration":"1h"}`))
	f.Add([]byte("\ufeff{\"IP\":\"[2001:db8::1]\",\"duration\":\"7d\"}\r\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		clients, d, err := decodeRange(body, 64, "--deny")
		if p := (problem{}); err != nil {
			if !errors.As(err, &p) || p.status != http.StatusBadRequest {
				t.Fatalf("want a 400, got %v", err)
			}
			return
		}
		again := RangeChange{IP: clients.String()}
		if d != 0 {
			again.Duration = d.String()
		}
		written, _ := json.Marshal(again)
		sameClients, sameD, err := decodeRange(written, 64, "--deny")
		if err != nil || sameClients != clients || sameD != d || clients.Bits() < 8 || clients != clients.Masked() {
			t.Fatalf("%v for %v reads back as %v for %v, %v", clients, d, sameClients, sameD, err)
		}
	})
}

func FuzzTopQuery(f *testing.F) {
	f.Add("Upstream-Time", "watched, banned", "500")
	f.Add("", "", "")
	f.Add("size", ",", "-1")
	f.Fuzz(func(t *testing.T, by, states, limit string) {
		var refusal problem
		if q, err := ParseTopQuery(by, states, limit); err != nil && (!errors.As(err, &refusal) || refusal.status != http.StatusBadRequest) {
			t.Errorf("%v is no 400", err)
		} else if err == nil && (q.by == "" || q.limit < 1 || q.limit > longestTop) {
			t.Errorf("accepted %+v", q)
		}
	})
}
