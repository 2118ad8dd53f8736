package addrlist

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// layouts each hold 192.0.2.0/27 and 2001:db8::/64.
var layouts = map[string]string{
	"search engines": `{"creationTime": "2026-01-02T03:04:05.000000", "prefixes": [{"ipv4Prefix": "192.0.2.0/27"}, {"ipv6Prefix": "2001:db8::/64"}]}`,
	"a cloud": `{"syncToken": "17", "createDate": "2026-01-02-03-04-05", "prefixes": [{"ip_prefix": "192.0.2.0/27", "region": "eu-1"}],
		"ipv6_prefixes": [{"ipv6_prefix": "2001:db8::/64", "service": "A"}]}`,
	"lists of texts":       `{"result": {"ipv4_cidrs": ["192.0.2.0/27"], "ipv6_cidrs": ["2001:db8::/64"], "tags": ["API", "1.2"]}, "ok": true, "n": 1e999}`,
	"a bare list":          "\ufeff\r\n [\r\n\"192.0.2.0/27\u00a0\", \"2001:DB8::/64\"]\r\n",
	"blanks and nulls":     `[{"ipv4Prefix": "192.0.2.0/27", "ipv6Prefix": ""}, {"ipv4Prefix": null, "IPv6Prefix": "2001:db8::/64", "via": "198.51.100.1"}]`,
	"UTF-16":               "\xff\xfe" + strings.Join(strings.Split("192.0.2.0/27\r\n2001:db8::/64\r\n", ""), "\x00") + "\x00",
	"a document to a line": "{\"cidr\":\"192.0.2.0/27\",\"id\":\"A1\"}\r\n{\"cidr\":\"2001:db8::/64\"}\n{\"type\":\"metadata\",\"records\":2}\n",
	"other keys":           `{"a": [{"range": "192.0.2.0/27", "network": "192.0.2.0"}, {"subnet": "2001:db8::/64", "range": "n/a", "except": "10.0.0.0/8"}]}`,
	"a geofeed":            "# prefix,country\n192.0.2.0/27,NL,NL-NH,Den Helder,1780 AA\n2001:db8::/64,None,None,None,None\n",
	"lines":                "\ufeff# ours\r\n192.0.2.0/27\r\n2001:db8::/64\r\n",
}

func TestPublishedLayouts(t *testing.T) {
	for name, text := range layouts {
		if got := fmt.Sprint(Parse(text)); got != "[192.0.2.0/27 2001:db8::/64] <nil>" {
			t.Errorf("%s: %s", name, got)
		}
	}
	if got := fmt.Sprint(Parse("[2001:db8::1]\n")); got != "[2001:db8::1/128] <nil>" {
		t.Errorf("an address in brackets: %s", got)
	}
}

func TestFaultsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"{\"prefixes\": [\n{\"ipv4Prefix\": \"192.0.2/24\"}]}": `line 2: "192.0.2/24": want an address`,
		"[\"192.0.2.1\",\n\n\"192.0.2.300\"]":                  `line 3: "192.0.2.300"`,
		"[\"192.0.2.1\",\n\"192.0.2.2\"":                       "line 2: the JSON is cut off",
		"[\"192.0.2.1\",\n\"192.0":                             "the JSON is cut off",
		"[\"192.0.2.1\"\n\"192.0.2.2\"]":                       "line 2: the JSON is damaged",
		`["192.0.2.1"] ["192.0.2.2"]`:                          "more after the end",
		"[\"192.0.2.1\"]\n192.0.2.2":                           "more after the end",
		"{\"ip\": \"192.0.2.1\"}\n{\"ip\": \"192.0":            "line 2: the JSON is cut off",
		"192.0.2.0,192.0.2.255,NL\n":                           "line 1: ",
		`{"error": "try later"}`:                               "holds no ranges",
		`{"prefixes": []}`:                                     "holds no ranges",
		strings.Repeat("[", 1000):                              "nested too deeply",
		"<html>\n":                                             `line 1: "<html>"`,
	} {
		if ranges, err := Parse(text); ranges != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, %v; want %s", text, ranges, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range layouts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ranges, err := Parse(text)
		if fault, ok := errors.AsType[*Error](err); err != nil && (!ok || fault.Line < 1 || fault.Line > 1+strings.Count(text, "\n")) {
			t.Fatalf("%v names no line of the text", err)
		}
		var clean strings.Builder
		for _, prefix := range ranges {
			fmt.Fprintln(&clean, prefix)
		}
		if again, err := Parse(clean.String()); !slices.Equal(again, ranges) {
			t.Errorf("%v became %v, %v", ranges, again, err)
		}
	})
}
