package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const monitoring = repository + "/configs/monitoring/"

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	path, err := exec.LookPath(repository + "/bin/promtool")
	if err != nil {
		if path, err = exec.LookPath("promtool"); err != nil {
			t.Fatal("this test needs promtool; run .ci/install-promtool")
		}
	}
	cmd := command(t.Context(), path, args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func (o operator) metrics() string {
	o.t.Helper()
	r := local.send(o.addr, "GET", "/metrics", "")
	r.want(o.t, 200)
	return r.body
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	certificate, key := certify("app.example")
	both := writeFile(t, filepath.Join(t.TempDir(), "both.pem"), certificate+key)
	policy := fmt.Sprintf("listeners: ['127.0.0.1:0', {addr: '127.0.0.2:0', tls: [{cert: %s, key: %[1]s}]}]\nrules: [{path: /private, action: deny}]", both)
	p := startWithPolicy(t, policy, "--upstream", says(t, "hello"), "--rate", "2/h", "--redis", "redis://"+startRedis(t).addr, "--upstream-concurrency", "4")
	o := p.operator()
	before := o.metrics()
	for i := range 30 {
		visitor(fmt.Sprint("127.0.9.", 1+i/3)).send(p.addr, "POST", fmt.Sprint("/", i), noise(1000), "Host", fmt.Sprint("host", i))
	}
	eventually(t, "the counts", func() bool { return strings.Contains(o.metrics(), "seawall_request_body_bytes_count 30\n") })
	after := o.metrics()
	promtool(t, after, "check", "metrics")
	wantParts(t, after, `seawall_passed_total{class="2xx"} 20`+"\n", `seawall_refused_total{reason="rate"} 10`+"\n", `seawall_limit_refused_total{limit="ip"} 10`+"\n",
		`seawall_request_body_bytes_bucket{le="512"} 0`+"\n", `seawall_request_body_bytes_bucket{le="1024"} 30`+"\n", "seawall_upstream_duration_seconds_count 20\n")
	if was, is := strings.Count(before, "\n"), strings.Count(after, "\n"); was != is {
		t.Errorf("clients made %d lines of %d", is, was)
	}

	for _, path := range []string{monitoring + "alerts.yaml", monitoring + "grafana.json", repository + "/docs/reference/metrics.md"} {
		for _, name := range regexp.MustCompile(`seawall_\w+`).FindAllString(string(must(os.ReadFile(path))), -1) {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(after) {
				t.Errorf("%s names %s, which is no metric", path, name)
			}
		}
	}
	manual := string(must(os.ReadFile(repository + "/docs/reference/metrics.md")))
	for _, match := range regexp.MustCompile(`# TYPE seawall_(\w+)`).FindAllStringSubmatch(after, -1) {
		if name := match[1]; !strings.HasPrefix(name, "process_") && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "test", "rules", monitoring+"alerts_test.yaml")
}

func TestGrafanaQueriesParse(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal(must(os.ReadFile(monitoring+"grafana.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("no panels: %v", err)
	}
	rules := "groups:\n- name: grafana\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	promtool(t, "", "check", "rules", writeFile(t, filepath.Join(t.TempDir(), "rules.yaml"), rules))
}
