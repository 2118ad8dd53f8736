package kernelban

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"seawall/counters"
	"seawall/netedge"
)

// patience bounds every wait. No passing test uses it up.
const patience = 20 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func addrSet(ranges ...string) *netedge.AddrSet {
	var prefixes []netip.Prefix
	for _, text := range ranges {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return netedge.NewAddrSet(prefixes)
}

// host is an edge, inside the test's namespace, whose listeners relay to a server that says hello.
type host struct {
	t *testing.T
	Options
	rules netedge.Rules
}

func newHost(t *testing.T) *host {
	h := &host{t: t, Options: Options{Log: slog.New(slog.NewTextHandler(t.Output(), nil))}}
	if _, err := connect().ListTables(); err != nil {
		t.Skip("this kernel offers no nf_tables:", err)
	}
	h.Table = must(counters.Open(counters.Options{Log: h.Log}))
	h.Edge = must(netedge.Start(netedge.Options{Table: h.Table, Log: slog.New(slog.DiscardHandler), Loops: 1}))
	origin := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for conn, err := origin.Accept(); err == nil; conn, err = origin.Accept() {
			_, _ = io.WriteString(conn, "hello")
			conn.Close()
		}
	}()
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		h.Edge.Shutdown(ended)
		origin.Close()
		h.Table.Close()
	})
	upstream := h.Edge.Upstream(netedge.UpstreamOptions{Servers: []string{origin.Addr().String()}})
	h.rules = netedge.Rules{Protocol: &netedge.TCPRelay{Upstream: upstream}, IPv6Prefix: 64, BanTime: time.Hour}
	return h
}

func (h *host) listen(addr string) *netedge.Listener { return must(h.Edge.Listen(addr, h.rules)) }

// mirror returns one that syncs only when told to, on a lease that outlasts the test.
func (h *host) mirror() *Mirror {
	m := newMirror(h.Options)
	m.leaseTime = time.Hour
	check(h.t, m.begin(h.Table.Now()))
	return m
}

func (h *host) sync(m *Mirror) {
	h.t.Helper()
	check(h.t, m.sync(h.Table.Now()))
}

func (h *host) ban(spec counters.ScoreSpec, addr netip.Addr) {
	score, now := h.Table.Score(spec), h.Table.Now()
	for range 100 {
		if score.Record(counters.AddrKey(addr, h.rules.IPv6Prefix), counters.Malformed, true, now).State == counters.Banned {
			return
		}
	}
	h.t.Fatalf("%s was not banned", addr)
}

func (h *host) banForAnHour(clients ...string) {
	for _, client := range clients {
		h.ban(counters.ScoreSpec{BanTime: time.Hour}, netip.MustParseAddr(client))
	}
}

func (h *host) pardonAll() { h.Table.Pardon(func(counters.Key) bool { return true }, h.Table.Now()) }

type fate string

const (
	served  fate = "served"
	reset   fate = "reset"
	dropped fate = "dropped"
)

// try connects, and tells a drop from a slow answer by the counters of the rules.
func (h *host) try(from, to string) fate {
	source := netip.MustParseAddr(from)
	if source.Is6() {
		addToLoopback(h.t, source)
	}
	before := droppedPackets()
	ctx, cancel := context.WithCancel(h.t.Context())
	defer cancel()
	outcome := make(chan fate, 1)
	go func() {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: source.AsSlice()}}
		var text []byte
		if conn, err := dialer.DialContext(ctx, "tcp", to); err == nil {
			text, _ = io.ReadAll(conn)
			conn.Close()
		}
		if string(text) == "hello" {
			outcome <- served
		} else {
			outcome <- reset
		}
	}()
	eventually(h.t, "an answer or a drop", func() bool { return len(outcome) > 0 || droppedPackets() > before })
	if len(outcome) > 0 {
		return <-outcome
	}
	cancel()
	<-outcome
	return dropped
}

func (h *host) want(want fate, to string, clients ...string) {
	h.t.Helper()
	for _, from := range clients {
		if got := h.try(from, to); got != want {
			h.t.Errorf("%s to %s is %s, want %s", from, to, got, want)
		}
	}
}

func addToLoopback(t *testing.T, addr netip.Addr) {
	fd := must(unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM, 0))
	defer unix.Close(fd)
	request := struct {
		addr          [16]byte
		prefix, index uint32
	}{addr.As16(), 128, 1}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request)))
	if errno != 0 && !errors.Is(errno, os.ErrExist) {
		t.Fatalf("adding %s: %v", addr, errno)
	}
	eventually(t, "the address to be usable", func() bool {
		conn, err := net.ListenUDP("udp6", &net.UDPAddr{IP: addr.AsSlice()})
		return err == nil && conn.Close() == nil
	})
}

func droppedPackets() (packets uint64) {
	for _, chain := range must(connect().ListChains()) {
		rules, _ := connect().GetRules(chain.Table, chain)
		for _, rule := range rules {
			for _, e := range rule.Exprs {
				if counter, ok := e.(*expr.Counter); ok {
					packets += counter.Packets
				}
			}
		}
	}
	return packets
}

func wantTables(t *testing.T, want ...string) {
	t.Helper()
	var names []string
	for _, table := range must(connect().ListTables()) {
		names = append(names, table.Name)
	}
	if slices.Sort(names); !slices.Equal(names, want) {
		t.Fatalf("tables %q, want %q", names, want)
	}
}

// elements has no deadline, as a long listing can outlast the mirror's on a busy machine.
func elements(set *nftables.Set) []nftables.SetElement {
	return must(new(nftables.Conn).GetSetElements(set))
}
