package proxyproto

import (
	"net/netip"
	"strings"
	"testing"
)

const inetBlock = "\xcb\x00\x71\x07\xc0\x00\x02\x01\xc3\x50\x00\x50"

var samples = map[string]string{
	"PROXY TCP4 203.0.113.7 192.0.2.1 50000 80\r\n":          "203.0.113.7:50000",
	"PROXY TCP6 2001:db8::1 2001:db8::2 1 2\r\n":             "[2001:db8::1]:1",
	"PROXY TCP6 ::ffff:203.0.113.7 ::ffff:192.0.2.1 1 2\r\n": "203.0.113.7:1",
	"PROXY UNKNOWN\r\n":                                                "invalid AddrPort",
	binaryPrefix + "\x21\x11\x00\x0c" + inetBlock:                      "203.0.113.7:50000",
	binaryPrefix + "\x21\x11\x00\x10" + inetBlock + "\x04\x00\x01\x00": "203.0.113.7:50000",
	binaryPrefix + "\x20\x00\x00\x00":                                  "invalid AddrPort",
	binaryPrefix + "\x20\x11\x00\x0c" + inetBlock:                      "invalid AddrPort",
}

func TestSamples(t *testing.T) {
	for text, want := range samples {
		header, size, err := Parse([]byte(text + "GET /"))
		if err != nil || size != len(text) || header.Source.String() != want {
			t.Errorf("%q gives %v, %d, %v", text, header, size, err)
		}
	}
	for _, text := range []string{
		"GET / HTTP/1.1\r\n", "PROXY TCP4 1.1.1.1 2.2.2.2 1 2\n", "PROXY TCP4 1.1.1.1 2.2.2.2 1 70000\r\n", "PROXY \r\n", "PROXY \n",
		"PROXY TCP4 host 2.2.2.2 1 2\r\n", "PROXY " + strings.Repeat("x", 101),
		binaryPrefix + "\x31\x11\x00\x00", binaryPrefix + "\x21\x11\x00\x04abcd", binaryPrefix + "\x21\x11\xff\xff",
	} {
		if _, _, err := Parse([]byte(text)); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestTheSSLTLVSaysWhetherTheClientUsesTLS(t *testing.T) {
	for tlvs, want := range map[string]bool{
		"": false, "\x20\x00\x05\x07\x00\x00\x00\x00": true, "\x20\x00\x05\x00\x00\x00\x00\x00": false, "\x20\x00\x00\x01": false,
		"\x01\x00\x02h2\x20\x00\x01\x01": true, "\x04\x00\x04\x20\x00\x01\x01": false, "\x20\x00\x09\x01": false,
	} {
		text := binaryPrefix + "\x21\x11\x00" + string(rune(len(inetBlock+tlvs))) + inetBlock + tlvs
		if header, _, err := Parse([]byte(text)); err != nil || header.TLS != want {
			t.Errorf("%q gives %v, %v", tlvs, header, err)
		}
	}
}

func TestMixedFamiliesAreWrittenAsIPv6(t *testing.T) {
	header := Header{Source: netip.MustParseAddrPort("203.0.113.7:1"), Destination: netip.MustParseAddrPort("[2001:db8::2]:2")}
	if got := string(header.Append(nil, 1)); got != "PROXY TCP6 ::ffff:203.0.113.7 2001:db8::2 1 2\r\n" {
		t.Error(got)
	}
}

func FuzzParse(f *testing.F) {
	for text := range samples {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		header, size, err := Parse(data)
		if err != nil || size == 0 {
			return
		}
		for cut := range size {
			if _, n, err := Parse(data[:cut]); n != 0 || err != nil {
				t.Fatalf("the first %d bytes give %d, %v", cut, n, err)
			}
		}
		header.TLS = false
		for version := 1; version <= 2; version++ {
			if again, _, err := Parse(header.Append(nil, version)); again != header {
				t.Fatalf("version %d reads back as %v, %v", version, again, err)
			}
		}
	})
}
