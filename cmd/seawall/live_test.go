package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall/l7/admin"
)

func (v visitor) at(p *process, target string, fields ...string) func() reply {
	return func() reply { return v.send(p.addr, http.MethodGet, target, "", fields...) }
}

func TestOverrides(t *testing.T) {
	t.Parallel()
	p := startWithPolicy(t, operatedPolicy, "--upstream", says(t, "hello"))
	o, scarce := p.operator(), alice.at(p.process, "/scarce")
	admits(t, 2, scarce).want(t, 429)
	o.run("limit scarce 3/h --for 1d", 0, "scarce is 3/h in place of 2/h until")
	admits(t, 1, scarce).want(t, 429)
	if l := ask[map[string]map[string]admin.Limit](o, "/api/limits")["limits"]["scarce"]; l.Rate != "3/h" || l.ConfiguredRate != "2/h" || l.Passed != 3 || time.Until(l.Until) < 23*time.Hour {
		t.Errorf("got %+v", l)
	}
	o.run("limit scarce off", 0)
	scarce().want(t, 200)
	o.run("limit scarce --remove", 0, "follows the settings")
	scarce().want(t, 429)

	o.run("limit ip 2/h", 0)
	admits(t, 2, bob.at(p.process, "/scarce")).want(t, 429, `"limit":"ip"`)
	bob.get(p.addr).want(t, 429)
	o.run("limit ip:own 3/h", 0)
	admits(t, 3, bob.at(p.process, "/own")).want(t, 429)

	o.run("dry-run on", 0, "dry-run is on")
	admits(t, 5, bob.at(p.process, "/")).want(t, 200)
	o.run("dry-run --remove", 0, "is off")
	bob.get(p.addr).want(t, 429)

	writeFile(t, p.path, "listen: 127.0.0.1:0\nrate: 500/s")
	o.run("reload", 0, "reloaded", `the override of "ip:own" does nothing`)
	bob.get(p.addr).want(t, 429)
	o.run("limit ip:own --remove", 0)
	writeFile(t, p.path, "rat: 1/s")
	o.run("reload", 2, "the old policy stays", "policy.yaml:1", "did you mean rate?")
	if s := o.status(); len(s.Warnings) > 0 || len(s.Overrides) != 1 || s.Limits["ip"].ConfiguredRate != "500/s" {
		t.Errorf("got %+v", s)
	}
}

func TestBansAndAllows(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"), "--rate", "3/h", "--trusted-proxy", string(local), "--allow", "127.0.3.1", "--conns-per-ip", "50")
	o := p.operator()
	open := alice.connect(t, p.addr)
	open.get().want(t, 200)
	o.run("ban 127.0.1.9/24", 0, "127.0.1.0/24 is banned")
	alice.get(p.addr).want(t, reset)
	open.get().want(t, 403, `"reason":"banned"`)
	local.get(p.addr, "X-Forwarded-For", string(alice)).want(t, 403)
	bob.get(p.addr).want(t, 200)
	o.run("unban 127.0.1.1", 0, "the ban of 127.0.1.0/24 still applies")
	o.run("client 127.0.1.1", 0, "state banned", "127.0.1.0/24 until it is undone")

	o.run("allow 127.0.1.1", 0)
	admits(t, 5, alice.at(p, "/")).want(t, 200)
	admits(t, 5, visitor("127.0.3.1").at(p, "/")).want(t, 200)
	o.run("allow --list", 0, "127.0.1.1 until")
	o.run("allow 127.0.1.1 --remove", 0, "no longer allowed")
	alice.get(p.addr).want(t, reset)
	o.call("DELETE", "/api/bans/127.0.1.0/24", "").want(t, 200)
	admits(t, 2, alice.at(p, "/")).want(t, 429)

	o.run("ban 127.0.0.1", 0, "trusted proxy")
	neighbour := local.at(p, "/", "X-Forwarded-For", "2001:db8::2")
	o.run("ban 2001:DB8::1", 0, "2001:db8::/64 is banned")
	neighbour().want(t, 403)
	o.run("unban 2001:db8::2", 0)
	o.run("ban 2001:db8::2/128", 0, "2001:db8::2 is banned")
	o.run("unban 2001:db8::2", 0)
	neighbour().want(t, 200)

	o.run("ban 127.0.2.1 --for 300ms", 0)
	p.await(`live change ended.*ban 127.0.2.1/32`)
	bob.get(p.addr).want(t, 200)
}

