package netedge

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"seawall/counters"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 20 * time.Second

// lines is a protocol whose requests are lines: "work" waits on something other than the client,
// "upload" on the client, "crash" panics, and all others are answered with the peer's address.
type lines struct{}

func (lines) Scan(data []byte, _ int) HeadState {
	switch {
	case len(data) == 0:
		return HeadAbsent
	case bytes.IndexByte(data, '\n') >= 0:
		return HeadWhole
	}
	return HeadPartial
}

func (lines) SlowHead(*Conn) []byte { return []byte("slow\n") }

func (lines) Serve(c *Conn) Next {
	line, _, _ := bytes.Cut(c.Buffered(), []byte("\n"))
	c.Discard(len(line) + 1)
	switch string(line) {
	case "crash":
		panic("as asked")
	case "work":
		for c.Wait(0, Never) == nil {
		}
		return Abort
	case "upload":
		c.ExpectBody()
		for {
			if _, err := c.Read(c.Scratch()); err != nil && (!errors.Is(err, ErrAgain) || c.Wait(Sending, Never) != nil) {
				return Abort
			}
		}
	}
	if _, err := c.Send([]byte(c.Peer().String() + "\n")); err != nil {
		return Abort
	}
	return KeepAlive
}

// rig is an edge on loopback whose clock moves only when the test says so.
type rig struct {
	*Edge
	t        *testing.T
	listener *Listener
	now      atomic.Int64
}

func newRig(t *testing.T, options Options, rules Rules) *rig {
	t.Helper()
	r := &rig{t: t}
	options.Log = slog.New(slog.DiscardHandler)
	table, err := counters.Open(counters.Options{MaxKeys: 10000, Log: options.Log})
	must(t, err)
	r.now.Store(int64(table.Now()))
	options.Table, options.Clock = table, func() counters.Instant { return counters.Instant(r.now.Load()) }
	r.Edge, err = Start(options)
	must(t, err)
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		if r.Shutdown(ended); r.Open() != 0 {
			t.Errorf("%d connections still count as open", r.Open())
		}
		must(t, table.Close())
	})
	if rules.IPv6Prefix = 64; rules.Protocol == nil {
		rules.Protocol = lines{}
	}
	r.listener, err = r.Listen("127.0.0.1:0", rules)
	must(t, err)
	return r
}

func (r *rig) advance(d time.Duration) {
	r.Census()
	r.now.Add(int64(d))
	r.Census()
}

// caller is a test's end of a connection. Its TCPConn is nil if the reset came before connect returned.
type caller struct {
	*net.TCPConn
	t *testing.T
}

// dial returns once the edge has seen the connection and its first bytes.
func (r *rig) dial(source, first string) caller {
	r.t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}
	conn, err := dialer.Dial("tcp", r.listener.Addr().String())
	if err != nil {
		return caller{t: r.t}
	}
	c := newCaller(r.t, conn)
	_, _ = c.Write([]byte(first))
	r.Census()
	r.advance(time.Microsecond)
	return c
}

func newCaller(t *testing.T, conn net.Conn) caller {
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return caller{conn.(*net.TCPConn), t}
}

func (c caller) send(text string) {
	c.t.Helper()
	_, err := c.Write([]byte(text))
	must(c.t, err)
}

func (c caller) expect(want string) caller {
	c.t.Helper()
	if c.TCPConn == nil {
		c.t.Fatal("the connection was refused")
	}
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c, got); err != nil || string(got) != want {
		c.t.Fatalf("read %.80q (%v), want %.80q", got[:n], err, want)
	}
	return c
}

func (c caller) expectEnd() {
	c.t.Helper()
	if c.TCPConn == nil {
		return
	}
	if rest, err := io.ReadAll(c); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("read %.80q (%v), want the end", rest, err)
	}
}

func set(ranges ...string) *AddrSet {
	var prefixes []netip.Prefix
	for _, text := range ranges {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return NewAddrSet(prefixes)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
