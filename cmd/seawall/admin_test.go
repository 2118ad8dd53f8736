package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"seawall/l7/admin"
)

// operator calls one process's admin port.
type operator struct {
	t                  *testing.T
	addr, token, state string
}

const local visitor = "127.0.0.1"

// operator needs the process to have made its own token.
func (p *process) operator() operator {
	p.t.Helper()
	event := p.awaitMatches(`msg="admin port open" addr=(\S+) token_file=(\S+)`, 1)[0]
	return operator{p.t, event[1], strings.TrimSpace(string(must(os.ReadFile(event[2])))), filepath.Dir(event[2])}
}

func (o operator) call(method, path, body string, fields ...string) reply {
	return local.send(o.addr, method, path, body, append(fields, "Authorization", "Bearer "+o.token)...)
}

func ask[T any](o operator, path string) (answer T) {
	o.t.Helper()
	r := o.call(http.MethodGet, path, "")
	r.want(o.t, 200)
	if err := json.Unmarshal([]byte(r.body), &answer); err != nil {
		o.t.Fatal(err)
	}
	return answer
}

func (o operator) status() admin.Status { o.t.Helper(); return ask[admin.Status](o, "/api/status") }

func (o operator) isWarned(part string) bool {
	return slices.ContainsFunc(o.status().Warnings, func(warning string) bool { return strings.Contains(warning, part) })
}

// run runs a command line, and checks its exit status and its output, in which runs of spaces count as one.
func (o operator) run(line string, status int, parts ...string) string {
	o.t.Helper()
	got, out := finish(o.t, nil, append(strings.Fields(line), "--admin", o.addr, "--state-dir", o.state)...)
	if got != status {
		o.t.Fatalf("%s: exit status %d, want %d:\n%s", line, got, status, out)
	}
	wantParts(o.t, strings.Join(strings.Fields(out), " "), parts...)
	return out
}

// raw sends bytes as they are, and returns all that comes back.
func (o operator) raw(request string) string {
	conn := local.connect(o.t, o.addr)
	fmt.Fprint(conn, request)
	answer, _ := io.ReadAll(conn) // a reset may follow the reply
	return string(answer)
}

