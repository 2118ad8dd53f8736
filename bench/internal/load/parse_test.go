package load

import (
	"os"
	"strings"
	"testing"
	"time"
)

// sample is a report that the real tool wrote. In the "mixed" ones every other
// reply was a 429; in the "broken" ones some replies were cut short.
func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestReportsAreRead(t *testing.T) {
	wrk, hey := sample(t, "wrk-mixed"), sample(t, "hey-mixed")
	for name, c := range map[string]struct {
		parse func(string) (Report, error)
		text  string
		want  Report
	}{
		"wrk":            {parseWrk, wrk, Report{40436, 20218, 36760.87, 258 * time.Microsecond}},
		"wrk in seconds": {parseWrk, strings.Replace(wrk, "258.00us", "1.20s ", 1), Report{40436, 20218, 36760.87, 1200 * time.Millisecond}},
		"hey":            {parseHey, hey, Report{200, 100, 10081.5293, 1500 * time.Microsecond}},
		"hey with %%":    {parseHey, strings.ReplaceAll(hey, "%", "%%"), Report{200, 100, 10081.5293, 1500 * time.Microsecond}},
	} {
		if got, err := c.parse(c.text); err != nil || got != c.want {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, c.want)
		}
	}
}

func TestDoubtfulReportsAreErrors(t *testing.T) {
	wrk, hey := sample(t, "wrk-mixed"), sample(t, "hey-mixed")
	for _, c := range []struct {
		parse      func(string) (Report, error)
		text, want string
	}{
		{parseWrk, sample(t, "wrk-broken"), "socket errors"},
		{parseHey, sample(t, "hey-broken"), "socket errors"},
		{parseWrk, wrk[:len(wrk)/2], "lacks"},
		{parseHey, hey[:len(hey)/2], "lacks"},
		{parseWrk, strings.Replace(wrk, "36760.87", "NaN", 1), "lacks"},
		{parseHey, strings.ReplaceAll(hey, "100 responses", "500000 responses"), "shorter round"},
	} {
		if _, err := c.parse(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("error %v, want %q, for:\n%s", err, c.want, c.text)
		}
	}
}

func TestLostRequestsAreCounted(t *testing.T) {
	if r, lost, err := parseLossyWrk(sample(t, "wrk-broken")); err != nil || lost != 578 || r.Requests != 28318 {
		t.Errorf("got %+v, %d lost, %v", r, lost, err)
	}
}

func TestH2loadLog(t *testing.T) {
	r, err := parseH2loadLog("1\t200\t1500\n2\t429\t1500\n3\t-1\t1500\n4\t200\t1500\n", 2*time.Second)
	if want := (Report{Requests: 4, Refused: 2, PerSecond: 2, P99: 1500 * time.Microsecond}); err != nil || r != want {
		t.Errorf("got %+v, %v", r, err)
	}
}

func FuzzReports(f *testing.F) {
	for _, name := range []string{"wrk-mixed", "wrk-broken", "hey-mixed", "hey-broken"} {
		f.Add(sample(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := parseH2loadLog(text, time.Second); err == nil && r.Requests < max(1, r.Refused) {
			t.Errorf("accepted %+v", r)
		}
		for _, parse := range []func(string) (Report, error){parseWrk, parseHey} {
			if r, err := parse(text); err == nil && (r.Requests < max(1, r.Refused) || r.P99 <= 0 || !strings.Contains(text, "Requests/sec:")) {
				t.Errorf("accepted %+v", r)
			}
		}
	})
}
