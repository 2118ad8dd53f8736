package main

import (
	"crypto/rand"
	"encoding/xml"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"seawall/bench/drill"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
)

func TestOptionsPickByName(t *testing.T) {
	o, err := parseOptions([]string{"-only", "Speed, drills", "-rows", "tcp", "-drills", "5,1", "-binary", "a=x", "-binary", "y"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if len(o.sections) != 2 || len(o.rows) != 1 || !o.rows[0].settings().TCP || o.attacks[1].Name != "slow heads" || len(o.binaries) != 2 || o.rounds != 11 {
		t.Errorf("got %+v", o)
	}
}

func TestWrongOptionsNameARightForm(t *testing.T) {
	for args, want := range map[string]string{
		"-only sped":            "speed,costs",
		"-drills 0":             "1,2,3",
		"-rounds 0":             "1 to 1000",
		"-duration 1500ms":      "whole seconds",
		"-drill-duration 9h":    "1s to 30m",
		"-seats 9":              "8,auto",
		"-faults flood":         "kill,freeze",
		"-overload-duration 0s": "1s to 30m",
		"-fleets 9":             "4,4k,5",
		"-side-by-side 0":       "1 to 100",
		"-scale NaN":            "0.01 to 1",
		"-from run.txt":         "-write DIR",
		"speed":                 "only flags",
	} {
		if _, err := parseOptions(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want %q", args, err, want)
		}
	}
}

func TestRatioIsToTheBetterPeer(t *testing.T) {
	entrant := func(peer bool, rounds ...float64) *runner {
		return &runner{Contender: proxy.Contender{Peer: peer}, perCPUSecond: rounds}
	}
	ours, other := entrant(false, 120, 60, 140), entrant(false, 200, 200, 200)
	luckyOnce, better := entrant(true, 500, 40, 90), entrant(true, 100, 50, 100)
	if got := ratio(ours, baseline([]*runner{ours, luckyOnce, better, other})); got != "1.20 (1.20 to 1.30)" {
		t.Errorf("got %s", got)
	}
	if baseline([]*runner{ours, other}) != ours {
		t.Error("without peers, want the first build as the baseline")
	}
}

func TestUnexpectedStatusesFailARound(t *testing.T) {
	for _, c := range []struct {
		refusing bool
		refused  int
		ok       bool
	}{{false, 0, true}, {false, 1, false}, {true, 999, true}, {true, 900, false}} {
		if err := (row{refused: c.refusing}).checkStatuses(load.Report{Requests: 1000, Refused: c.refused}); (err == nil) != c.ok {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestChartIsWellFormedAndMarksALoss(t *testing.T) {
	var drawing strings.Builder
	drawChart(&drawing, []bar{{"a <win>", 2, 1.9, 2.1}, {"a loss", 0.5, 0.4, 0.6}})
	var chart struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
			Fill  string  `xml:"fill,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(drawing.String()), &chart); err != nil || len(chart.Bars) != 2 {
		t.Fatalf("%v in %s", err, &drawing)
	}
	if win, loss := chart.Bars[0], chart.Bars[1]; win.Width != 4*loss.Width || win.Fill == loss.Fill {
		t.Errorf("got %+v", chart.Bars)
	}
}

func TestCells(t *testing.T) {
	for _, c := range [][2]string{
		{count(1234567.6), "1,234,568"},
		{count(-123), "-123"},
		{count(-1234), "-1,234"},
		{share(drill.Tally{Visits: 10000, Served: 9899}), "98.9%"},
		{spans(map[int]int{0: 1, 2: 1, 7: 3}, map[int]int{1: 5}), "0-2, 7"},
		{spans(), "-"},
		{replies(drill.Load{Replies: map[int]int{503: 2}, Unanswered: 1}), "503: 2; none: 1"},
		{counts(map[int]int{429: 600}, map[int]int{429: 600, 200: 5}), "200: 5; 429: 1,200"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

// The sections that need no other program run here at their smallest, against
// the real binary. Counts are checked, and times are not, since those depend on the machine.
func TestSectionsRunAgainstTheBinary(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "seawall")
	build := exec.Command("go", "build", "-o", binary, "../cmd/seawall")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for args, rows := range map[string][]string{
		"-only keys,stream": {`\| 100,000 \| 500ms \|.*\| 0 \(0.0000%\) \|`, `\| built( \| [\d.]+ MiB){3} \|`},
		"-only drills -drills 13,15,16 -drill-duration 1s": {
			`\| 13. stalled handshakes \| built \|.* / 60 / 60 \|`,
			`\| 15. rapid stream resets \| built \|`,
			`\| 16. streams with no window \| built \|.* / 1 / 1 \|`,
		},
		"-only fleets,crowd -fleets 6 -starts once -page-times 500ms -nodes 3 -fleet-duration 1s -fleet-warm-up 1s -overload-duration 1s": {
			`\| 500ms \| 8 \| 3 \| 6. forges and copies cookies \| once \| built( \| [\d.]+% \([12]\)){6} \|`,
			`\| 80% \| Fast page, 10 ms \| built \| [1-9]\d* \| - \| - \|`,
		},
		"-only calm,drills -drills 4,9 -seats auto -drill-duration 2s -overload-duration 1s": {
			`(?s)\| Fast, 1 to 3 ms \| built \| [1-9]\d* \| 0 \| 0 \|.*Calm under the shield`,
			`(?s)Calm under the shield.*\| Fast, 1 to 3 ms \| built \| [1-9]\d* \| 0 \| 0 \|`,
			`\| 4. slow readers \| built \|.* / 10 / 10 \|.*\| 200: 10 \|`,
			`\| 9. one tenant's runaway script \| built, seats auto \|.* \| 200: \d+`,
		},
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			runSections(t, append(strings.Fields(args), "-scale", "0.01", "-proxies", "seawall", "-binary", "built="+binary), rows)
		})
	}
	t.Run("policies", func(t *testing.T) {
		t.Parallel()
		checkPolicies(t, binary)
	})
}

// checkPolicies starts what the costs and the cluster would put under load, and asks it once.
func checkPolicies(t *testing.T, binary string) {
	ctx := t.Context()
	l, err := newLab(options{proxies: []string{"seawall"}, binaries: []string{binary}, saas: "../configs/saas.yaml"}, io.Discard, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(l.dir)
	origin, stop, err := loopback.Serve(&pausingOrigin{})
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	for _, c := range comparisons() {
		p := pair{work: load.Work{Path: "/"}, variant: openLimits(64)}
		if err := c.prepare(l, &p); err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		s, err := l.startProxy(ctx, l.contenders[0], origin, p.variant)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		if err := p.checkLimit(ctx, s); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
		if p.work.Field = ""; c.name == "saas" && p.checkLimit(ctx, s) == nil {
			t.Error("saas: a request without the token passes for one with it")
		}
		s.Close()
	}
	r := &rig{lab: l, build: l.contenders[0], origin: origin, token: rand.Text()}
	if err := r.withCluster(ctx, func(all nodes) error {
		if _, err := r.reloadAndUpgrade(ctx, all[0]); err != nil {
			return err
		}
		const tallied = 100
		for range tallied {
			load.Ask(ctx, all[0].Port, loopback.Client{}, "/tally")
		}
		// A second try also counts the requests of the first.
		total := 0
		for try := 0; try < 2 && total < tallied; try++ {
			total, _ = counted(ctx, all[1], loopback.Client{})
		}
		if total < tallied {
			t.Errorf("another node counts %d of %d requests", total, tallied)
		}
		acts, err := r.ban(ctx, all[0], 0)
		if err == nil {
			_, err = await(ctx, "the ban", func() bool { return acts(all[2]) })
		}
		return err
	}); err != nil {
		t.Error(err)
	}
}

// runSections wants a match for each of rows in what the sections print.
func runSections(t *testing.T, args, rows []string) {
	o, err := parseOptions(args, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	l, err := newLab(o, &out, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(l.dir)
	for _, s := range o.sections {
		if err := s.run(l, t.Context()); err != nil {
			t.Errorf("%s: %v", s.name, err)
		}
	}
	for _, row := range rows {
		if !regexp.MustCompile(row).MatchString(out.String()) {
			t.Errorf("no row matches %s in:\n%s", row, &out)
		}
	}
}

func TestASoakAllowsGrowthOnlyOnce(t *testing.T) {
	holding := func(liveMiB, privateMiB float64) usage {
		u := usage{}
		for _, g := range soakGauges {
			u[g.name] = 0
		}
		u["seawall_heap_live_bytes"], u[privateMemory] = liveMiB*(1<<20), privateMiB*(1<<20)
		return u
	}
	start, first := holding(5, 5), holding(11, 24)
	for name, c := range map[string]struct {
		first, later usage
		ok           bool
	}{
		"level":                {first, holding(12, 26), true},
		"a heap that leaks":    {first, holding(14, 26), false},
		"other memory leaks":   {first, holding(11, 33), false},
		"too much at first":    {holding(11, 40), holding(11, 40), false},
		"a gauge that is gone": {first, usage{}, false},
	} {
		if err := c.later.check(start, c.first); (err == nil) != c.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
}