func TestChangesOutliveAKill(t *testing.T) {
	t.Parallel()
	upstream, state := says(t, "hello"), t.TempDir()
	p := start(t, upstream, "--state-dir", state)
	o := p.operator()
	o.call("POST", "/api/bans", `{"ip":"127.0.1.1","duration":"1h"}`).want(t, 200)
	o.call("PUT", "/api/limits/ip", `{"rate":"1/h"}`).want(t, 200)
	p.kill()

	p = start(t, upstream, "--state-dir", state)
	alice.get(p.addr).want(t, reset)
	admits(t, 1, bob.at(p, "/")).want(t, 429)
	if p.operator().token != o.token {
		t.Error("the token changed")
	}
	p.stop()

	writeFile(t, filepath.Join(state, "changes"), "seawall changes 99\n")
	status, out := finish(t, nil, "--listen", "127.0.0.1:0", "--upstream", upstream, "--state-dir", state)
	wantParts(t, out, state, "mend or remove")
	if status != 1 {
		t.Errorf("exit status %d with changes of another version", status)
	}
}

func TestTwoSitesOfOneUserKeepTheirChangesApart(t *testing.T) {
	t.Parallel()
	upstream, home := says(t, "hello"), "XDG_STATE_HOME="+t.TempDir()
	run := func(addr string) *process {
		return spawn(t, "env", home, binary, "--listen", addr, "--upstream", upstream, "--shm", "off").listening()
	}
	first := run(freeAddr())
	if status, out := finish(t, []string{home}, "ban", string(alice), "--admin", first.operator().addr); status != 0 {
		t.Fatal(out)
	}
	alice.get(run(freeAddr()).addr).want(t, 200)
	first.stop()
	alice.get(run(first.addr).addr).want(t, reset)
}

func TestServesWithoutAStateFolder(t *testing.T) {
	t.Parallel()
	token := writeFile(t, filepath.Join(t.TempDir(), "token"), "a-token-of-this-test")
	p := start(t, says(t, "hello"), "--state-dir", os.DevNull+"/state", "--admin-token-file", token)
	o := operator{t: t, addr: p.awaitMatches(`admin port open" addr=(\S+)`, 1)[0][1], token: "a-token-of-this-test"}
	o.call("POST", "/api/bans", `{"ip":"127.0.1.1"}`).want(t, 200)
	alice.get(p.addr).want(t, reset)
	if !o.isWarned("lost at a restart") {
		t.Error("the status has no warning")
	}
}

