package main

import (
	"bytes"
	"compress/gzip"
	"context"
	encoding "encoding/binary"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"seawall/configs"
	"seawall/counters"
	"seawall/l7"
	"seawall/netedge"
)

// recording is when the release wrote its table and its state folder, and the cookies that it gave out.
type recording struct {
	At      time.Time
	Cookies issuedCookies
}

func decodePinned[T any](name string) (value T) {
	if err := json.Unmarshal(readPinned(name), &value); err != nil {
		panic(err)
	}
	return value
}

// pinnedTable unpacks the table as if it had been made in the given boot, with the given clock.
// Those two fields and the checksum are where version 1 of the header has them.
func pinnedTable(t *testing.T, boot uint64, clockOffset int64) string {
	const bootAt, clockAt, checksumAt = 40, 48, 56
	table := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(readPinned("table.gz"))))))
	encoding.LittleEndian.PutUint64(table[bootAt:], boot)
	encoding.LittleEndian.PutUint64(table[clockAt:], uint64(clockOffset))
	encoding.LittleEndian.PutUint64(table[checksumAt:], xxhash.Sum64(table[:checksumAt]))
	return writeFile(t, filepath.Join(t.TempDir(), "table"), string(table))
}

// pinnedTableAt sets the table's clock, which is the proxy's, so that nothing stored has expired.
func pinnedTableAt(t *testing.T, now time.Time) string {
	var monotonic unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic); err != nil {
		t.Fatal(err)
	}
	boot := xxhash.Sum64(must(os.ReadFile("/proc/sys/kernel/random/boot_id")))
	return pinnedTable(t, boot, now.UnixNano()-monotonic.Nano())
}

// orderedSite names the client of each request for /held, and answers those once it is released.
type orderedSite struct {
	addr    string
	arrived chan visitor
	release func()
}

func newOrderedSite(t *testing.T) orderedSite {
	arrived, released := make(chan visitor, 16), make(chan struct{})
	addr := site(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			arrived <- visitor(r.Header.Get("X-Real-IP"))
			<-released
		}
	})
	release := sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return orderedSite{addr, arrived, release}
}

// wantRegularFirst queues the regular between strangers, so that neither coming first nor last explains its turn.
// It must be the proxy's first traffic, or the regular could have earned its standing anew.
func (s orderedSite) wantRegularFirst(t *testing.T, addr string, queued func() int) {
	t.Helper()
	var requests sync.WaitGroup
	for i, client := range []visitor{"127.0.20.1", "127.0.21.1", "127.0.22.1", regularClient, "127.0.23.1", "127.0.24.1"} {
		requests.Go(func() { client.send(addr, "GET", "/held", "") })
		eventually(t, "a place for "+string(client), func() bool { return len(s.arrived) == 1 && queued() == i })
	}
	<-s.arrived
	s.release()
	eventually(t, "the next turn", func() bool { return len(s.arrived) > 0 })
	if next := <-s.arrived; next != regularClient {
		t.Errorf("the stranger %s was served before the regular", next)
	}
	requests.Wait()
}

func TestTheReleasesTableAndStateFolderOpenWhole(t *testing.T) {
	t.Parallel()
	recorded, state, upstream := decodePinned[recording]("recording.json"), t.TempDir(), newOrderedSite(t)
	if err := os.CopyFS(state, os.DirFS(pinned+"state")); err != nil {
		t.Fatal(err)
	}
	// A stored change turns dry-run off again.
	p := startWithPinnedPolicy(t, binary, upstream.addr, "--state-dir", state, "--shm", pinnedTableAt(t, recorded.At), "--dry-run")
	o := p.operator()
	o.token = pinnedLines("state/admin-token.v1")[0]
	o.call("DELETE", "/api/allows/127.0.30.1", "").want(t, 200) // a write needs the token

	upstream.wantRegularFirst(t, p.addr, func() int { return o.status().Upstreams["default"].Queued })
	wantChangesInForce(t, p)
	wantCounts(t, p.addr, recorded.Cookies, limitsByAddress)
	wantCounts(t, p.addr, recorded.Cookies, limitsByName)
	wantBalances(t, p)
	wantPassAccepted(t, p.addr, recorded.Cookies)
}

func loadPinnedPolicy(t *testing.T, upstream string) (config *configs.Config) {
	t.Helper()
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	loader := configs.NewLoader(configs.AddFlags(set), configs.Host{OpenFiles: 1024})
	if err := set.Parse([]string{"--config", pinned + "policy.yaml", "--upstream", upstream, "--secret-file", pinned + "state/secret.v1"}); err != nil {
		t.Fatal(err)
	}
	if err := loader.Load(func(loaded *configs.Config) error { config = loaded; return nil }); err != nil {
		t.Fatal(err)
	}
	return config
}

// embedProxy serves the pinned policy through the Go API, on a clock that begins at the given time.
// Its table is the release's, from another boot.
func embedProxy(t *testing.T, upstream string, at time.Time, standing map[string][]byte) (proxy *l7.Proxy, addr string) {
	t.Helper()
	config, log, began := loadPinnedPolicy(t, upstream), slog.New(slog.NewTextHandler(t.Output(), nil)), time.Now()
	table := must(counters.Open(counters.Options{Path: pinnedTable(t, 1, 0), MaxKeys: config.Table.MaxKeys, Log: log}))
	t.Cleanup(func() { table.Close() })
	clock := func() counters.Instant { return counters.Instant(at.UnixNano()).Add(time.Since(began)) }
	edge := must(netedge.Start(netedge.Options{Table: table, Log: log, Loops: 1, Clock: clock}))
	proxy = l7.New(l7.Options{Edge: edge, Table: table, Log: log, Credits: new(ledger), Standing: standing})
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		edge.Shutdown(ended)
		proxy.Close()
	})
	if err := proxy.Apply(config.Policy); err != nil {
		t.Fatal(err)
	}
	rules := config.Listeners[0].Rules
	rules.Protocol = proxy
	return proxy, must(edge.Listen("127.0.0.1:0", rules)).Addr().String()
}

func TestTheReleasesTableAndPassHoldAfterAReboot(t *testing.T) {
	t.Parallel()
	recorded := decodePinned[recording]("recording.json")
	_, addr := embedProxy(t, says(t, ""), recorded.At.Add(10*time.Minute), nil)
	offender.get(addr).want(t, reset)
	wantCounts(t, addr, recorded.Cookies, limitsByAddress)
	wantCounts(t, addr, recorded.Cookies, limitsByName)
	wantPassAccepted(t, addr, recorded.Cookies)
}

func TestTheReleasesStandingIsTakenOverAndHandedOn(t *testing.T) {
	t.Parallel()
	at, standing := decodePinned[recording]("recording.json").At, decodePinned[map[string][]byte]("state/standing.v1")
	// This proxy sees no traffic, so all that it hands on is the release's.
	idle, _ := embedProxy(t, says(t, ""), at, decodePinned[map[string][]byte]("state/standing.v1"))
	for name, standing := range map[string]map[string][]byte{"taken over": standing, "handed on": idle.Standing()} {
		t.Run(name, func(t *testing.T) {
			upstream := newOrderedSite(t)
			proxy, addr := embedProxy(t, upstream.addr, at, standing)
			upstream.wantRegularFirst(t, addr, func() int { return proxy.Status().Upstreams["default"].Queued })
		})
	}
}
