package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"seawall/cmd/internal/accesslog"
)

// loginLog has 200 visitors who log in once or twice, one who tries 100 times in a minute, and a quiet attacker.
func loginLog() string {
	var log strings.Builder
	line := func(client string, at time.Duration) {
		fmt.Fprintf(&log, `%s - - [%s] "POST /login HTTP/1.1" 200 5 "-" "curl" request_length=400`+"\n",
			client, time.Date(2026, 10, 10, 0, 0, 0, 0, time.UTC).Add(at).Format("02/Jan/2006:15:04:05 -0700"))
	}
	for i := range 200 {
		for range 1 + i%2 {
			line(fmt.Sprint("198.51.100.", i), time.Duration(i)*time.Minute)
		}
	}
	for i := range 100 {
		line("2001:db8::1", 4*time.Hour+time.Duration(i)*time.Second/4)
	}
	line("203.0.113.9", 5*time.Hour)
	return log.String()
}

func TestLearnThenCheckThenReplay(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var packed, notes bytes.Buffer
	w := gzip.NewWriter(&packed)
	fmt.Fprint(w, "not a log line\n", loginLog())
	w.Close()
	cmd := command(t.Context(), binary, "learn", "--upstream", "127.0.0.1:4000")
	cmd.Stdin, cmd.Stderr = &packed, &notes
	learned := string(must(cmd.Output()))
	wantParts(t, notes.String(), `1 of 402 lines could not be read. The first is standard input:1`, `"not a log line"`)
	wantParts(t, learned, "post-login: {rate: 10/m", "Left out: 1 client", `upstream: "127.0.0.1:4000"`)

	policy, log := writeFile(t, filepath.Join(dir, "policy.yaml"), learned), writeFile(t, filepath.Join(dir, "access.log"), loginLog())
	if status, out := finish(t, nil, "check", "--config", policy); status != 0 {
		t.Fatalf("check: %d\n%s", status, out)
	}
	replay := func(args ...string) string {
		status, out := finish(t, nil, append([]string{"replay", "--config", policy}, args...)...)
		if status != 0 {
			t.Fatalf("replay: %d\n%s", status, out)
		}
		return regexp.MustCompile(` +`).ReplaceAllString(out, " ")
	}
	wantParts(t, replay(log, log), "Refused: 90 of 401 requests", "rate post-login post-login 1 ", "Clients refused: 1\n",
		"2001:db8::/64 90 2026-10-10 04:00:02 2026-10-10 04:00:24 rate (post-login)", "cannot show tokens, bodies")

	attackers := writeFile(t, filepath.Join(dir, "attackers.txt"), "\ufeff# found by hand\r\n2001:db8::/32\r\n203.0.113.9\r\n")
	wantParts(t, replay("--attackers", attackers, log), "False positives: 0 of 300 honest requests",
		"Misses: 1 of 2 attackers in the log were never refused; 11 of 101", "Attackers never refused: 1\nCLIENT REQUESTS\n203.0.113.9 1\n")
	wantParts(t, replay("--attackers", attackers, "--rate", "1/m", "--burst", "1", "--top", "2", log), "False positives: 100 of 300 honest requests (33.333%)",
		"Honest clients refused: 100\n", "198.51.100.3 1 2026-10-10 00:03:00 2026-10-10 00:03:00 rate (ip)\nand 98 more")
}

func TestLogCommandsExplainMistakes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log, other := writeFile(t, filepath.Join(dir, "access.log"), loginLog()), writeFile(t, filepath.Join(dir, "other.txt"), "hello\n")
	for want, args := range map[string][]string{
		"no line could be read (1 tried)": {"learn", other},
		"holds no requests":               {"learn"},
		"missing.log: no such file":       {"learn", filepath.Join(dir, "missing.log")},
		"is a folder":                     {"learn", dir},
		"from 1 to 1000":                  {"learn", "--headroom", "NaN", log},
		"--upstream":                      {"learn", "--upstream", "ftp://a", log},
		"--ipv6-prefix":                   {"learn", "--ipv6-prefix", "200", log},
		"--length-field":                  {"learn", "--length-field", "last", log},
		"--attackers: " + other:           {"replay", "--upstream", "127.0.0.1:4000", "--attackers", other, log},
		"screens no requests":             {"replay", "--upstream", "127.0.0.1:4000", "--mode", "tcp", log},
	} {
		status, out := finish(t, nil, args...)
		if wantParts(t, out, want); status != 2 {
			t.Errorf("%q: exit status %d, want 2", args, status)
		}
	}
}

func TestProgressBar(t *testing.T) {
	var out strings.Builder
	var start time.Time
	bar := progressBar{out: &out, total: 200, shownAt: start}
	bar.show(&accesslog.Tally{Bytes: 1, Lines: 1}, start.Add(time.Millisecond))
	bar.show(&accesslog.Tally{Bytes: 100, Lines: 7}, start.Add(time.Second))
	bar.endless = true
	bar.show(&accesslog.Tally{Bytes: 100, Lines: 8}, start.Add(2*time.Second))
	if bar.erase(); out.String() != "\r[===============               ]  50%  7 lines\r8 lines\r\x1b[K" {
		t.Errorf("got %q", out.String())
	}
}
