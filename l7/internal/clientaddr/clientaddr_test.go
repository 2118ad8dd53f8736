package clientaddr

import (
	"net/netip"
	"testing"

	"seawall/l7/internal/wire"
)

var proxies = netip.MustParsePrefix("10.0.0.0/8")

func clientOf(name, lines string) (string, bool) {
	var request wire.Request
	if _, err := new(wire.Parser).Request(&request, []byte("GET / HTTP/1.0\r\n"+lines+"\r\n\r\n")); err != nil {
		return "", false
	}
	return NewHeader(name).Client(&request.Fields, netip.MustParseAddr("10.0.0.1"), proxies).String(), true
}

func TestSpellingsOfRealBalancers(t *testing.T) {
	for _, c := range []struct{ name, lines, want string }{
		{"X-Forwarded-For", "x-forwarded-for: 1.1.1.1,203.0.113.7 ,\t10.2.3.4:80,", "203.0.113.7"},
		{"X-Forwarded-For", "X-Forwarded-For: 203.0.113.7\r\nA: 1\r\nX-Forwarded-For: 10.2.3.4", "203.0.113.7"},
		{"X-Forwarded-For", "X-Forwarded-For: 10.9.9.9, 10.2.3.4", "10.9.9.9"},
		{"X-Forwarded-For", "X-Forwarded-For: 1.1.1.1, unknown, 10.2.3.4", "10.2.3.4"},
		{"X-Forwarded-For", "X-Forwarded-For: ::ffff:203.0.113.7", "203.0.113.7"},
		{"X-Forwarded-For", "X-Forwarded-For: ::ffff:203.0.113.7:443", "203.0.113.7"},
		{"X-Forwarded-For", "X-Forwarded-For: [::ffff:203.0.113.7]:443", "203.0.113.7"},
		{"X-Forwarded-For", "X-Forwarded-For: 2001:db8::1:443", "2001:db8::1:443"},
		{"X-Forwarded-For", "X-Forwarded-For: [fe80::1%eth0.5]:443", "fe80::1"},
		{"X-Forwarded-For", "X_Forwarded_For: 1.1.1.1\r\nX-Real-IP: 1.1.1.1", "10.0.0.1"},
		{"Forwarded", `Forwarded: for=1.1.1.1, proto=https;For="[2001:db8::1]:4711";host="a,b;for=2.2.2.2", for=10.2.3.4`, "2001:db8::1"},
		{"Forwarded", `Forwarded: for="1.1.1.1, for="203.0.113.7:_port"`, "203.0.113.7"},
		{"Forwarded", "Forwarded: for=1.1.1.1, for=_hidden", "10.0.0.1"},
		{"CF-Connecting-IP", "cf-connecting-ip: 203.0.113.7\r\nX-Forwarded-For: 1.1.1.1", "203.0.113.7"},
		{"CloudFront-Viewer-Address", "CloudFront-Viewer-Address: 2001:db8:1:2:3:4:5:6:443", "2001:db8:1:2:3:4:5:6"},
		{"X-Forwarded-For", "X-Forwarded-For: 2001:db8::1:50001", "2001:db8::1"},
		{"X-Forwarded-For", "X-Forwarded-For: 2001:db8::1:fffff", "10.0.0.1"},
		{"x-real-ip", "X-Real-IP: 2001:DB8::1", "2001:db8::1"},
	} {
		if got, _ := clientOf(c.name, c.lines); got != c.want {
			t.Errorf("%q names %s, want %s", c.lines, got, c.want)
		}
	}
}

func TestNamesAnother(t *testing.T) {
	for list, want := range map[string]bool{
		"203.0.113.7, 192.0.2.9": true, "203.0.113.7,192.0.2.9:80, 10.2.3.4": true,
		"192.0.2.9": false, "192.0.2.9, 192.0.2.9": false, "unknown, 192.0.2.9": false, "192.0.2.9, 10.2.3.4": false,
	} {
		var fields wire.Request
		if _, err := new(wire.Parser).Request(&fields, []byte("GET / HTTP/1.0\r\nX-Forwarded-For: "+list+"\r\n\r\n")); err != nil {
			t.Fatal(err)
		}
		if got := NewHeader("X-Forwarded-For").NamesAnother(&fields.Fields, netip.MustParseAddr("192.0.2.9")); got != want {
			t.Errorf("%q: %v", list, got)
		}
	}
}

// FuzzClaim holds that nothing a client writes can change what a proxy appended.
func FuzzClaim(f *testing.F) {
	for _, seed := range []string{"1.1.1.1", `for="`, `\"`, "[", "10.0.0.2,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, claim string) {
		if !wire.IsFieldValue([]byte(claim)) {
			return
		}
		for name, appended := range map[string]string{"X-Forwarded-For": "[2001:db8::1]:4", "Forwarded": `for="[2001:db8::1]:4";proto=http`} {
			clientOf(name, name+": "+claim)
			if got, ok := clientOf(name, name+": "+claim+", "+appended); ok && got != "2001:db8::1" {
				t.Fatalf("%s: the client is %s", name, got)
			}
		}
	})
}
