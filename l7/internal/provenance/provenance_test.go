package provenance

import (
	"strings"
	"testing"

	"seawall/l7/internal/wire"
)

var signer = NewSigner([]byte("secret"))

func parse(fields string) (*wire.Request, error) {
	r := new(wire.Request)
	_, err := new(wire.Parser).Request(r, []byte("GET /a HTTP/1.1\r\nHost: app.example\r\n"+fields+"\r\n"))
	return r, err
}

// recordOf returns the value of the cookie that a first request would get.
func recordOf(first *wire.Request) []byte {
	var r Record
	signer.Note(&r, first, first.Host)
	pair, _, _ := strings.Cut(string(signer.AppendForPage(nil, &r, first.Target, 0, false)), ";")
	_, value, _ := strings.Cut(pair, "=")
	return []byte(value)
}

func TestTheStrictestRecordIsAppliedAndSpentLast(t *testing.T) {
	typed, _ := parse("Sec-Fetch-Site: none\r\n")
	linked, _ := parse("Sec-Fetch-Site: cross-site\r\n")
	repeat, _ := parse("Sec-Fetch-Site: same-origin\r\nReferer: https://app.example/a\r\n")
	for _, firsts := range [][]*wire.Request{{typed, linked}, {linked, typed}} {
		var search Search
		var found Record
		for _, first := range firsts {
			signer.Offer(&search, &found, repeat, recordOf(first), 0)
		}
		if found.site != crossSite || search.spentSite != siteNone {
			t.Errorf("applied %v, spent %v", found.site, search.spentSite)
		}
	}
}

func FuzzRestore(f *testing.F) {
	f.Add("https://other.example/"+strings.Repeat("x", 300), "a=1;; b ;=c", []byte("1.AAAA"))
	f.Fuzz(func(t *testing.T, referer, cookies string, junk []byte) {
		first, err := parse("Sec-Fetch-Site: cross-site\r\nReferer: " + referer + "\r\nCookie: " + cookies + "\r\n")
		if err != nil || strings.Contains(cookies, "strict") || strings.Contains(referer+cookies, "\n") {
			return
		}
		repeat, _ := parse("Sec-Fetch-Site: same-origin\r\nCookie: strict=1; " + cookies + "\r\n")
		var search Search
		var found Record
		signer.Offer(&search, &found, repeat, junk, 0)
		signer.Offer(&search, &found, repeat, recordOf(first), 0)
		if _, err = signer.Restore(&found, repeat, nil); err != nil || !search.Found {
			t.Fatal(err, search)
		}
		lines := string(repeat.AppendExcept(nil, wire.PerHop))
		if strings.Contains(string(repeat.Named("cookie")), "strict") || !strings.Contains(lines, "cross-site") {
			t.Errorf("restored %q", lines)
		}
	})
}

func TestDomain(t *testing.T) {
	for host, want := range map[string]string{
		"A.b.example.co.uk": "example.co.uk", "ann.github.io": "ann.github.io", "localhost": "", "192.0.2.1": "", "[::1]": "", "a;b.com": "",
	} {
		if got := Domain([]byte(host)); got != want {
			t.Errorf("%s has %q, want %q", host, got, want)
		}
	}
}
