package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"seawall/bench/drill"
	"seawall/bench/internal/load"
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
		"-only sped":            "speed,memory",
		"-drills 0":             "1,2,3",
		"-rounds 0":             "1 to 1000",
		"-duration 1500ms":      "whole seconds",
		"-drill-duration 9h":    "1s to 30m",
		"-seats 9":              "8,auto",
		"-faults flood":         "kill,freeze",
		"-overload-duration 0s": "1s to 30m",
		"-scale NaN":            "0.01 to 1",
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
// the real binary. Only what does not depend on the machine's speed is checked.
func TestSectionsRunAgainstTheBinary(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "seawall")
	build := exec.Command("go", "build", "-o", binary, "../cmd/seawall")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	o, err := parseOptions([]string{"-only", "keys,stream,drills", "-drills", "4", "-drill-duration", "2s", "-scale", "0.01",
		"-proxies", "seawall", "-binary", "built=" + binary}, io.Discard)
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
	for _, row := range []string{
		`\| 100,000 \| 500ms \|.*\| 0 \(0.0000%\) \|`,
		`\| built( \| [\d.]+ MiB){3} \|`,
		`\| 4. slow readers \| built \|.* / 10 / 10 \| 200: 10 \|`,
	} {
		if !regexp.MustCompile(row).MatchString(out.String()) {
			t.Errorf("no row matches %s in:\n%s", row, &out)
		}
	}
}
