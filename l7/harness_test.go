package l7_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7"
	"seawall/l7/policy"
	"seawall/netedge"
)

// patience bounds every wait on a real socket. No test needs it to pass.
const patience = 20 * time.Second

const get = "GET / HTTP/1.1\r\nHost: app.example\r\n\r\n"

// setup is what a test may change before its proxy starts. It begins at the shipped defaults.
type setup struct {
	policy.Policy
	// attach connects the table to a ledger, and perhaps to Redis. Such a site runs on the real clock.
	attach func(*counters.Table, *slog.Logger) l7.Ledger

	rules      netedge.Rules
	maxConns   int
	loops      int
	accessLog  io.Writer
	unobserved bool
}

// site is a proxy on loopback whose clock moves only when the test says so.
type site struct {
	t        *testing.T
	setup    setup
	table    *counters.Table
	edge     *netedge.Edge
	proxy    *l7.Proxy
	listener *netedge.Listener
	now      atomic.Int64
	events   lockedBuffer
	stop     func(context.Context) int
}

func newSite(t *testing.T, origin string, changes ...func(*setup)) *site {
	t.Helper()
	s := &site{t: t, setup: setup{loops: 2, Policy: policy.Policy{
		Upstreams: map[string]netedge.UpstreamOptions{"default": {Servers: []string{origin}}},
		Default: policy.Route{
			Upstream: "default", UpstreamTimeout: time.Minute, MaxBody: 10 << 20, Rate: perSecond(100),
			RiskSize: 5 << 20, RiskRate: perSecond(70),
		},
		IPv6Prefix: 64, ClientIPHeader: "X-Forwarded-For", MaxHeader: 32 << 10, SpoolSize: 1 << 30, SpoolDir: t.TempDir(),
		QueueTimeout: 2 * time.Second,
	}, rules: netedge.Rules{
		ConnsPerIP: 256, ConnRate: perSecond(200), IPv6Prefix: 64, HeaderTimeout: 10 * time.Second,
		IdleTimeout: time.Minute, StreamIdleTimeout: time.Hour, MinRate: 256, MinRateGrace: 15 * time.Second,
	}}}
	for _, change := range changes {
		change(&s.setup)
	}
	log := slog.New(slog.NewTextHandler(&s.events, nil))
	var err error
	s.table, err = counters.Open(counters.Options{MaxKeys: 20000, Log: log})
	must(t, err)
	t.Cleanup(func() { must(t, s.table.Close()) })
	s.now.Store(int64(s.table.Now()))
	clock := func() counters.Instant { return counters.Instant(s.now.Load()) }
	var ledger l7.Ledger
	if s.setup.attach != nil {
		clock, ledger = s.table.Now, s.setup.attach(s.table, log)
	}
	s.edge, err = netedge.Start(netedge.Options{Table: s.table, Log: log, MaxConns: s.setup.maxConns, Loops: s.setup.loops, Clock: clock})
	must(t, err)
	var once sync.Once
	s.stop = func(ctx context.Context) (cut int) {
		once.Do(func() { cut = s.edge.Shutdown(ctx) })
		return cut
	}
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		s.stop(ended)
		s.proxy.Close()
		if strings.Contains(s.events.String(), "crashed") || t.Failed() {
			t.Errorf("events:\n%s", s.events.String())
		}
	})
	s.proxy = l7.New(l7.Options{Edge: s.edge, AccessLog: s.setup.accessLog, Table: s.table, Log: log, Credits: ledger, Unobserved: s.setup.unobserved})
	s.setup.rules.Protocol = s.proxy
	s.reload(func(*setup) {})
	s.listener, err = s.edge.Listen("127.0.0.1:0", s.setup.rules)
	must(t, err)
	return s
}

// reload applies a changed copy of the setup.
func (s *site) reload(change func(*setup)) {
	s.t.Helper()
	change(&s.setup)
	applied := s.setup.Policy
	must(s.t, s.proxy.Apply(&applied))
	if s.listener != nil {
		s.listener.SetRules(s.setup.rules)
	}
}

// advance moves the clock, once the proxy has seen what was sent, and lets it act on its deadlines.
func (s *site) advance(d time.Duration) {
	s.edge.Census()
	s.now.Add(int64(d))
	s.edge.Census()
}

// until waits for something that other goroutines or the kernel bring about.
func (s *site) until(what string, holds func(netedge.Census) bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(s.edge.Census()); {
		if time.Now().After(deadline) {
			s.t.Fatalf("never: %s; census %+v", what, s.edge.Census())
		}
	}
}

func (s *site) untilEmpty() {
	s.t.Helper()
	s.until("all connections end", func(c netedge.Census) bool { return c.Heads+c.Serving+c.Idle+c.Closing == 0 })
}

func (s *site) dial() *peer { return s.dialFrom("127.0.0.1") }

