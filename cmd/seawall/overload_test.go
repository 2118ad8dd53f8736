package main

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"seawall/l7/admin"
)

func TestSeatsQueueAndStreams(t *testing.T) {
	t.Parallel()
	upstream, arrived, release := heldSite(t)
	policy := "listen: 127.0.0.1:0\nroutes: [{path: /poll, long_poll: true}]\nqueue_timeout: "
	p := startWithPolicy(t, policy+"1m", "--upstream", upstream, "--upstream-concurrency", "1", "--upstream-streams", "1")
	o, replies := p.operator(), make(chan reply, 3)
	for _, target := range []string{"/", "/poll"} {
		go func() { replies <- alice.at(p.process, target)() }()
		<-arrived
	}
	go func() { replies <- bob.get(p.addr) }()
	eventually(t, "a queue", func() bool {
		load := o.status().Upstreams["default"]
		load.Overloaded = false
		return load == admin.Upstream{Seats: 1, Taken: 1, Queued: 1, Streams: 1}
	})
	o.run("status", 0, "default 1 1 1 1")
	bob.at(p.process, "/poll")().want(t, 503, "overload")
	p.reload(policy + "10ms")
	bob.get(p.addr).want(t, 503, "overload")
	close(release)
	for range 3 {
		(<-replies).want(t, 200, "late")
	}
}

func TestHealthChecksPassOverASickServer(t *testing.T) {
	t.Parallel()
	sick := site(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	p := start(t, says(t, "well"), "--upstream", sick, "--upstream-health", "/health")
	p.await("WARN.*" + sick)
	admits(t, 10, alice.at(p, "/")).want(t, 200, "well")
}

func TestCacheAndChallenge(t *testing.T) {
	t.Parallel()
	var fetches atomic.Int64
	upstream := site(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		fmt.Fprintf(w, "fetch %d of %s.", fetches.Add(1), r.URL)
	})
	p := startWithPolicy(t, `
listen: 127.0.0.1:0
limits: {misses: {rate: 2/h}}
routes:
  - {path: /bare, cache: {keep_query: []}}
  - {path: /fresh, cache: off}
  - {path: /guarded, challenge: always}
  - {cache: {keep_query: page, bypass_cookies: "sid*", miss_limit: misses}}
`, "--upstream", upstream, "--cache-size", "16MiB", "--challenge-bits", "8")
	for _, c := range [][2]string{
		{"/bare", "fetch 1 of /bare."}, {"/bare?b", "fetch 1 "}, {"/fresh", "fetch 2 "}, {"/fresh", "fetch 3 "},
		{"/?page=1", "fetch 4 of /?page=1."}, {"/?x=2&page=1", "fetch 4 "},
	} {
		alice.at(p.process, c[0])().want(t, 200, c[1])
	}
	alice.at(p.process, "/?page=1", "Cookie", "sid2=a")().want(t, 200, "fetch 5 ")
	alice.at(p.process, "/?page=2")().want(t, 429, "misses")
	p.operator().call("POST", "/api/allows", `{"ip":"203.0.113.7"}`).want(t, 200)
	alice.at(p.process, "/?page=1")().want(t, 200, "fetch 4 ") // a live change keeps the cache
	alice.at(p.process, "/guarded", "Accept", "text/html", "Sec-Fetch-Mode", "navigate")().want(t, 403, "<script")
	must(readSecret(p.operator().state, secretFile))
}
