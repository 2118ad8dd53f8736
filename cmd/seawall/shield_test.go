package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"seawall/l7/admin"
)

const finder visitor = "127.0.9.1"

var (
	asReader = []string{"Accept", "text/html", "User-Agent", "reader"}
	asMember = append([]string{"Cookie", "sid=ann"}, asReader...)
	asFinder = []string{"Accept", "text/html", "User-Agent", "Finder/1.0"}
)

// forum makes one page at a time, and knows one session.
func forum(t *testing.T) (addr string, checks *atomic.Int64) {
	checks = new(atomic.Int64)
	worker := make(chan struct{}, 1)
	return site(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/account" {
			checks.Add(1)
			if r.Header.Get("Cookie") != "sid=ann" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			return
		}
		select {
		case worker <- struct{}{}:
			time.Sleep(40 * time.Millisecond)
			<-worker
			fmt.Fprint(w, "page")
		case <-r.Context().Done():
		}
	}), checks
}

func forumPolicy(t *testing.T, upstream string) string {
	ranges := writeFile(t, filepath.Join(t.TempDir(), "finder.json"), `{"prefixes": [{"ipv4Prefix": "127.0.9.0/24"}]}`)
	return fmt.Sprintf("listen: 127.0.0.1:0\nupstream: %s\nshield: true\nmembers: {cookies: [sid], check: /account}\n"+
		"crawlers: {finder: {agent: 'finder/*', addresses: %s}}\n", upstream, ranges)
}

// rankCount reads one of the counts by rank from the metrics.
func (o operator) rankCount(outcome, rank string) int {
	pattern := regexp.MustCompile(fmt.Sprintf(`seawall_rank_%s_total\{rank="%s"\} (\d+)`, outcome, rank))
	return must(strconv.Atoi(pattern.FindStringSubmatch(o.metrics())[1]))
}

func (o operator) awaitMember(addr string) {
	o.t.Helper()
	eventually(o.t, "a member", func() bool { alice.get(addr, asMember...); return o.rankCount("served", "member") > 0 })
}

// earnHistory returns the Cookie field of a browser that ranks as returning, whose visits came from ever new addresses of one network.
func (o operator) earnHistory(addr string) (cookie string) {
	o.t.Helper()
	visits := 0
	eventually(o.t, "a returning visitor", func() bool {
		visits++
		r := visitor(fmt.Sprintf("127.1.0.%d", 1+visits%250)).get(addr, append([]string{"Cookie", cookie}, asReader...)...)
		if set := r.header.Get("Set-Cookie"); set != "" {
			cookie, _, _ = strings.Cut(set, ";")
		}
		return o.rankCount("served", "returning") > 0
	})
	return cookie
}

// readers is a crowd of a fixed size with a fresh loopback network for every request. It keeps no cookie.
type readers struct {
	unserved atomic.Int64
	stop     func()
}

func sendReaders(t *testing.T, addr string) *readers {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	var all sync.WaitGroup
	var sent atomic.Int64
	crowd := &readers{stop: func() { cancel(); all.Wait() }}
	for range 80 {
		all.Go(func() {
			for ctx.Err() == nil {
				n := sent.Add(1)
				if visitor(fmt.Sprintf("127.%d.%d.1", 64+n>>8&63, n&255)).get(addr, asReader...).status != http.StatusOK {
					crowd.unserved.Add(1)
					time.Sleep(200 * time.Millisecond)
				}
			}
		})
	}
	t.Cleanup(crowd.stop)
	return crowd
}

func startNginx(t *testing.T, upstream string) (addr string) {
	addr, dir := freeAddr(), t.TempDir()
	writeFile(t, filepath.Join(dir, "nginx.conf"), fmt.Sprintf(`daemon off; master_process off; pid pid; events {}
		http {
			access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			server { listen %s; location / {
				proxy_pass http://%s;
				proxy_set_header Host $http_host;
				proxy_set_header User-Agent $http_user_agent;
				proxy_set_header X-Forwarded-For $remote_addr;
			} }
		}`, addr, upstream))
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = "/usr/sbin/nginx"
	}
	spawn(t, program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	eventually(t, "nginx", func() bool { return local.get(addr).status == http.StatusOK })
	return addr
}

func TestTheShieldBehindNginx(t *testing.T) {
	t.Parallel()
	upstream, _ := forum(t)
	p := startWithPolicy(t, forumPolicy(t, upstream), "--trusted-proxy", string(local))
	o, front := p.operator(), startNginx(t, p.addr)
	o.awaitMember(front)
	asReturning := append([]string{"Cookie", o.earnHistory(front)}, asReader...)
	time.Sleep(2 * time.Second) // an overload dates from the start of its queue, in whole seconds

	sendReaders(t, front)
	p.await(`overload began.* cohort=[0-9a-f]{8} agent=reader`)
	eventually(t, "a challenge", func() bool { return o.rankCount("challenged", "stranger") > 0 })
	for rank, fields := range map[string][]string{"member": asMember, "returning": asReturning, "crawler": asFinder} {
		before := o.rankCount("served", rank)
		finder.get(front, fields...).want(t, 200, "page")
		if o.rankCount("served", rank) != before+1 || o.rankCount("challenged", rank)+o.rankCount("refused", rank) != 0 {
			t.Errorf("%s: the counts are %+v", rank, o.status().Ranks)
		}
	}
	if o.rankCount("waited", "stranger") == 0 {
		t.Error("no stranger is counted as having waited")
	}
}

