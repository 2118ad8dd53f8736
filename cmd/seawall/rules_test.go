package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"seawall/l7/admin"
	"seawall/l7/geotest"
)

var asSpider = []string{"User-Agent", "Mozilla/5.0 (compatible; Bytespider)"}

func TestLiveRulesReachEveryNodeAndOutliveARestart(t *testing.T) {
	t.Parallel()
	redis, upstream := startRedis(t), says(t, "hello")
	const policy = "listen: 127.0.0.1:0\nrules: [{name: own, path: /private, action: deny}]"
	var nodes []*configured
	for range 3 {
		nodes = append(nodes, startWithPolicy(t, policy, "--upstream", upstream, "--redis", "redis://"+redis.addr, "--state-dir", t.TempDir()))
	}
	awaitNodes(t, nodes...)
	o := nodes[0].operator()
	everywhere := func(status int) {
		for _, p := range nodes {
			eventually(t, fmt.Sprint(status, " on every node"), func() bool { return alice.get(p.addr, asSpider...).status == status })
			bob.get(p.addr).want(t, 200)
		}
	}
	o.run("rule deny --agent *bytespider* --for 1h --name spider", 0, "the rule spider is in force until", "seawall rule spider --remove")
	everywhere(403)
	nodes[2].operator().run("rule --list", 0, "spider deny 1 until", "--agent '*bytespider*' own deny 0 in the policy file --path /private")
	wantParts(t, o.metrics(), `seawall_rule_matches_total{rule="spider"} 1`)
	nodes[1].operator().run("rule challenge --agent *bytespider* --name spider", 0, "it replaces the rule")
	eventually(t, "a challenge", func() bool { return strings.Contains(alice.get(nodes[0].addr, asSpider...).body, "challenge") })

	nodes[0].stop()
	alone := start(t, upstream, "--state-dir", o.state)
	alice.get(alone.addr, asSpider...).want(t, 403, "challenge")

	nodes = nodes[1:]
	nodes[1].operator().run("rule spider --remove", 0, "is removed")
	everywhere(200)
	nodes[0].operator().run("rule deny --agent *bytespider* --for 300ms", 0)
	nodes[1].awaitMatches(`live change ended" change="rule deny-`, 1)
	everywhere(200)
}

func TestABadRuleChangesNothing(t *testing.T) {
	t.Parallel()
	p := startWithPolicy(t, "listen: 127.0.0.1:0\nrules: [{name: own, path: /private, action: deny}]", "--upstream", says(t, "hello"))
	o := p.operator()
	for body, want := range map[string]string{
		`{"action":"deny"}`:                              "needs a matcher",
		`{"agent":"a"}`:                                  "trust, demote, limit, challenge, deny",
		`{"action":"deny","agent":[]}`:                   "has no value",
		`{"action":"deny","path":"/a","agent":null}`:     "has no value",
		`{"action":"deny","path":"/a","agnet":"a"}`:      "unknown field",
		`{"action":"deny","not":{"agnet":"a"}}`:          "unknown field",
		`{"action":"deny","path":"/a","not":{}}`:         "not: it needs a matcher",
		`{"action":"deny","asn":64500}`:                  "asn: it needs a file",
		`{"action":"deny","from":"/etc/hosts"}`:          "from:",
		`{"action":"deny","rank":"admin"}`:               "want stranger, crawler",
		`{"action":"deny","path":"a"}`:                   "must begin with",
		`{"action":"limit","path":"/a"}`:                 "needs a rate",
		`{"action":"deny","path":"/a","duration":"now"}`: "duration:",
		`{"action":"deny","path":"/a","name":"a b"}`:     "name:",
		`{"action":"deny","path":"/a","name":"own"}`:     "the policy file has a rule named own",
	} {
		o.call("POST", "/api/rules", body).want(t, 400, want)
	}
	local.send(o.addr, "POST", "/api/rules", `{"action":"deny","path":"*"}`).want(t, 401)
	for line, want := range map[string]string{
		"rule block --path /a": "not an action", "rule deny": "needs a matcher", "rule own --remove": "is in the policy file",
		"rule other --remove": "no live rule", "rule deny --not member": "--not: want", "top --group tribe": "--group:", "tail --cohort x": "eight hex digits",
	} {
		o.run(line, 2, want)
	}
	if rules := ask[admin.Rules](o, "/api/rules").Rules; len(rules) != 1 {
		t.Errorf("got %+v", rules)
	}
}

