package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/loopback"
)

func ordinary() Settings {
	return Settings{Rate: 10_000_000, Per: Second, Burst: 20_000_000, ConnRate: 10_000_000, ConnsPerIP: 256, MaxConns: 64, MaxBody: 1 << 20,
		HeaderTimeout: 10 * time.Second, StallTimeout: 15 * time.Second, IdleTimeout: time.Minute}
}

// start returns a function that gets a path, as its status and body.
func start(t *testing.T, find func() (Contender, error), at Place, s Settings) func(path string) string {
	t.Helper()
	c, err := find()
	if err != nil {
		t.Skip(err)
	}
	if _, err := os.Stat(nginxStreamModule); err != nil && s.TCP && c.Name == "nginx" {
		t.Skip(err)
	}
	port, err := loopback.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { port.Close() })
	at.Listen = port.Addr()
	cmd, err := c.Command(at, s)
	if err != nil {
		t.Fatal(err)
	}
	process, err := child.Start(t.Context(), cmd, func(ctx context.Context) error {
		conn, err := loopback.Client{}.Dial(ctx, port)
		if err == nil {
			conn.Close()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Stop)
	return func(path string) string {
		reply, err := http.Get("http://" + at.Listen.String() + path)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return fmt.Sprint(reply.StatusCode, " ", string(body))
	}
}

func TestPeersStartAndPassARequest(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer origin.Close()
	for peerName, find := range map[string]func() (Contender, error){"nginx": Nginx, "haproxy": HAProxy} {
		for name, adjust := range map[string]func(*Settings){
			"plain":                func(*Settings) {},
			"tcp":                  func(s *Settings) { s.TCP = true },
			"buffered":             func(s *Settings) { s.Buffer, s.Splice = 1<<20, true },
			"tcp bulk":             func(s *Settings) { s.TCP, s.Buffer, s.Splice = true, 256<<10, true },
			"queued":               func(s *Settings) { s.Buffer, s.Queue = 1<<20, &Queue{8, "/page", "X-Tenant"} },
			"forwarded, two cores": func(s *Settings) { s.Forwarded, s.Cores = true, 2 },
			"limited":              func(s *Settings) { s.Rate, s.Per, s.Burst = 1, Minute, 1 },
		} {
			t.Run(peerName+" "+name, func(t *testing.T) {
				s := ordinary()
				adjust(&s)
				get := start(t, find, Place{Origin: netip.MustParseAddrPort(origin.Listener.Addr().String()), Dir: t.TempDir()}, s)
				if got := get("/"); got != "200 hello" {
					t.Errorf("first request: %q", got)
				}
				if got := get("/page"); got != "200 hello" && s.Rate > 1 {
					t.Errorf("second request: %q", got)
				}
				if got := get("/"); strings.HasPrefix(got, "429") != (s.Rate == 1) {
					t.Errorf("third request: %q", got)
				}
			})
		}
	}
}

func TestPeersCacheWhatIsFresh(t *testing.T) {
	var fetches atomic.Int32
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=3600")
		fmt.Fprint(w, fetches.Add(1))
	}))
	defer origin.Close()
	s := ordinary()
	s.Cache = true
	for _, find := range []func() (Contender, error){Nginx, HAProxy} {
		get := start(t, find, Place{Origin: netip.MustParseAddrPort(origin.Listener.Addr().String()), Dir: t.TempDir()}, s)
		if first, second := get("/"), get("/"); first != second || !strings.HasPrefix(first, "200") {
			t.Errorf("got %q and then %q", first, second)
		}
	}
}

func TestOriginServesBothReplies(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "large"), []byte("a file"), 0o600); err != nil {
		t.Fatal(err)
	}
	get := start(t, Origin, Place{Dir: dir}, ordinary())
	if small, large := get("/"), get("/large"); len(small) != len("200 ")+65 || large != "200 a file" {
		t.Errorf("got %q and %q", small, large)
	}
}

func TestSeawallGetsTheSameLimits(t *testing.T) {
	args, _ := seawallArgs(Place{Dir: "dir"}, ordinary())
	for _, want := range []string{"--rate 10000000/s", "--conn-rate 10000000/s", "--max-conns 64", "--max-body 1048576", "--shm dir/counters", "--idle-timeout 60s",
		"--admin 127.0.0.1:0", "--state-dir dir/state"} {
		if !strings.Contains(strings.Join(args, " "), want) {
			t.Errorf("%v lacks %s", args, want)
		}
	}
}