func TestAdminGuards(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"), "--admin-host", "ops.example")
	o := p.operator()
	stalled := make(chan string, 1)
	go func() { stalled <- o.raw("POST /api/bans HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{") }()
	if mode := must(os.Stat(filepath.Join(o.state, tokenFile))).Mode(); mode != 0o600 {
		t.Errorf("the token file has the mode %v", mode)
	}

	const ban = `{"ip":"127.0.1.1"}`
	for _, host := range []string{"", "localhost:1", "[::1]", "OPS.example."} {
		local.send(o.addr, "GET", "/healthz", "", "Host", host).want(t, 200, "ok")
	}
	for _, host := range []string{"evil.example", "localhost.evil.example", "127.0.0.1.evil.example:9", "203.0.113.7"} {
		o.call("GET", "/api/status", "", "Host", host).want(t, 403, "--admin-host")
	}
	for _, given := range []string{"", "Bearer", "Bearer " + o.token[1:], "Bearer " + o.token + "0", "Basic " + o.token} {
		local.send(o.addr, "POST", "/api/bans", ban, "Authorization", given).want(t, 401, "token")
	}
	for _, field := range [][]string{{"Origin", "http://evil.example"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"}, {"Sec-Fetch-Site", "same-site"}} {
		o.call("POST", "/api/bans", ban, field...).want(t, 403, "another site")
	}
	o.call("POST", "/api/bans", strings.Repeat(" ", 5000)+ban).want(t, 413, `"error"`)
	wantParts(t, o.raw("GET /healthz HTTP/1.1\r\nHost: localhost\r\nCookie: "+strings.Repeat("a", 32<<10-45)), " 431 ", `"error"`)
	if answer := o.raw("GET /healthz HTTP/1.1\r\nAuthorization: Bearer " + o.token + "\r\nContent-Length: x\r\n\r\n"); !strings.Contains(answer, " 400 ") || strings.Contains(answer, o.token) {
		t.Errorf("a malformed request got:\n%s", answer)
	}
	alice.get(p.addr).want(t, 200)

	o.call("POST", "/api/bans", ban, "Origin", "http://"+o.addr, "Sec-Fetch-Site", "same-origin").want(t, 200)
	alice.get(p.addr).want(t, reset)
	local.send(start(t, o.addr).addr, "GET", "/api/status", "").want(t, 401) // by way of a proxy, it is no call from loopback
	wantParts(t, <-stalled, " 408 ")
	p.stop()
	if strings.Contains(p.log(), o.token) {
		t.Error("the token was logged")
	}
}

func TestIdleConnectionsDoNotLockTheOperatorOut(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"))
	o := p.operator()
	dashboard := local.connect(t, o.addr)
	answers := bufio.NewReader(dashboard)
	poll := func() {
		t.Helper()
		fmt.Fprintf(dashboard, "GET /healthz HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n\r\n", o.token)
		response, err := http.ReadResponse(answers, nil)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("the operator's connection got %v, %v", response, err)
		}
		response.Body.Close()
	}
	poll()
	first := local.connect(t, o.addr)
	fmt.Fprint(first, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	must(http.ReadResponse(bufio.NewReader(first), nil)).Body.Close()
	for i := range 100 {
		fmt.Fprint(local.connect(t, o.addr), "GET /"[:i%2*5])
	}
	o.call("POST", "/api/bans", `{"ip":"127.0.2.1"}`).want(t, 200)
	poll()
	fmt.Fprint(first, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	if n, _ := first.Read(make([]byte, 1)); n > 0 {
		t.Error("the oldest connection without the token is still open")
	}
}

func TestAdminBeyondLoopbackNeedsTheTokenOfTheFile(t *testing.T) {
	t.Parallel()
	const first, second = "the-first-token-of-this-test", "the-second-token-of-this-test"
	file := writeFile(t, filepath.Join(t.TempDir(), "token"), "\ufeff"+first+"\r\n")
	p := start(t, says(t, "hello"), "--admin", ":0", "--admin-token-file", file)
	port := p.awaitMatches(`msg="admin port open" addr=\S*:(\d+)`, 1)[0][1]
	o := operator{t, "127.0.0.1:" + port, first, t.TempDir()}
	local.send(o.addr, "GET", "/healthz", "").want(t, 401)
	o.call("GET", "/healthz", "", "Host", "192.0.2.1").want(t, 200)
	o.call("GET", "/healthz", "", "Host", "evil.example").want(t, 403)
	o.run("status", 1, "needs the admin token", "--admin-token-file")
	o.run("status --admin-token-file "+file, 0, "pid")

	writeFile(t, file, second)
	eventually(t, "the old token's end", func() bool { return o.call("GET", "/healthz", "").status == 401 })
	o.token = second
	o.call("GET", "/healthz", "").want(t, 200)
}

func TestAdminAddress(t *testing.T) {
	t.Parallel()
	upstream, state := says(t, "hello"), filepath.Join(t.TempDir(), "state")
	status, out := finish(t, nil, "--listen", "127.0.0.1:0", "--upstream", upstream, "--admin", upstream)
	wantParts(t, out, "already in use", "--admin")
	if status != 1 {
		t.Errorf("exit status %d with the address taken", status)
	}
	off := start(t, upstream, "--admin", "off", "--state-dir", state)
	alice.get(off.addr).want(t, 200)
	off.stop()
	if strings.Contains(off.log(), "admin") || !os.IsNotExist(func() error { _, err := os.Stat(state); return err }()) {
		t.Error("with --admin off, want no port and no state folder")
	}

	usual, err := net.Listen("tcp", "127.0.0.1:9901")
	if err != nil {
		t.Skip("the usual admin port is somebody else's")
	}
	defer usual.Close()
	p := spawn(t, "env", "SEAWALL_ADMIN=", binary, "--listen", "127.0.0.1:0", "--upstream", upstream).listening()
	wantParts(t, p.await("without an admin port"), "WARN", "9901")
	alice.get(p.addr).want(t, 200)
}

const operatedPolicy = `
listen: 127.0.0.1:0
conn_rate: off
keys: {account: {header: X-Account}}
limits:
  scarce: {rate: 2/h}
  busy: {concurrent: 1}
  paid: {credits: 2, by: account, initial: 4, refund_on: 5xx}
routes:
  - {name: scarce, path: /scarce, limits: scarce}
  - {name: own, path: /own, rate: 1/h}
  - {name: paid, path: "/paid*", limits: paid}
  - {name: login, path: /login, rate: off, failure_status: 200}
`

func TestAdminRefusesBadInput(t *testing.T) {
	t.Parallel()
	o := startWithPolicy(t, operatedPolicy, "--upstream", says(t, "hello")).operator()
	for _, c := range []struct {
		request, body string
		status        int
		want          string
	}{
		{"GET /api/nothing", "", 404, "no such route"},
		{"PATCH /api/bans", "", 405, "GET or POST"},
		{"GET /api/clients/203.0.113.0/24", "", 400, "one address"},
		{"POST /api/bans", "", 400, "empty"},
		{"POST /api/bans", "ip=203.0.113.7", 400, "want JSON"},
		{"POST /api/bans", `{"ip":"203.0.113.7"}{}`, 400, "more follows"},
		{"POST /api/bans", `{"ip":"203.0.113"}`, 400, "want an address"},
		{"POST /api/bans", `{"ip":"203.0.113.0/2"}`, 400, "--deny"},
		{"POST /api/allows", `{"ip":"::ffff:0:0/96"}`, 400, "--allow"},
		{"POST /api/bans", `{"ip":"203.0.113.7","duraton":"1h"}`, 400, "duraton"},
		{"POST /api/bans", `{"ip":"203.0.113.7","duration":60}`, 400, "duration cannot be a JSON number"},
		{"POST /api/bans", `{"ip":"203.0.113.7","duration":"0s"}`, 400, "above zero"},
		{"DELETE /api/bans/nobody", "", 400, "want an address"},
		{"PUT /api/limits/scrace", `{"rate":"1/s"}`, 404, "ip:own, paid, scarce"},
		{"DELETE /api/limits/scrace", "", 404, "scarce"},
		{"PUT /api/limits/busy", `{"rate":"1/s"}`, 400, "no rate"},
		{"PUT /api/limits/ip", `{}`, 400, "not a rate"},
		{"PUT /api/dry-run", `{}`, 400, "on is missing"},
		{"GET /api/credits/scarce/x", "", 400, "no credits"},
		{"GET /api/credits/paid", "", 400, "counted by account"},
		{"POST /api/credits/paid/x", `{"add":1.5}`, 400, "add"},
		{"POST /api/credits/paid/x", `{}`, 400, "whole number"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		o.call(method, path, c.body).want(t, c.status, c.want)
	}
	if s := o.status(); s.Bans+s.Allows+len(s.Overrides) > 0 || s.DryRunOverride != nil {
		t.Errorf("a refused call changed something: %+v", s)
	}
	for line, want := range map[string]string{
		"ban": "seawall ban IP", "ban nobody": "want an address", "ban 203.0.113.7 --for 10": "--for", "ban 203.0.113.7 --for=": "--for",
		"limit ip": "NAME RATE", "limit ip fast": "not a rate", "limit nothing 1/s": "no limit is named", "dry-run maybe": "on or off",
		"allow 203.0.113.7 --remove --for 1h": "only one of", "status --for 1h": "unknown flag",
	} {
		o.run(line, 2, want)
	}
	operator{t, o.addr, "", t.TempDir()}.run("ban 203.0.113.7", 1, "needs the admin token")
	operator{t, says(t, "hello"), "", t.TempDir()}.run("status", 1, "no admin port")
	operator{t, "off", "", t.TempDir()}.run("status", 2, "is off")
}

func TestStatusAndClient(t *testing.T) {
	t.Parallel()
	p := startWithPolicy(t, operatedPolicy, "--upstream", says(t, "hello"))
	o := p.operator()
	admits(t, 2, func() reply { return alice.send(p.addr, "GET", "/scarce", "") }).want(t, 429)
	alice.connect(t, p.addr).get().want(t, 200)
	eventually(t, "one idle connection", func() bool { return o.status().Connections == admin.Connections{Total: 1, Idle: 1} })
	s := o.status()
	if s.PID != p.cmd.Process.Pid || s.RedisHealthy != nil || s.Nodes != 1 || s.Refused["rate"] != 1 ||
		s.Limits["scarce"] != (admin.Limit{Rate: "2/h", Passed: 2, Refused: 1}) || s.Limits["ip"].Passed != 4 {
		t.Errorf("got %+v", s)
	}
	o.run("status", 0, fmt.Sprint("pid ", s.PID), "scarce 2/h 2 1", "busy 1 at once", "refused rate 1")
	o.run("status --json", 0, `"redis_healthy": null`)
	o.run("client 127.0.1.1", 0, "state normal", "connections 1", "scarce 2 2")

	eventually(t, "a ban", func() bool { return bob.send(p.addr, "POST", "/login", "").status == reset })
	o.run("ban --list", 0, "127.0.2.1 until", "automatic, strike 1")
	if c := ask[admin.Client](o, "/api/clients/127.0.2.1"); c.State != "banned" || len(c.Bans) != 1 || o.status().Bans != 1 {
		t.Errorf("got %+v", c)
	}
	o.run("unban 127.0.2.1", 0, "score is cleared")
	if c := ask[admin.Client](o, "/api/clients/127.0.2.1"); c.State != "normal" || c.Score != 0 {
		t.Errorf("after the unban: %+v", c)
	}
	bob.send(p.addr, "POST", "/login", "").want(t, 200)
	eventually(t, "new evidence", func() bool { return len(ask[admin.Client](o, "/api/clients/127.0.2.1").Evidence) == 1 })
}