// cashier answers 500 on /paid/broken.
func cashier(t *testing.T) string {
	return site(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/paid/broken" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
}

func (o operator) balance(account string) int {
	o.t.Helper()
	return ask[struct{ Balance int }](o, "/api/credits/paid/"+account).Balance
}

func TestCreditsOutliveAKill(t *testing.T) {
	t.Parallel()
	args := []string{"--upstream", cashier(t), "--state-dir", t.TempDir()}
	p := startWithPolicy(t, "listen: 127.0.0.1:0", args...)
	p.reload(operatedPolicy)
	const account, escaped = "sk/../Secret key", "sk%2F..%2FSecret%20key"
	o := p.operator()
	alice.at(p.process, "/paid/broken", "X-Account", account)().want(t, 500)
	eventually(t, "the refund", func() bool { return o.balance(escaped) == 4 })
	admits(t, 2, alice.at(p.process, "/paid", "X-Account", account)).want(t, 429, `"reason":"credits"`)
	o.call("POST", "/api/credits/paid/"+escaped, `{"add":5}`).want(t, 200, `"balance": 5`)
	alice.at(p.process, "/paid", "X-Account", account)().want(t, 200)
	p.kill()
	if strings.Contains(p.log(), "Secret") {
		t.Error("the key was logged")
	}
	p = startWithPolicy(t, operatedPolicy, args...)
	admits(t, 1, alice.at(p.process, "/paid", "X-Account", account)).want(t, 429)
}

func awaitNodes(t *testing.T, nodes ...*configured) {
	t.Helper()
	for _, p := range nodes {
		eventually(t, "the cluster", func() bool { s := p.operator().status(); return *s.RedisHealthy && s.Nodes == len(nodes) })
	}
}

func TestChangesReachEveryNode(t *testing.T) {
	t.Parallel()
	redis := startRedis(t)
	args := []string{"--upstream", cashier(t), "--redis", "redis://" + redis.addr}
	a, b := startWithPolicy(t, operatedPolicy, args...), startWithPolicy(t, operatedPolicy, args...)
	awaitNodes(t, a, b)
	o := a.operator()
	o.call("POST", "/api/bans", `{"ip":"127.0.1.1"}`).want(t, 200)
	o.call("PUT", "/api/limits/scarce", `{"rate":"7/h"}`).want(t, 200)
	o.call("POST", "/api/credits/paid/acme", `{"add":6}`).want(t, 200)
	eventually(t, "the changes", func() bool {
		return alice.get(b.addr).status == reset && b.operator().status().Limits["scarce"].Rate == "7/h"
	})
	eventually(t, "an automatic ban", func() bool { return bob.send(a.addr, "POST", "/login", "").status == reset })
	eventually(t, "its spread", func() bool { return bob.get(b.addr).status == reset })

	late := startWithPolicy(t, operatedPolicy, args...)
	awaitNodes(t, a, b, late)
	eventually(t, "the bans on a later node", func() bool { return late.operator().status().Bans == 2 })
	admits(t, 5, local.at(late.process, "/paid", "X-Account", "acme")).want(t, 429, "credits")
	late.operator().run("unban 127.0.0.0/16", 0, "the ban of 127.0.1.1 still applies")
	late.operator().run("unban 127.0.1.1", 0)
	for _, p := range []*configured{a, b, late} {
		eventually(t, "the unbans", func() bool { return alice.get(p.addr).status == 200 && bob.get(p.addr).status == 200 })
	}

	redis.kill()
	eventually(t, "the outage", func() bool { return !*o.status().RedisHealthy && o.isWarned("Redis is down") })
	o.run("ban 127.0.1.1", 0, "once it is back")
	alice.get(a.addr).want(t, reset)
	o.call("GET", "/api/credits/paid/acme", "").want(t, 503)
}

func TestClusterSettings(t *testing.T) {
	t.Parallel()
	redis, upstream := startRedis(t), says(t, "hello")
	const policy = `
listen: 127.0.0.1:0
rate: off
conn_rate: off
on_redis_error: closed
limits:
  exact: {rate: 10/day, by: all, sync: strict}
  lenient: {rate: 1/day, on_redis_error: open}
routes: [{path: /exact, limits: exact}, {path: /lenient, limits: lenient}]
`
	node := func(secret string) *configured {
		return startWithPolicy(t, policy, "--upstream", upstream, "--redis", "redis://"+redis.addr, "--cluster-conns-per-ip", "3",
			"--secret-file", writeFile(t, filepath.Join(t.TempDir(), "secret"), secret))
	}
	a, b := node("the secret of two nodes"), node("the secret of two nodes\n")
	awaitNodes(t, a, b)
	if a.operator().isWarned("secret") {
		t.Error("nodes with one secret warn")
	}
	c := node("the secret of the third")
	awaitNodes(t, a, b, c)
	a.await("another secret")
	if !c.operator().isWarned("2 of the other nodes") {
		t.Error("the third node's status has no warning")
	}

	var admitted atomic.Int64
	var clients sync.WaitGroup
	for i := range 30 {
		clients.Go(func() {
			if visitor(fmt.Sprint("127.0.4.", 1+i)).at([]*configured{a, b, c}[i%3].process, "/exact")().status == 200 {
				admitted.Add(1)
			}
		})
	}
	// A Redis that is starved of CPU counts as down, and then this limit admits fewer.
	clients.Wait()
	if admitted.Load() > 10 || admitted.Load() < 10 && !strings.Contains(a.log()+b.log()+c.log(), "Redis is down") {
		t.Errorf("a strict limit of 10 admitted %d", admitted.Load())
	}

	for range 3 {
		bob.connect(t, a.addr).get().want(t, 200)
	}
	eventually(t, "the cap on another node", func() bool { return bob.get(b.addr).status == reset })

	redis.kill()
	eventually(t, "the outage", func() bool { return !*c.operator().status().RedisHealthy })
	admits(t, 3, alice.at(c.process, "/lenient")).want(t, 200)
}

func TestAClosedLimitAnswers503WithoutRedis(t *testing.T) {
	t.Parallel()
	redis := startRedis(t)
	p := start(t, says(t, "hello"), "--redis", "redis://"+redis.addr, "--on-redis-error", "closed")
	eventually(t, "an answer", func() bool { return alice.get(p.addr).status == 200 })
	redis.kill()
	eventually(t, "a 503", func() bool { return strings.Contains(alice.get(p.addr).body, "redis_down") })
}

func TestABucketKeepsItsLevelThroughAnOverrideAndARestart(t *testing.T) {
	t.Parallel()
	upstream, table := says(t, "hello"), filepath.Join(t.TempDir(), "table")
	p := start(t, upstream, "--rate", "4/h", "--shm", table)
	admits(t, 4, alice.at(p, "/")).want(t, 429)
	p.operator().call("PUT", "/api/limits/ip", `{"rate":"3/h"}`).want(t, 200)
	alice.get(p.addr).want(t, 429)
	p.stop()
	p = start(t, upstream, "--rate", "5/day", "--shm", table)
	admits(t, 2, alice.at(p, "/")).want(t, 429)
}