func (s *site) dialFrom(source string) *peer {
	s.t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}
	conn, err := dialer.Dial("tcp", s.listener.Addr().String())
	must(s.t, err)
	return newPeer(s.t, conn)
}

// ask sends one request on a new connection.
func (s *site) ask(request string) reply {
	s.t.Helper()
	client := s.dial()
	defer client.Close()
	return client.ask(request)
}

// peer is either end of a connection, as a test drives it byte by byte.
type peer struct {
	*net.TCPConn
	t      *testing.T
	reader *bufio.Reader
}

func newPeer(t *testing.T, conn net.Conn) *peer {
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(3*patience)))
	return &peer{conn.(*net.TCPConn), t, bufio.NewReader(conn)}
}

func (p *peer) send(text string) {
	p.t.Helper()
	_, err := p.Write([]byte(text))
	must(p.t, err)
}

// head reads up to and including a blank line.
func (p *peer) head() string {
	p.t.Helper()
	head := ""
	for !strings.HasSuffix(head, "\r\n\r\n") {
		line, err := p.reader.ReadString('\n')
		if head += line; err != nil {
			p.t.Fatalf("reading a head: %v after %q", err, head)
		}
	}
	return head
}

func (p *peer) expect(want string) {
	p.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(p.reader, got); err != nil || string(got) != want {
		p.t.Fatalf("read %.200q (%v), want %.200q", got[:n], err, want)
	}
}

// rest reads to the end; the error is nil for an orderly close.
func (p *peer) rest() (string, error) {
	p.t.Helper()
	data, err := io.ReadAll(p.reader)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("the connection stayed open after %.200q", data)
	}
	return string(data), err
}

func (p *peer) expectEnd() {
	p.t.Helper()
	if rest, _ := p.rest(); rest != "" {
		p.t.Fatalf("read %.200q, want the end", rest)
	}
}

type reply struct {
	*http.Response
	body string
}

func (p *peer) reply() reply {
	p.t.Helper()
	response, err := http.ReadResponse(p.reader, nil)
	must(p.t, err)
	body, err := io.ReadAll(response.Body)
	must(p.t, err)
	return reply{response, string(body)}
}

func (p *peer) ask(request string) reply {
	p.t.Helper()
	p.send(request)
	return p.reply()
}

// is checks the status, and that the body holds each of the given texts.
func (r reply) is(t *testing.T, status int, texts ...string) reply {
	t.Helper()
	if r.StatusCode != status {
		t.Fatalf("status %d %.200q, want %d", r.StatusCode, r.body, status)
	}
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			t.Fatalf("body %.200q lacks %q", r.body, text)
		}
	}
	return r
}

// rawOrigin is an upstream that the test plays itself.
type rawOrigin struct {
	*net.TCPListener
	t *testing.T
}

func newRawOrigin(t *testing.T) rawOrigin {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return rawOrigin{listener, t}
}

func (o rawOrigin) address() string { return o.Addr().String() }

func (o rawOrigin) accept() *peer {
	o.t.Helper()
	must(o.t, o.SetDeadline(time.Now().Add(patience)))
	conn, err := o.Accept()
	must(o.t, err)
	return newPeer(o.t, conn)
}

// expectNoCall checks that the proxy has not connected: a caller of the test's own is first in line.
func (o rawOrigin) expectNoCall() {
	o.t.Helper()
	own, err := net.Dial("tcp", o.address())
	must(o.t, err)
	defer own.Close()
	if first := o.accept(); first.RemoteAddr().String() != own.LocalAddr().String() {
		o.t.Fatal("the upstream was called")
	}
}

// scripted returns a proxy in front of a raw origin, with a client's request already at that origin.
func scripted(t *testing.T, request string, changes ...func(*setup)) (s *site, client, upstream *peer, head string) {
	t.Helper()
	origin := newRawOrigin(t)
	s = newSite(t, origin.address(), changes...)
	client = s.dial()
	client.send(request)
	upstream = origin.accept()
	return s, client, upstream, upstream.head()
}

// serve runs a net/http origin and returns its address.
func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// echo answers with the request's body, and says in X-Client whom the proxy named.
func echo(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("X-Client", r.Header.Get("X-Real-IP"))
	_, _ = w.Write(body)
}

func oneLoop(s *setup) { s.loops = 1 }

func streamBodies(s *setup) { s.Default.StreamBody = true }

func trustLoopback(s *setup) { s.rules.Trusted = addrSet("127.0.0.1/32") }

func addrSet(ranges ...string) *netedge.AddrSet {
	var prefixes []netip.Prefix
	for _, text := range ranges {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return netedge.NewAddrSet(prefixes)
}

func perSecond(n int64) counters.Rate { return counters.Rate{Count: n, Per: time.Second} }

func perMinute(n int64) counters.Rate { return counters.Rate{Count: n, Per: time.Minute} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
