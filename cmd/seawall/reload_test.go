package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// configured is a proxy that runs from a policy file.
type configured struct {
	*process
	path    string
	reloads int
}

func startWithPolicy(t *testing.T, policy string, args ...string) *configured {
	t.Helper()
	path := writeFile(t, filepath.Join(t.TempDir(), "policy.yaml"), policy)
	return &configured{process: spawn(t, binary, append([]string{"--config", path}, args...)...).listening(), path: path}
}

// reload returns the line that tells how it went.
func (c *configured) reload(policy string) string {
	c.t.Helper()
	writeFile(c.t, c.path, policy)
	c.signal(syscall.SIGHUP)
	c.reloads++
	return c.awaitMatches(`msg="?reload.*`, c.reloads)[c.reloads-1][0]
}

func echoServer(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func (c keptAlive) echoes() bool {
	fmt.Fprint(c, "ping")
	answer := make([]byte, len("ping"))
	_, err := io.ReadFull(c, answer)
	return err == nil && string(answer) == "ping"
}

func isOpen(addr string) bool {
	conn, err := bob.dial(addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestReloadKeepsCountsAndConnections(t *testing.T) {
	t.Parallel()
	policy := func(upstream, rate, routes string) string {
		return fmt.Sprintf("listen: 127.0.0.1:0\nupstream: %s\nlimits: {scarce: {rate: %s}}\nroutes: [%s{name: home, limits: scarce}]", upstream, rate, routes)
	}
	old := says(t, "old")
	p := startWithPolicy(t, policy(old, "2/h", ""))
	conn := alice.connect(t, p.addr)
	conn.get().want(t, 200)
	conn.get().want(t, 200)

	wantParts(t, p.reload(policy(old, "2/h", "{path: /new, deny: true}, ")), "reloaded")
	conn.get().want(t, 429, `"limit":"scarce"`)
	alice.send(p.addr, "GET", "/new", "").want(t, 403)

	p.reload(policy(says(t, "new"), "3/h", "") + "\nmax_keys: 1000")
	conn.get().want(t, 200, "new")
	conn.get().want(t, 429)
	wantParts(t, p.await("need a restart"), "settings=max_keys")
}

func TestReloadAddsAndRemovesListeners(t *testing.T) {
	t.Parallel()
	base := fmt.Sprintf("upstreams: {default: %q, echo: %q}\nlisteners:\n- addr: 127.0.0.1:0\n", says(t, "hello"), echoServer(t))
	p := startWithPolicy(t, base)
	p.reload(base + "- {addr: '127.0.200.2:0', mode: tcp, upstream: echo, conns_per_ip: 1}")
	relay := p.listener(1)
	alice.connect(t, p.addr).get().want(t, 200) // a slot of the other listener
	session := alice.connect(t, relay)
	if !session.echoes() {
		t.Fatal("the new listener does not relay")
	}
	alice.get(relay).want(t, reset)

	p.reload(base)
	if isOpen(relay) || !session.echoes() {
		t.Error("want the port closed and its session alive")
	}
	alice.get(p.addr).want(t, 200)
}

func TestAFailedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	taken, spare := says(t, ""), freeAddr()
	base := fmt.Sprintf("upstream: %s\nlisteners:\n- addr: 127.0.0.1:0\n", says(t, "hello"))
	p := startWithPolicy(t, base)
	const shutOut = "deny: 127.0.0.0/8\nroutes: [{deny: true}]\n"
	for policy, want := range map[string]string{
		"":                              "is empty",
		shutOut + base + "max_bdy: 1k":  "policy.yaml:6: max_bdy: unknown key; did you mean max_body?",
		shutOut + base + "  mode: tcp":  "needs a restart",
		shutOut + base + "allow: a.txt": "a.txt",
		shutOut + base + fmt.Sprintf("- addr: %s\n- addr: %s", spare, taken): "address already in use",
	} {
		wantParts(t, p.reload(policy), "the old policy stays", want)
		alice.get(p.addr).want(t, 200)
		if isOpen(spare) {
			t.Error("a port of the refused policy stayed open")
		}
	}
}

func TestBansFollowTheListener(t *testing.T) {
	t.Parallel()
	p := startWithPolicy(t, fmt.Sprintf(`
upstream: %s
rate: off
conn_rate: off
listeners:
  - {addr: "127.0.0.1:0"}
  - {addr: "127.0.0.1:0", bans: request}
  - {addr: "127.0.0.1:0", bans: off}
routes:
  - {path: /health, exempt: true}
  - {path: /login, failure_status: 200}
`, says(t, "wrong password")))
	eventually(t, "a ban", func() bool { return alice.send(p.addr, "POST", "/login", "").status == reset })
	alice.get(p.listener(1)).want(t, 403, `"reason":"banned"`)
	alice.send(p.listener(1), "GET", "/health", "").want(t, 200)
	alice.get(p.listener(2)).want(t, 200)
	bob.get(p.addr).want(t, 200)
}

func TestVisitorCookieOutlivesARestart(t *testing.T) {
	t.Parallel()
	state := filepath.Join(t.TempDir(), "state")
	policy := "limits: {visits: {rate: 100/h, by: visitor}}\nroutes: [{limits: visits}]"
	args := []string{"--listen", "127.0.0.1:0", "--upstream", says(t, "hello"), "--state-dir"}
	cookie, _, _ := strings.Cut(alice.get(startWithPolicy(t, policy, append(args, state)...).addr).header.Get("Set-Cookie"), ";")
	if mode := must(os.Stat(filepath.Join(state, secretFile))).Mode(); cookie == "" || mode != 0o600 {
		t.Fatalf("got the cookie %q and a secret of mode %v", cookie, mode)
	}
	isReplaced := func(p *configured) bool { return alice.get(p.addr, "Cookie", cookie).header.Get("Set-Cookie") != "" }
	if isReplaced(startWithPolicy(t, policy, append(args, state)...)) {
		t.Error("a process with the same state folder replaced the cookie")
	}
	stateless := startWithPolicy(t, policy, append(args, os.DevNull+"/state")...)
	stateless.await("will not outlive a restart")
	if !isReplaced(stateless) {
		t.Error("a process with another secret took the cookie")
	}
}
