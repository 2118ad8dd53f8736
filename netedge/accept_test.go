package netedge

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"seawall/counters"
)

func TestBothFamilies(t *testing.T) {
	r := newRig(t, Options{}, Rules{})
	listener, err := r.Listen(":0", Rules{Protocol: lines{}, IPv6Prefix: 64})
	must(t, err)
	for _, host := range []string{"127.0.0.1", "::1"} {
		conn, err := net.Dial("tcp", net.JoinHostPort(host, fmt.Sprint(listener.Addr().Port())))
		if err != nil && host == "::1" {
			t.Skip("this host has no IPv6 loopback")
		}
		must(t, err)
		c := newCaller(t, conn)
		c.send("a\nb\n")
		c.expect(host + "\n" + host + "\n")
	}
	if _, err = r.Listen(r.listener.Addr().String(), Rules{}); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a taken port gives %v", err)
	}
}

func TestAllAddressesOfAHostShareOnePort(t *testing.T) {
	r := newRig(t, Options{Loops: 1}, Rules{})
	for address, want := range map[string]string{"0.0.0.0:0": "0.0.0.0", "[::]:0": "::", "localhost:0": "127.0.0.1"} {
		listener, err := r.Listen(address, Rules{Protocol: lines{}})
		if errors.Is(err, unix.EAFNOSUPPORT) {
			continue
		}
		must(t, err)
		ports := r.Ports()
		addrs := ports[len(ports)-1].Addrs
		if addrs[0].Addr().String() != want || addrs[len(addrs)-1].Port() != listener.Addr().Port() || address == "0.0.0.0:0" && len(addrs) > 1 {
			t.Errorf("%s is bound as %v", address, addrs)
		}
	}
}

func TestListsAtAccept(t *testing.T) {
	r := newRig(t, Options{}, Rules{ConnsPerIP: 1, Deny: set("::ffff:127.0.1.0/120"), Allow: set("127.0.1.1/32"), Trusted: set("127.0.2.1/32")})
	r.dial("127.0.1.2", "a\n").expectEnd()
	for range 3 {
		r.dial("127.0.1.1", "a\n").expect("127.0.1.1\n")
		r.dial("127.0.2.1", "a\n").expect("127.0.2.1\n")
	}
	r.listener.SetRules(Rules{Protocol: lines{}, TrustedOnly: true, Trusted: set("127.0.2.1/32")})
	r.dial("127.0.0.1", "a\n").expectEnd()
	r.dial("127.0.2.1", "a\n").expect("127.0.2.1\n")
	if refused := r.Census().Refused; refused["denied"] != 1 || refused["untrusted"] != 1 {
		t.Errorf("refusals %v", refused)
	}
}

func TestConnectionRateAndSlots(t *testing.T) {
	for _, dryRun := range []bool{false, true} {
		r := newRig(t, Options{}, Rules{ConnsPerIP: 3, ConnRate: counters.Rate{Count: 2, Per: time.Minute}, DryRun: dryRun})
		over := func() {
			if c := r.dial("127.0.0.2", "a\n"); dryRun {
				c.expect("127.0.0.2\n")
			} else {
				c.expectEnd()
			}
		}
		r.dial("127.0.0.2", "")
		r.dial("127.0.0.2", "")
		over()
		r.advance(time.Minute)
		r.dial("127.0.0.2", "")
		over()
		r.dial("127.0.0.3", "a\n").expect("127.0.0.3\n")
		counts := r.Census().Refused
		if dryRun {
			counts = r.Census().WouldRefuse
		}
		if counts["conn_rate"] != 1 || counts["conns_per_ip"] != 1 {
			t.Errorf("dry run %v: counted %v", dryRun, counts)
		}
	}
}

func TestProxyProtocolNamesAClientLikeAnyOther(t *testing.T) {
	r := newRig(t, Options{}, Rules{ProxyProtocol: true, Trusted: set("127.0.0.1/32"), ConnsPerIP: 1, Deny: set("203.0.113.9/32")})
	line := func(source string) string { return "PROXY TCP4 " + source + " 192.0.2.1 1 80\r\na\n" }
	first := r.dial("127.0.0.1", line("203.0.113.7")).expect("203.0.113.7\n")
	r.dial("127.0.0.1", line("203.0.113.7")).expectEnd()
	r.dial("127.0.0.1", line("203.0.113.9")).expectEnd()
	r.dial("127.0.0.1", "a\n").expectEnd()
	r.dial("127.0.0.1", "PROXY UNKNOWN\r\na\n").expect("127.0.0.1\n")
	r.dial("127.0.0.2", line("203.0.113.8")).expect("127.0.0.2\n")

	first.Close()
	bytewise := r.dial("127.0.0.1", "")
	for _, c := range []byte("\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xcb\x00\x71\x07\xc0\x00\x02\x01\xc3\x50\x00\x50a\n") {
		bytewise.send(string([]byte{c}))
		r.advance(0)
	}
	bytewise.expect("203.0.113.7\n")
}

func TestWaitingConnectionsHaveNoGoroutine(t *testing.T) {
	r := newRig(t, Options{Loops: 4}, Rules{})
	before := runtime.NumGoroutine()
	for range 100 {
		r.dial("127.0.0.1", "unfinished")
		r.dial("127.0.0.1", "a\n").expect("127.0.0.1\n")
	}
	if census, grown := r.Census(), runtime.NumGoroutine()-before; census.Heads != 100 || census.Idle != 100 || grown > r.Loops() {
		t.Errorf("%+v with %d more goroutines", census, grown)
	}
	for _, l := range r.loops {
		if n := l.conns.Load(); n < 40 {
			t.Errorf("loop %d has %d of 200 connections", l.index, n)
		}
	}
}