func TestGroupsAndPreviews(t *testing.T) {
	t.Parallel()
	upstream, _ := forum(t)
	places := filepath.Join(t.TempDir(), "places.mmdb")
	place := func(asn uint32) {
		writeFile(t, places+".new", string(geotest.File(t, map[string]mmdbtype.Map{"127.5.0.0/16": geotest.Place(asn, "Cloud\x1b[31m", "DE")})))
		must(0, os.Rename(places+".new", places))
	}
	place(64500)
	p := startWithPolicy(t, forumPolicy(t, upstream), "--geo", places, "--state-dir", t.TempDir())
	o := p.operator()
	o.awaitMember(p.addr)
	for i := range 12 {
		visitor(fmt.Sprintf("127.5.%d.1", i%6)).send(p.addr, "GET", fmt.Sprintf("/r/blame/%07x/a.c?key=secret", 0xabc0000+i), "", asSpider...).want(t, 200)
	}
	for kind, want := range map[string]string{
		"cohort": "Bytespider), asking for /r/blame/*, from 6 networks, mostly AS64500 Cloud%1B[31m", "agent": "12 6", "path": "12 0 0 0 /r/blame/*/a.c",
		"network": "127.5.3.0/24", "asn": "64500 Cloud%1B", "country": "12 0 0 0 DE", "rank": "member",
	} {
		if out := o.run("top --group "+kind, 0, want); strings.Contains(out, "secret") {
			t.Errorf("a query is shown: %s", out)
		}
	}
	o.run("rule deny --asn AS64500 --query key=s* --preview", 0, "matched 12 of", "from 6 addresses", "member 0", "stranger 12")
	o.run("rule deny --path /* --preview", 0, "warning: real people are among them")
	visitor("127.5.0.1").get(p.addr).want(t, 200)

	o.run("rule deny --asn 64501", 0)
	place(64501)
	eventually(t, "the new file", func() bool { return visitor("127.5.0.1").get(p.addr).status == 403 })
	writeFile(t, places, "half a download")
	p.await("a changed file cannot be used")
	visitor("127.5.0.1").get(p.addr).want(t, 403)

	// A node that lacks the file passes over that rule, and says so.
	p.stop()
	other := start(t, upstream, "--state-dir", o.state)
	other.await("the live rule .* does nothing here: asn")
	visitor("127.5.0.1").get(other.addr).want(t, 200)
}

func TestTailShowsNoSecretAndTellsASlowReader(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"), "--rate", "off", "--conn-rate", "off")
	o := p.operator()
	o.run("rule deny --agent *bytespider* --name spider", 0)
	tail := spawn(t, binary, "tail", "--not", "agent=quiet", "--admin", o.addr, "--state-dir", o.state)
	eventually(t, "a first line", func() bool { bob.get(p.addr); return strings.Contains(tail.log(), "200 served GET") })
	alice.get(p.addr, "User-Agent", "quiet")
	alice.send(p.addr, "GET", "/reset/secretXkQzRtBnWmLpYsDvGh1?key=secret", "", append([]string{"Cookie", "sid=secret", "Authorization", "Bearer secret"}, asSpider...)...)
	if line := tail.await("Bytespider"); !regexp.MustCompile(`127.0.1.1 +stranger +\w{8} 403 refused \(denied by the rule spider\) GET \S+/reset/\* `).MatchString(line) ||
		strings.Contains(tail.log(), "secret") || strings.Contains(tail.log(), "quiet") {
		t.Errorf("got %s", tail.log())
	}
	local.send(o.addr, "GET", "/api/tail?query=key%3Ds*", "").want(t, 401)

	tail.signal(syscall.SIGSTOP)
	conn := alice.connect(t, p.addr)
	replies := bufio.NewReader(conn)
	request := "GET /" + strings.Repeat("p/", 100) + " HTTP/1.1\r\nHost: a\r\nUser-Agent: bytespider" + strings.Repeat("\xff", 200) + "\r\n\r\n"
	for range 300 {
		fmt.Fprint(conn, strings.Repeat(request, 50))
		for range 50 {
			must(0, must(http.ReadResponse(replies, nil)).Body.Close())
		}
	}
	tail.signal(syscall.SIGCONT)
	tail.await("lines were lost")
	p.stop()
	tail.await("the proxy has stopped")
}

