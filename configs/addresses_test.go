package configs

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"seawall/netedge/addrlist"
)

func toUTF16(s string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

// savedForms are a text as different editors save it.
func savedForms(clean string) map[string]string {
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	return map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "CRLF": windows, "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"no last line end": strings.TrimSpace(clean), "blank lines": "\n" + strings.ReplaceAll(clean, "\n", " \n\n"),
		"UTF-16LE": toUTF16("\ufeff"+windows, binary.LittleEndian), "UTF-16BE": toUTF16("\ufeff"+clean, binary.BigEndian),
		"Latin-1 comment": "# caf\xe9\n" + clean,
	}
}

func readList(content string) ([]netip.Prefix, error) { return parseAddressList([]byte(content)) }

func TestAddressLists(t *testing.T) {
	const list = "# header\n; another\n192.0.2.7\n198.51.100.9/24 ; SBL1\n  2001:DB8::/32 # docs\n203.0.113.5\t12\n" +
		"10.0.0.0 - 10.0.2.255\n\"10.1.0.1\", 10.1.0.2\n::ffff:10.2.0.1\n[fe80::1%eth0]\n0.0.0.0/8\n"
	const want = "[192.0.2.7/32 198.51.100.0/24 2001:db8::/32 203.0.113.5/32 10.0.0.0/23 10.0.2.0/24 10.1.0.1/32 10.1.0.2/32 " +
		"10.2.0.1/32 fe80::1/128 0.0.0.0/8]"
	for form, content := range savedForms(list) {
		ranges, err := readList(content)
		same(t, form, fmt.Sprint(ranges, err), want+" <nil>")
	}
}

func TestWrongAddressLists(t *testing.T) {
	for content, want := range map[string]string{
		"192.0.2.1\r\n\r\n192.0.2\r\n": `3: "192.0.2"`,
		"192.0.2.0 255.255.255.0\n":    "1: ",
		"192.0.2.0 24\n":               "1: ",
		"192.0.2.9-192.0.2.1\n":        "1: ",
		"192.0.2.1-::1\n":              "1: ",
		"192.000.002.001\n":            "1: ",
		"10.0.0.0/8\n203.0.113.0/2":    "2: \"203.0.113.0/2\" looks cut off",
		"\x1f\x8b\x08":                 "compressed",
		"ab\x00\x00":                   "not text",
		strings.Repeat("x", 1<<20):     `x..."`,
	} {
		_, err := readList(content)
		wantError(t, err, want)
	}
}

func TestAnEmptyListGetsAWarning(t *testing.T) {
	for content, warnings := range map[string]int{"": 1, "# nobody yet\n": 0} {
		c := load(t, upstream+"--allow "+writeFile(t, filepath.Join(t.TempDir(), "allow"), content))
		same(t, content, len(c.Warnings), warnings)
		same(t, content, len(loadFile(t, "keys: {k: {header: K, values_file: keys}}", "keys", content).Warnings), warnings)
	}
}

func TestASpanCoversExactlyItsAddresses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		address := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{255, 255, byte(n >> 8), byte(n)}) }
		first := rapid.IntRange(0xfc00, 0xffff).Draw(t, "first")
		last := rapid.IntRange(first, 0xffff).Draw(t, "last")
		ranges, _ := addrlist.ParseEntry(fmt.Sprintf("%v-%v", address(first), address(last)))
		for n := 0xfb00; n <= 0xffff; n++ {
			if slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(address(n)) }) != (first <= n && n <= last) {
				t.Fatalf("%v is wrong about %v", ranges, address(n))
			}
		}
	})
}

func TestAMillionPrefixes(t *testing.T) {
	address := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}) }
	var list []byte
	for n := range 1_000_000 {
		list = append(address(4*n).AppendTo(list), "/31\n"...)
	}
	deny := load(t, upstream+"--deny "+writeFile(t, filepath.Join(t.TempDir(), "deny"), string(list))).Policy.Deny
	for n := 0; n < 4_000_000; n += 997 {
		same(t, address(n).String(), deny.Contains(address(n)), n%4 < 2)
	}
}

func TestPollFollowsAFile(t *testing.T) {
	path := writeFile(t, filepath.Join(t.TempDir(), "deny"), "192.0.2.1\n")
	loader := newLoader(t, upstream+"--deny 192.0.2.9 --deny "+path)
	var config *Config
	if err := loader.Load(keep(&config)); err != nil {
		t.Fatal(err)
	}
	poll := func(wantDenied, wantProblem string) {
		t.Helper()
		if _, err := loader.Poll(keep(&config)); wantProblem != "" {
			wantError(t, err, wantProblem)
		} else if err != nil {
			t.Error(err)
		}
		denied := ""
		for _, last := range "1239" {
			if config.Policy.Deny.Contains(netip.MustParseAddr("192.0.2." + string(last))) {
				denied += string(last)
			}
		}
		same(t, "denied", denied, wantDenied)
	}
	poll("19", "")
	writeFile(t, path, "192.0.2.2 # new\n")
	poll("19", "") // not before it has settled
	poll("29", "")

	writeFile(t, path, "192.0.2.3\nNot Found\n")
	poll("29", "")
	poll("29", path+":2")
	poll("29", "") // reported once

	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	poll("29", "")
	poll("29", "no such file")

	download, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprintln(download, "192.0.2.1")
	poll("29", "")
	poll("29", "") // the writer has only stalled
	fmt.Fprintln(download, "192.0.2.3")
	download.Close()
	poll("29", "")
	poll("139", "")

	journal, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer journal.Close()
	fmt.Fprintln(journal, "192.0.2.2")
	for range pollsForWriter {
		poll("139", "")
	}
	poll("1239", "") // this writer never closes it
}

func FuzzAddressList(f *testing.F) {
	for _, seed := range savedForms("192.0.2.0/24 ; a\n::1-::ff\n10.0.0.1\t3\n") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		ranges, _ := readList(content)
		var clean strings.Builder
		for _, prefix := range ranges {
			fmt.Fprintln(&clean, prefix)
		}
		if again, err := readList(clean.String()); !slices.Equal(again, ranges) {
			t.Errorf("%v became %v, %v", ranges, again, err)
		}
	})
}
