package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestWrongInvocationsExitWith2(t *testing.T) {
	t.Parallel()
	const base = "--listen 127.0.0.1:0 --upstream 127.0.0.1:3000 "
	for _, c := range []struct {
		environ, args string
		want          []string
	}{
		{"", "", []string{"--upstream 127.0.0.1:3000"}},
		{"", base + "--rate fast", []string{"--rate", `"fast"`, "100/s"}},
		{"", "run " + base + "--max-body 10XB", []string{"--max-body", `"10XB"`, "2KiB"}},
		{"SEAWALL_IDLE_TIMEOUT=60", base, []string{"SEAWALL_IDLE_TIMEOUT", `"60"`, "10s"}},
		{"SEAWALL_MAXBODY=1k", base, []string{"SEAWALL_MAXBODY", "SEAWALL_MAX_BODY"}},
		{"", base + "--max-bdy 1k", []string{"--max-bdy", "did you mean --max-body?"}},
		{"", base + "-rate 5/s", []string{"-rate", "did you mean --rate?"}},
		{"", base + "--rate", []string{"--rate RATE"}},
		{"", base + "--dry-run false", []string{`"false"`, "--dry-run=off"}},
		{"", base + "--spool-dir /no/such/folder", []string{"/no/such/folder"}},
		{"", base + "--deny no-such-list.txt", []string{"--deny", "no-such-list.txt"}},
		{"", "--upstream ftp://app.example", []string{"--upstream", "https://"}},
		{"", "dmeo", []string{"did you mean demo?"}},
		{"", base + "--redis http://:hunter2@127.0.0.1", []string{"--redis", "redis://"}},
		{"SEAWALL_REDIS=redis://:hunter2@127.0.0.1:port", base, []string{"SEAWALL_REDIS"}},
		{"", base + "--reddis=redis://:hunter2@127.0.0.1", []string{"did you mean --redis?"}},
		{"", base + "-redis=redis://:hunter2@127.0.0.1", []string{"did you mean --redis?"}},
		{"", base + "redis://:hunter2@127.0.0.1", []string{"unexpected argument"}},
		{"", "bogus", []string{`unknown command "bogus"`}},
	} {
		t.Run(c.environ+c.args, func(t *testing.T) {
			status, out := finish(t, strings.Fields(c.environ), strings.Fields(c.args)...)
			if status != 2 || strings.Count(out, "\n") != 1 || strings.Contains(out, "hunter2") {
				t.Errorf("want status 2 and one line without the password, got %d and:\n%s", status, out)
			}
			wantParts(t, out, c.want...)
		})
	}
}

func TestFailuresWhileRunningExitWith1(t *testing.T) {
	t.Parallel()
	taken := says(t, "")
	table := filepath.Join(t.TempDir(), "no-such-folder", "table")
	for want, args := range map[string][]string{
		"address already in use": {"--listen", taken, "--shm", "off"},
		table:                    {"--listen", "127.0.0.1:0", "--shm", table},
	} {
		status, out := finish(t, nil, append(args, "--upstream", "127.0.0.1:3000")...)
		if status != 1 {
			t.Errorf("%v: exit status %d, want 1", args, status)
		}
		wantParts(t, out, want)
	}
}

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	help := []string{"Examples:", "Connections and slow clients:", "--conn-rate RATE", "(default: 200/s)", "SEAWALL_MAX_BODY"}
	for args, want := range map[string][]string{
		"--help":    append([]string{"Commands:", "demo"}, help...),
		"run -h":    help,
		"help run":  help,
		"demo -h":   {"seawall demo"},
		"version":   {"seawall ", "linux/"},
		"--version": {"seawall ", "linux/"},
	} {
		status, out := finish(t, nil, strings.Fields(args)...)
		if status != 0 {
			t.Errorf("%s: exit status %d", args, status)
		}
		wantParts(t, out, want...)
	}
}

func TestDemoFinishesAndStays(t *testing.T) {
	demo := spawn(t, binary, "demo", "--stay") // before Parallel, so that it runs while the other tests do
	t.Parallel()
	for deadline := time.Now().Add(2 * patience); !strings.Contains(demo.log(), "Dashboard") && !demo.hasExited() && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	link := demo.awaitMatches(`Dashboard: +http://(\S+)/#token=(\S+)\n`, 1)[0]
	wantParts(t, demo.log(), "Without Seawall", "With Seawall", "newcomers", "seawall --upstream")
	o := operator{t: t, addr: link[1], token: link[2]}
	local.get(o.addr).want(t, 200, "<title>Seawall")
	eventually(t, "traffic to show", func() bool { return o.status().Passed > 0 })
	o.call("POST", "/api/bans", `{"ip":"203.0.113.7"}`).want(t, 200)
	demo.stop()
	if isOpen(o.addr) {
		t.Error("the demo's proxy outlives it")
	}
}
