package reference

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var (
	noon   = time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC)
	client = netip.MustParseAddr("203.0.113.7")
)

func TestTheFirstVersionStaysAsItIs(t *testing.T) {
	if got := New(noon, 7, Limit, "login", client).String(); got != "D1WW-6HQG-RB27" {
		t.Errorf("got %s", got)
	}
}

func TestAReferenceReadsBackAndASlipDoesNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at, reason := noon.Add(time.Duration(rapid.Int64Range(0, 1e8).Draw(t, "seconds"))*time.Second), rapid.Uint8Max(31).Draw(t, "reason")
		name := rapid.StringMatching(`[a-z]{1,8}`).Draw(t, "name")
		text := New(at, reason, Rule, name, client).String()
		later := at.Add(time.Duration(rapid.Int64Range(-23, 700*24).Draw(t, "hours")) * time.Hour)
		r, err := Parse(" " + strings.NewReplacer("-", " ", "0", "o", "1", "l").Replace(strings.ToLower(text)))
		if err != nil || !r.Time(later).Equal(at.Truncate(time.Minute)) || r.Reason() != reason || !r.Names(Rule, name) || r.Names(Limit, name) || r.Names(Route, "") {
			t.Fatalf("%s reads as %v, %d: %v", text, r.Time(later), r.Reason(), err)
		}
		if ending := New(later, reason, Route, "", client).Ending(); len(ending) != 4 || !strings.HasSuffix(text, ending) {
			t.Fatalf("%s does not end in %s", text, ending)
		}
		slip := []byte(strings.ReplaceAll(text, "-", ""))
		place := rapid.IntRange(0, length-1).Draw(t, "place")
		slip[place] = digits[(strings.IndexByte(digits, slip[place])+rapid.IntRange(1, 31).Draw(t, "by"))%32]
		if _, err := Parse(string(slip)); err == nil {
			t.Fatalf("%s passes for %s", slip, text)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(New(noon, 7, Limit, "login", client).String())
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := Parse(text); err == nil {
			if again, err := Parse(r.String()); err != nil || again != r {
				t.Fatalf("%q reads as %v, and that as %v", text, r, again)
			}
		}
	})
}