func TestCrashEndsOneConnection(t *testing.T) {
	r := newRig(t, Options{Loops: 1}, Rules{ConnsPerIP: 1})
	r.dial("127.0.0.1", "crash\n").expectEnd()
	r.dial("127.0.0.1", "a\n").expect("127.0.0.1\n")
}

func TestOrderOfEviction(t *testing.T) {
	r := newRig(t, Options{MaxConns: 15, Loops: 1}, Rules{})
	r.dial("127.0.0.1", "work\n")
	idle := r.dial("127.0.0.2", "a\n").expect("127.0.0.2\n")
	moving, crawling, head := r.dial("127.0.0.3", "upload\n"), r.dial("127.0.0.4", "upload\n"), r.dial("127.0.0.5", "unfinished")
	var hoard []caller
	for range 10 {
		hoard = append(hoard, r.dial("127.0.0.6", ""))
	}
	r.advance(time.Second)
	crawling.send(strings.Repeat("x", 300))
	moving.send(strings.Repeat("x", 8<<10))

	// Beyond a browser's few, the largest holder goes first; then the oldest; idle ones last.
	for _, victim := range append(append([]caller{hoard[8], hoard[9], crawling, head}, hoard[:8]...), idle) {
		r.dial("127.0.1.1", "work\n")
		victim.expectEnd()
	}
	r.dial("127.0.1.1", "a\n").expectEnd()
	if census := r.Census(); census.Serving != 15 || census.Refused["max_conns"] != 1 {
		t.Errorf("with all at work: %+v", census)
	}
}

func TestVictimIsFoundOnAnyLoop(t *testing.T) {
	r := newRig(t, Options{MaxConns: 20, Loops: 4}, Rules{})
	for range 20 {
		r.dial("127.0.0.2", "unfinished")
	}
	r.advance(time.Second)
	for range 20 {
		r.dial("127.0.0.3", "a\n").expect("127.0.0.3\n")
	}
	if census := r.Census(); census.Idle != 20 || census.Heads != 0 {
		t.Errorf("an idle connection went before a stalled one: %+v", census)
	}
}

func TestALostLineIsNoBan(t *testing.T) {
	r := newRig(t, Options{}, Rules{HeaderTimeout: 10 * time.Second, BanTime: time.Minute})
	for range 100 {
		r.dial("127.0.0.2", "unfinished")
		r.advance(20 * time.Millisecond)
	}
	for range 12 {
		r.advance(time.Second)
	}
	if ended := r.Census().Refused["slow_header"]; ended != 100 {
		t.Errorf("%d heads were ended", ended)
	}
	r.dial("127.0.0.2", "a\n").expect("127.0.0.2\n")
}

func TestUnfinishedHeadsEarnABanAndUnusedConnectionsDoNot(t *testing.T) {
	rules := Rules{Protocol: lines{}, HeaderTimeout: time.Second, BanTime: time.Minute, IPv6Prefix: 64}
	r := newRig(t, Options{}, rules)
	for range 5 {
		for range 20 {
			r.dial("127.0.0.1", "private addresses are spared")
			r.dial("127.0.0.2", "unfinished")
			r.dial("127.0.0.3", "")
		}
		r.advance(time.Second)
	}
	r.dial("127.0.0.1", "a\n").expect("127.0.0.1\n")
	r.dial("127.0.0.2", "a\n").expectEnd()
	r.dial("127.0.0.3", "a\n").expect("127.0.0.3\n")

	rules.Bans = BansOff
	r.listener.SetRules(rules)
	r.dial("127.0.0.2", "a\n").expect("127.0.0.2\n")
	rules.Bans, rules.Banned = BansAtAccept, set("127.0.0.3/32")
	r.listener.SetRules(rules)
	r.advance(2 * time.Minute)
	r.dial("127.0.0.2", "a\n").expect("127.0.0.2\n")
	r.dial("127.0.0.3", "a\n").expectEnd()
}

func TestScopesCountApart(t *testing.T) {
	r := newRig(t, Options{}, Rules{ConnsPerIP: 1})
	r.dial("127.0.0.2", "")
	r.listener.SetRules(Rules{Protocol: lines{}, ConnsPerIP: 5, ClusterConnsPerIP: 1, Scope: "ssh"})
	r.dial("127.0.0.2", "a\n").expect("127.0.0.2\n")
	r.dial("127.0.0.2", "a\n").expectEnd()
	if refused := r.Census().Refused; refused["cluster_conns_per_ip"] != 1 {
		t.Errorf("refusals %v", refused)
	}
}

func TestAnotherEdgeTakesAListenerOver(t *testing.T) {
	old, next := newRig(t, Options{}, Rules{}), newRig(t, Options{}, Rules{})
	files, err := old.listener.Files()
	must(t, err)
	next.listener, err = next.Adopt(files, Rules{Protocol: lines{}})
	must(t, err)
	must(t, files[0].Close())
	old.listener.Close()
	if next.dial("127.0.0.1", "a\n").expect("127.0.0.1\n"); next.listener.Addr() != old.listener.Addr() || next.Census().Idle != 1 {
		t.Error("the new edge does not serve the old port")
	}
}
