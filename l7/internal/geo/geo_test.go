package geo

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"seawall/l7/geotest"
)

type (
	record = mmdbtype.Map
	text   = mmdbtype.String
)

func describe(a *Atlas, address string) string {
	addr := netip.MustParseAddr(address)
	country := a.Country(addr)
	return strings.Join(strings.Fields(fmt.Sprint(a.ASN(addr), " ", strings.Trim(string(country[:]), "\x00"), " ", a.Owner(addr))), " ")
}

func TestLayouts(t *testing.T) {
	names := record{"en": text("Germany")}
	for layout, c := range map[string]struct {
		record record
		want   string
	}{
		"MaxMind and DB-IP, ASN":     {record{"autonomous_system_number": mmdbtype.Uint32(64500), "autonomous_system_organization": text("Cloud")}, "64500 Cloud"},
		"MaxMind and DB-IP, country": {record{"country": record{"iso_code": text("DE"), "names": names}, "registered_country": record{"iso_code": text("US")}}, "0 DE"},
		"MaxMind, only registered":   {record{"registered_country": record{"iso_code": text("US")}}, "0 US"},
		"MaxMind Enterprise, DB-IP ISP": {record{"country": record{"iso_code": text("DE")},
			"traits": record{"autonomous_system_number": mmdbtype.Uint32(4200000000), "autonomous_system_organization": text("Cloud")}}, "4200000000 DE Cloud"},
		"IPinfo Lite":        {record{"asn": text("AS64500"), "as_name": text("Cloud"), "country": text("Germany"), "country_code": text("DE")}, "64500 DE Cloud"},
		"IPinfo country_asn": {record{"asn": text("AS64500"), "as_name": text("Cloud"), "country": text("DE"), "country_name": text("Germany")}, "64500 DE Cloud"},
		"IPinfo ASN":         {record{"asn": text("AS64500"), "name": text("Cloud"), "domain": text("cloud.example")}, "64500 Cloud"},
		"IPinfo, no ASN":     {record{"asn": text(""), "country_code": text("de")}, "0 DE"},
	} {
		atlas, err := Open([][]byte{geotest.File(t, map[string]record{"192.0.2.0/24": c.record, "2001:db8::/32": c.record})})
		if err != nil {
			t.Fatalf("%s: %v", layout, err)
		}
		for address, want := range map[string]string{"192.0.2.7": c.want, "2001:db8::1": c.want, "198.51.100.1": "0"} {
			if got := describe(atlas, address); got != want {
				t.Errorf("%s: %s is %q, want %q", layout, address, got, want)
			}
		}
		if n := testing.AllocsPerRun(10, func() { atlas.ASN(netip.AddrFrom4([4]byte{192, 0, 2, 9})) }); n > 0 {
			t.Errorf("%s: a known record allocates %v times", layout, n)
		}
	}
}

func TestTheFirstFileThatKnowsAnAddressWins(t *testing.T) {
	own := geotest.File(t, map[string]record{"192.0.2.0/25": geotest.Place(1, "Own", "AT")})
	many := map[string]record{}
	for i := range 2 * remembered {
		many[fmt.Sprintf("10.%d.%d.0/24", i>>8, i&255)] = record{"autonomous_system_number": mmdbtype.Uint32(i + 1)}
	}
	many["192.0.2.0/24"] = geotest.Place(2, "Bought", "DE")
	atlas, _ := Open([][]byte{own, geotest.File(t, many)})
	if first, second := describe(atlas, "192.0.2.1"), describe(atlas, "192.0.2.200"); first != "1 AT Own" || !strings.HasPrefix(second, "2 ") {
		t.Errorf("got %q and %q", first, second)
	}
	for i := range 4 * remembered {
		n := i % (2 * remembered)
		if got := atlas.ASN(netip.AddrFrom4([4]byte{10, byte(n >> 8), byte(n), 1})); got != uint32(n+1) {
			t.Fatalf("network %d has the ASN %d", n, got)
		}
	}
}

func TestBadFilesAreNamedForWhatTheyAre(t *testing.T) {
	good := geotest.File(t, map[string]record{"192.0.2.0/24": geotest.Place(1, "A", "DE")})
	for content, want := range map[string]string{
		"":                         "not in MaxMind's format",
		"network,asn\n":            "not in MaxMind's format",
		string(good[:len(good)/2]): "cut short",
		"\x1f\x8b\x08":             "unpack it",
		string(geotest.File(t, map[string]record{"192.0.2.0/24": {"is_anonymous": mmdbtype.Bool(true)}})): "neither ASNs nor countries",
	} {
		if _, err := Open([][]byte{good, []byte(content)}); err == nil || err.Index != 1 || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", content, err, want)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add(geotest.File(f, map[string]record{"192.0.2.0/24": geotest.Place(1, "A", "DE")}))
	f.Fuzz(func(t *testing.T, content []byte) {
		atlas, err := Open([][]byte{content})
		if err != nil {
			return
		}
		if first, again := describe(atlas, "192.0.2.1"), describe(atlas, "192.0.2.1"); first != again {
			t.Fatalf("%q, and then %q", first, again)
		}
	})
}