func TestTheSwitchActsOnACrowdThatIsThereAlready(t *testing.T) {
	t.Parallel()
	upstream, _ := forum(t)
	p := start(t, upstream)
	if cookie := alice.get(p.addr, asReader...).header.Get("Set-Cookie"); cookie != "" {
		t.Errorf("without the shield a page sets %q", cookie)
	}
	o, crowd := p.operator(), sendReaders(t, p.addr)
	o.run("shield on", 0)
	p.await("overload began")
	eventually(t, "a challenge", func() bool { return crowd.unserved.Load() > 0 && o.rankCount("challenged", "stranger") > 0 })
	o.run("shield off", 0)
	if r := bob.get(p.addr, asReader...); r.status != http.StatusOK || r.header.Get("Set-Cookie") != "" {
		t.Errorf("with the shield off again a page gets %d %v", r.status, r.header)
	}
}

func TestADryRunOfTheShieldTurnsNobodyAway(t *testing.T) {
	t.Parallel()
	upstream, _ := forum(t)
	p := start(t, upstream, "--shield", "--dry-run")
	o, crowd := p.operator(), sendReaders(t, p.addr)
	p.await("overload began.*dry_run=true")
	eventually(t, "a challenge that was not made", func() bool { return o.rankCount("would_challenge", "stranger") > 0 })
	p.await("would.*reason=challenge")
	crowd.stop()
	if done := o.status().Ranks["stranger"]; crowd.unserved.Load() != 0 || done != (admin.Outcomes{Served: done.Served}) {
		t.Errorf("%d requests were not served, and the counts are %+v", crowd.unserved.Load(), done)
	}
}

func TestMembersOutliveAnUpgradeAndARestart(t *testing.T) {
	t.Parallel()
	upstream, checks := forum(t)
	l := startLineage(t, forumPolicy(t, upstream))
	member := append([]string{"Host", "forum.example"}, asMember...)
	o := l.operator()
	eventually(t, "a member", func() bool { alice.get(l.addr, member...); return o.rankCount("served", "member") > 0 })
	asked := checks.Load()
	isRemembered := func(after string, o operator, addr string) {
		t.Helper()
		bob.get(addr, member...).want(t, 200)
		if o.rankCount("served", "member") != 1 || checks.Load() != asked {
			t.Errorf("after %s: %d new checks, and the counts %+v", after, checks.Load()-asked, o.status().Ranks)
		}
	}
	wantParts(t, l.upgrade(), "upgraded")
	l.awaitStopped(1)
	isRemembered("an upgrade", o, l.addr)

	saved := must(filepath.Glob(filepath.Join(o.state, "*", shieldFile)))
	saved = append(saved, must(filepath.Glob(filepath.Join(o.state, shieldFile)))...)
	if len(saved) != 1 || strings.Contains(string(must(os.ReadFile(saved[0]))), "sid") {
		t.Fatalf("saved %q, want one file without the cookie", saved)
	}
	os.Remove(saved[0])
	l.send(syscall.SIGTERM)
	l.awaitStopped(2)
	restart := func() *process { return spawn(t, binary, "--config", l.policy).listening() }
	p := restart()
	isRemembered("a restart", p.operator(), p.addr)
	p.stop()

	for _, damaged := range []string{"{", `{"members": "AAAA"}`, `{"crawlers": "AAAA"}`, `{"upstream default": "AAAA"}`} {
		writeFile(t, saved[0], damaged)
		p = restart()
		p.await("WARN.*(cannot be read|is damaged).* will be learned again")
		bob.get(p.addr, member...).want(t, 200, "page")
		p.stop()
	}
}

func TestExplainGivesEachRankItsReason(t *testing.T) {
	t.Parallel()
	upstream, _ := forum(t)
	p := startWithPolicy(t, forumPolicy(t, upstream)+"state_dir: state\nallow: [192.0.2.0/24]")
	o := p.operator()
	o.awaitMember(p.addr)
	cookie := o.earnHistory(p.addr)
	p.stop()
	for _, c := range []struct {
		client, field string
		want          []string
	}{
		{"127.0.3.1", "Cookie: sid=ann", []string{"member: the application has confirmed"}},
		{"192.0.2.1", "Accept: */*", []string{"member: its address is on the allow list"}},
		{"127.0.3.1", "Cookie: " + cookie, []string{"returning: its cookie shows separate visits"}},
		{string(finder), "User-Agent: Finder/1.0", []string{"crawler: its address is"}},
		{"127.0.3.1", "User-Agent: Finder/1.0", []string{"stranger: ", "claims to be finder, but"}},
		{"127.0.3.1", "Cookie: sid=eve", []string{"stranger: ", "not confirmed"}},
		{"127.0.3.1", "Cookie: seawall_shield=1.forged", []string{"stranger: ", "not signed with the secret"}},
	} {
		_, out := finish(t, nil, "explain", "--config", p.path, "--client", c.client, "-H", c.field, "GET", "http://"+p.addr+"/")
		wantParts(t, out, c.want...)
	}
}
