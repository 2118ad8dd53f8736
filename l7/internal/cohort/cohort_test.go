package cohort

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"seawall/l7/internal/wire"
)

const (
	ja4   = "t13d1516h2_8daaf6152771_e5627efa2ab1"
	agent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	page  = "Host Connection sec-ch-ua sec-ch-ua-mobile sec-ch-ua-platform Upgrade-Insecure-Requests User-Agent Accept " +
		"Sec-Fetch-Site Sec-Fetch-Mode Sec-Fetch-User Sec-Fetch-Dest Accept-Encoding Accept-Language"
)

func head(names, agent string) string {
	text := "GET / HTTP/1.1\r\n"
	for name := range strings.FieldsSeq(names) {
		if strings.EqualFold(name, "user-agent") {
			text += name + ": " + agent + "\r\n"
		} else {
			text += name + ": 0\r\n"
		}
	}
	return text + "\r\n"
}

func parse(t rapid.TB, head string) *wire.Request {
	r := new(wire.Request)
	if _, err := new(wire.Parser).Request(r, []byte(head)); err != nil {
		t.Fatalf("%q: %v", head, err)
	}
	return r
}

// Cohorts are stored and shared, so these values must never change.
func TestCohortsArePinned(t *testing.T) {
	browser, tool := parse(t, head(page, agent)), parse(t, head("Host From Accept-Charset DNT Sec-GPC X-A X-A-Very-Long-Name-Indeed", ""))
	got := fmt.Sprintf("%x %x %x %x %s", Of(browser, nil, false), Of(browser, []byte(ja4), false), Of(browser, []byte(ja4), true),
		Of(tool, nil, false), Name(Of(browser, nil, false)))
	if want := "8a1ae0dec208af16 48149956e7a8ca3f d6c3e1c35f8ae6fa 1dc5decd569bf39c 8a1ae0de"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCohortsAgreeWithAPlainModel(t *testing.T) {
	placed := []string{"user-agent", "accept", "accept-encoding", "x-own"}
	passed := []string{"user-agent", "accept", "sec-ch-ua"}
	noise := []string{"cookie", "referer", "if-none-match", "content-language", "sec-fetch-user", "seawall-pass", "x-forwarded-port", "te"}
	only := func(names, kept []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(kept, name) })
	}
	cohorts, shapes := map[string]uint64{}, map[uint64]string{}
	rapid.Check(t, func(t *rapid.T) {
		for _, reordered := range []bool{false, true} {
			names := rapid.SliceOfDistinct(rapid.SampledFrom(slices.Concat(placed, passed, noise)), rapid.ID).Draw(t, "names")
			agent, tls := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "agent"), rapid.SampledFrom([]string{"", ja4}).Draw(t, "JA4")
			shape := fmt.Sprint(slices.Sorted(slices.Values(only(names, passed))))
			if slices.Contains(names, "user-agent") {
				shape += agent
			}
			if !reordered {
				shape += fmt.Sprint(only(names, placed), tls)
			}
			spelled := "host " + strings.Join(names, " ")
			if rapid.Bool().Draw(t, "capitals") {
				spelled = strings.ToUpper(spelled)
			}
			cohort := Of(parse(t, head(spelled, agent)), []byte(tls), reordered)
			if cohorts[shape] == 0 && shapes[cohort] == "" {
				cohorts[shape], shapes[cohort] = cohort, shape
			}
			if cohorts[shape] != cohort || shapes[cohort] != shape {
				t.Fatalf("%s has %x; before it had %x, and that was the cohort of %q", shape, cohort, cohorts[shape], shapes[cohort])
			}
		}
	})
}

func TestOfAllocatesNothing(t *testing.T) {
	r, tls := parse(t, head(page+" X-Own", agent)), []byte(ja4)
	if n := testing.AllocsPerRun(20, func() { Of(r, tls, false) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkOf(b *testing.B) {
	r, tls := parse(b, head(page, agent)), []byte(ja4)
	for b.Loop() {
		Of(r, tls, false)
	}
}
