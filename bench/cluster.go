package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os/exec"
	"strings"
	"time"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/store"
)

const clusterSize = 3

// trial is one table of the section on clusters.
type trial struct {
	name string
	run  func(*rig, context.Context) error
}

func trials() []trial {
	return []trial{{"accuracy", (*rig).accuracy}, {"faults", (*rig).redisFaults}, {"changes", (*rig).changes}, {"upgrades", (*rig).upgrades}}
}

// clusterLimits each have a route, whose path is the limit's name. All count by address.
func clusterLimits() [][2]string {
	return [][2]string{
		{"window", "rate: 1000/s"},
		{"bucket", "rate: 1000/s, algorithm: token_bucket, burst: 1000"},
		{"slow_window", "rate: 1000/day"},
		{"slow_bucket", "rate: 1000/day, algorithm: token_bucket, burst: 1000"},
		{"strict", "rate: 10/day, sync: strict"},
		{"small", fmt.Sprintf("rate: %d/s", smallLimit)},
		{"tally", fmt.Sprintf("rate: %d/h, algorithm: fixed_window", tallyLimit)},
		{"live", "rate: 10000/m"},
		{"once", "rate: 1/h, algorithm: fixed_window, sync: strict"},
		{"once_here", "rate: 1/h, algorithm: fixed_window, sync: local"},
	}
}

const (
	smallLimit = 100
	// tallyLimit refuses nothing: what is left of it tells how many requests were counted.
	tallyLimit = 100_000_000
)

// rig starts nodes of one build before one origin.
type rig struct {
	*lab
	build   proxy.Contender
	origin  *loopback.Port
	token   string // of every admin port
	clients int
}

func (l *lab) cluster(ctx context.Context, origin *loopback.Port) error {
	return l.eachBuild(func(build proxy.Contender) (err error) {
		r := &rig{lab: l, build: build, origin: origin, token: rand.Text()}
		for _, t := range l.trials {
			err = errors.Join(err, named(t.name, t.run(r, ctx)))
		}
		return err
	})
}

// newClient has an address that no limit has counted yet.
func (r *rig) newClient() loopback.Client {
	r.clients++
	return loopback.Client{Group: 1, Index: r.clients}
}

type node struct {
	server
	admin *loopback.Port
}

type nodes []node

func (all nodes) stop() {
	for _, n := range all {
		n.StopHeirs()
		_, _ = n.Port.Close(), n.admin.Close()
	}
}

// startNode starts one that stands alone, unless flags say otherwise.
func (r *rig) startNode(ctx context.Context, flags ...string) (n node, err error) {
	s := openLimits(2048)
	limits, routes := "limits:\n", "routes:\n"
	for _, limit := range clusterLimits() {
		limits += fmt.Sprintf("  %s: {%s}\n", limit[0], limit[1])
		routes += fmt.Sprintf("  - {path: /%[1]s, limits: %[1]s}\n", limit[0])
	}
	// A ban would hide how much a limit admits.
	s.Policy, s.Flags = "ban_time: off\n"+limits+routes, flags
	if n.admin, err = loopback.Reserve(); err != nil {
		return node{}, err
	}
	n.server, err = startServer(ctx, func(listen, origin netip.AddrPort) (*exec.Cmd, error) {
		return r.proxyCommand(r.build, proxy.Place{Listen: listen, Origin: origin, Admin: n.admin.Addr(), AdminToken: r.token}, s)
	}, r.origin.Addr(), false)
	if err != nil {
		_ = n.admin.Close()
		return n, err
	}
	if _, err = await(ctx, "the admin port", func() bool { _, err := r.pid(ctx, n); return err == nil }); err != nil {
		nodes{n}.stop()
	}
	return n, err
}

// startNodes returns once they share their counts.
func (r *rig) startNodes(ctx context.Context, redisURL string) (all nodes, err error) {
	defer func() {
		if err != nil {
			all.stop()
		}
	}()
	for range clusterSize {
		n, err := r.startNode(ctx, "--redis", redisURL)
		if err != nil {
			return all, err
		}
		all = append(all, n)
	}
	if _, err := await(ctx, "the nodes to share their counts", func() bool { return r.sharing(ctx, all) }); err != nil {
		return all, err
	}
	return all, load.Sleep(ctx, settleCounts) // and to learn how many they are
}

// settleCounts is a few syncs and heartbeats.
const settleCounts = 350 * time.Millisecond

// withCluster runs use on new nodes with a new Redis.
func (r *rig) withCluster(ctx context.Context, use func(nodes) error) error {
	redis, err := store.Start(ctx, r.dir)
	if err != nil {
		return err
	}
	defer redis.Close()
	all, err := r.startNodes(ctx, redis.URL())
	if err != nil {
		return err
	}
	defer all.stop()
	return use(all)
}

// sharing reports whether a request that the first node admits spends a strict limit on all the others.
func (r *rig) sharing(ctx context.Context, all nodes) bool {
	client, want := r.newClient(), http.StatusOK
	for _, n := range all {
		if load.Ask(ctx, n.Port, client, "/once").Status != want {
			return false
		}
		want = http.StatusTooManyRequests
	}
	return true
}

// counted is how many of a client's earlier requests the tally holds, as n sees it.
func counted(ctx context.Context, n node, client loopback.Client) (int, error) {
	// A node hears of the others' counts when it reports its own, which it does once it has more than it keeps untold.
	const mostUntold = 32
	var answer load.Answer
	asked := 0
	for _, requests := range []int{mostUntold + 1, 1} {
		if err := load.Sleep(ctx, settleCounts); err != nil {
			return 0, err
		}
		for range requests {
			answer = load.Ask(ctx, n.Port, client, "/tally")
		}
		asked += requests
	}
	left, found := remaining(answer, "tally")
	if !found {
		return 0, fmt.Errorf("a reply with status %d does not say what is left of the tally", answer.Status)
	}
	return tallyLimit - left - asked, nil
}

func (r *rig) callAdmin(ctx context.Context, n node, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+n.admin.Addr().String()+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+r.token)
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(io.LimitReader(reply.Body, 1<<20))
	if reply.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s %.200s", method, path, reply.Status, text)
	}
	return text, err
}

// pid is that of the process that serves now, which an upgrade changes.
func (r *rig) pid(ctx context.Context, n node) (int, error) {
	text, err := r.callAdmin(ctx, n, http.MethodGet, "/api/status", "")
	if err != nil {
		return 0, err
	}
	var status struct{ PID int }
	err = json.Unmarshal(text, &status)
	return status.PID, err
}
