package l7_test

import (
	"context"
	"log/slog"
	"net"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7"
	"seawall/netedge"
)

// store is what the sites of one test share: a real Redis, or else a state folder.
type store struct {
	t      *testing.T
	dir    string
	url    string
	server *exec.Cmd
	// credits and sync are those of the site that was attached last.
	credits *cluster.Credits
	sync    *cluster.Sync
}

func newRedisStore(t *testing.T) *store {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	free.Close()
	host, port, _ := net.SplitHostPort(free.Addr().String())
	s := &store{t: t, url: "redis://" + free.Addr().String()}
	s.server = exec.Command("redis-server", "--bind", host, "--port", port, "--save", "", "--dir", t.TempDir())
	s.server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := s.server.Start(); err != nil {
		t.Fatalf("this test needs redis-server: %v", err)
	}
	t.Cleanup(s.killRedis)
	return s
}

func (s *store) killRedis() {
	_ = s.server.Process.Kill()
	_ = s.server.Wait()
}

func eachStore(t *testing.T, test func(*testing.T, *store)) {
	t.Run("redis", func(t *testing.T) { test(t, newRedisStore(t)) })
	t.Run("folder", func(t *testing.T) { test(t, &store{t: t, dir: t.TempDir()}) })
}

// join is a change to a setup.
func (s *store) join(site *setup) {
	site.attach = func(table *counters.Table, log *slog.Logger) l7.Ledger {
		var err error
		if s.url != "" {
			s.sync, err = cluster.Start(table, cluster.Options{URL: s.url, Timeout: patience, Log: log})
			must(s.t, err)
			sync := s.sync
			s.t.Cleanup(func() { sync.Close() })
			s.eventually("Redis is up", func() bool { return sync.Status().Healthy })
		}
		s.credits, err = cluster.OpenCredits(cluster.CreditsOptions{Table: table, Sync: s.sync, Dir: s.dir, Log: log})
		must(s.t, err)
		s.t.Cleanup(s.credits.Close)
		return s.credits
	}
}

func (s *store) eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("never: %s", what)
		}
	}
}

// balance is that of the limit x for the key all, or -1 if it has never been touched.
func (s *store) balance() int64 {
	s.t.Helper()
	const untouched = 1 << 40
	balance, err := s.credits.Balance(context.Background(), cluster.CreditSpec{Name: "x", Initial: untouched}, counters.Key{})
	if must(s.t, err); balance == untouched {
		return -1
	}
	return balance
}

// holds checks the balance once the site has ended its requests, whose refunds may follow their replies.
func (s *store) holds(site *site, want int64) {
	s.t.Helper()
	site.until("no request is served", func(c netedge.Census) bool { return c.Serving == 0 })
	if got := s.balance(); got != want {
		s.t.Fatalf("the balance is %d, want %d", got, want)
	}
}
