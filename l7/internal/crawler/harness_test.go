package crawler

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"seawall/counters"
	"seawall/l7/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	browser = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	bot     = "Mozilla/5.0 (compatible; ExampleBot/1.0)"
)

var (
	byName = map[string]policy.Crawler{"example": {Agents: []string{"*exampleBOT*"}, Domains: []string{"crawl.example"}}}
	byList = map[string]policy.Crawler{"example": {Agents: []string{"*examplebot*"}, AddressesURL: "https://crawl.example/list?key=hunter2"}}
)

// world is all the network that a test's Verifier has: names in memory, and one HTTPS server that every URL leads to.
type world struct {
	*Verifier
	t   *testing.T
	now counters.Instant

	lock             sync.Mutex
	reverse, forward map[string]string
	dnsDown          bool
	// silent holds the addresses whose name servers never answer.
	silent           netip.Prefix
	serve            http.HandlerFunc
	asked, downloads int
	events           strings.Builder
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: counters.Instant(time.Now().UnixNano()), reverse: map[string]string{}, forward: map[string]string{}, serve: http.NotFound}
	server := httptest.NewTLSServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		w.lock.Lock()
		w.downloads++
		serve := w.serve
		w.lock.Unlock()
		serve(reply, request)
	}))
	t.Cleanup(server.Close)
	transport := server.Client().Transport.(*http.Transport)
	transport.TLSClientConfig.ServerName = "127.0.0.1"
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	w.Verifier = NewOn(slog.New(slog.NewTextHandler(&w.events, nil)), w, transport)
	t.Cleanup(w.Close)
	return w
}

func (w *world) LookupAddr(ctx context.Context, addr string) ([]string, error) {
	w.lock.Lock()
	w.asked++
	name := w.reverse[addr]
	w.lock.Unlock()
	if w.silent.Contains(netip.MustParseAddr(addr)) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if name == "" || w.dnsDown {
		return nil, &net.DNSError{IsNotFound: !w.dnsDown}
	}
	return []string{"other.example.", name + "."}, nil
}

func (w *world) LookupNetIP(_ context.Context, _, name string) ([]netip.Addr, error) {
	addr, err := netip.ParseAddr(w.forward[name])
	if err != nil {
		return nil, &net.DNSError{IsNotFound: true}
	}
	return []netip.Addr{netip.AddrFrom16(addr.As16())}, nil
}

func (w *world) name(addr, name string) { w.reverse[addr], w.forward[name+"."] = name, addr }

func (w *world) handle(serve http.HandlerFunc) {
	w.lock.Lock()
	defer w.lock.Unlock()
	w.serve = serve
}

func (w *world) publish(list string) {
	w.handle(func(reply http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(reply, list) })
}

func (w *world) pass(d time.Duration) { w.now = w.now.Add(d) }

func (w *world) ask(agent, addr string) Verdict {
	_, verdict := w.Check([]byte(agent), netip.MustParseAddr(addr), w.now)
	return verdict
}

// settle asks, lets all work end, and asks again.
func (w *world) settle(agent, addr string) Verdict {
	w.ask(agent, addr)
	w.running.Wait()
	defer w.running.Wait()
	return w.ask(agent, addr)
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