func TestAReferenceSaysWhyEvenOnAnotherNode(t *testing.T) {
	t.Parallel()
	const policy = "listen: 127.0.0.1:0\nlimits: {login: {rate: 1/h}}\nroutes: [{path: /login, limits: login}]"
	upstream, log := says(t, "hello"), filepath.Join(t.TempDir(), "access.log")
	p, other := startWithPolicy(t, policy, "--upstream", upstream, "--access-log", log), startWithPolicy(t, policy, "--upstream", upstream)
	page := admits(t, 1, alice.at(p.process, "/login?password=secret", asReader...))
	reference := regexp.MustCompile(`Reference (\S{14})<`).FindStringSubmatch(page.body)[1]
	if out := p.operator().run("why "+strings.ToLower(reference), 0, "too many requests, under the limit login", "limits.login.rate", string(alice), "/login", "reader"); strings.Contains(out, "secret") {
		t.Errorf("got %s", out)
	}
	other.operator().run("why "+reference, 0, "under the limit login", "that end in "+reference[10:])
	other.operator().run("why AAAA-AAAA-AAAA", 2, "wrong character")
	var refusal struct{ Reference string }
	must(0, json.Unmarshal([]byte(alice.at(p.process, "/login")().body), &refusal))
	other.operator().run("why "+refusal.Reference, 0, "under the limit login")
	eventually(t, "the log", func() bool { return strings.Contains(string(must(os.ReadFile(log))), `"reference":"`+reference) })
}

func TestReplayAndExplainKnowRules(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	policy := writeFile(t, filepath.Join(dir, "policy.yaml"), `upstream: 127.0.0.1:1
rules:
  - {name: shape, not: {cohort: 7f3a91c2}, path: /never, action: deny}
  - {name: spider, agent: "*spider*", action: deny, dry_run: true}
  - {name: blame, path: "/blame/*", rank: stranger, action: challenge}
`)
	line := `203.0.113.%d - - [30/Dec/2026:10:00:00 +0000] "GET %s HTTP/1.1" 200 5 "-" %q` + "\n"
	log := writeFile(t, filepath.Join(dir, "access.log"), fmt.Sprintf(line+line+line, 1, "/", "Spider", 2, "/blame/a", "reader", 3, "/never", "reader"))
	_, out := finish(t, nil, "replay", "--config", policy, log)
	wantParts(t, out, "Refused: 1 of 3", "rule:spider", "The rule blame matched 1 of 3", "these rules were skipped: shape", "everyone for a stranger: blame")
	_, out = finish(t, nil, "explain", "--config", policy, "-H", "User-Agent: spider", "GET", "/blame/a")
	wantParts(t, out, "spider: deny, dry run", "blame: challenge")
}

func TestARulesSecretsNeedTheToken(t *testing.T) {
	t.Parallel()
	p := startWithPolicy(t, "listen: 127.0.0.1:0\nrules: [{headers: {X-Key: s3cret}, action: trust}]", "--upstream", says(t, "hello"))
	o := p.operator()
	o.run("rule deny --path /a --not query=key=s3cret", 0)
	p.await("live change in force")
	o.call("GET", "/api/rules", "").want(t, 200, "s3cret")
	if shown := local.send(o.addr, "GET", "/api/rules", "").body + p.log(); strings.Contains(shown, "s3cret") || !strings.Contains(shown, "X-Key") {
		t.Error(shown)
	}
	local.send(o.addr, "GET", "/api/tail?path=/hooks/a*", "").want(t, 401)
}
