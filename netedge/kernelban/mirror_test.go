package kernelban

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"seawall/counters"
	"seawall/netedge"
	"seawall/netedge/kernelban/netnstest"
)

const web4, web6 = "127.0.0.1:8080", "[::1]:8080"

func TestBannedPacketsNeverReachTheListener(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	h := newHost(t)
	h.rules.Allow, h.rules.Trusted = addrSet("127.0.2.2/32", "2001:db8:0:2::a/128"), addrSet("127.0.3.3/32")
	h.listen(":8080")
	h.listen("127.0.0.1:8083")
	h.rules.Bans = netedge.BansByRequest
	h.listen(":8081")
	h.listen("127.0.0.2:8083")
	h.rules.Bans = netedge.BansOff
	h.listen(":8082")
	m := h.mirror()
	h.banForAnHour("127.0.1.1", "127.0.2.2", "127.0.3.3", "2001:db8:0:1::a", "2001:db8:0:2::b")
	h.sync(m)

	h.want(dropped, web4, "127.0.1.1")
	h.want(dropped, "127.0.0.1:8083", "127.0.1.1")
	h.want(dropped, web6, "2001:db8:0:1::a", "2001:db8:0:1:ffff::1")
	for reason, count := range h.Edge.Census().Refused {
		if count > 0 {
			t.Errorf("the listener refused %d as %s, want none to reach it", count, reason)
		}
	}
	h.want(served, web4, "127.0.1.2", "127.0.2.2", "127.0.3.3")
	h.want(served, web6, "2001:db8::1", "2001:db8:0:2::a")
	h.want(reset, web6, "2001:db8:0:2::b") // it shares its prefix with an allowed address
	for _, other := range []string{"127.0.0.1:8081", "127.0.0.1:8082", "127.0.0.2:8083"} {
		h.want(served, other, "127.0.1.1")
	}
	if held := elements(m.table.ipv4.automatic); len(held) != 1 || (time.Hour-held[0].Timeout).Abs() > time.Minute {
		t.Errorf("the set holds %+v, want one address for an hour", held)
	}

	h.pardonAll()
	h.sync(m)
	h.want(served, web4, "127.0.1.1")
	h.want(served, web6, "2001:db8:0:1::a")
	check(t, m.Close())
	wantTables(t)
}

func TestRulesAreFollowed(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	h := newHost(t)
	listener := h.listen(":8080")
	m := h.mirror()
	set := func(change func(*netedge.Rules)) {
		change(&h.rules)
		listener.SetRules(h.rules)
		h.sync(m)
	}
	h.banForAnHour("127.0.1.1")
	h.ban(counters.ScoreSpec{BanTime: time.Hour, DryRun: true}, netip.MustParseAddr("127.0.1.2"))
	set(func(r *netedge.Rules) {
		r.Banned = addrSet("127.4.0.0/16", "127.4.1.0/24", "127.5.0.0/16", "255.0.0.0/8", "2001:db8:4::/48")
		r.Allow = addrSet("127.4.4.4/32")
	})
	h.want(dropped, web4, "127.0.1.1", "127.4.0.0", "127.4.4.3", "127.4.4.5", "127.5.255.255")
	h.want(served, web4, "127.0.1.2", "127.3.255.255", "127.4.4.4", "127.6.0.0")
	h.want(dropped, web6, "2001:db8:4:9::1")
	h.want(served, web6, "2001:db8:5::")

	set(func(r *netedge.Rules) { r.DryRun = true })
	h.want(served, web4, "127.0.1.1", "127.0.1.2")
	h.want(dropped, web4, "127.4.0.1")

	set(func(r *netedge.Rules) {
		r.DryRun, r.Banned, r.Allow = false, addrSet("0.0.0.0/0", "::/0"), addrSet("127.0.1.1/32")
	})
	h.want(served, web4, "127.0.1.1")
	h.want(dropped, web4, "127.0.1.0", "127.0.1.2")
	h.want(dropped, web6, "2001:db8:5::")

	set(func(r *netedge.Rules) { r.Banned, r.Allow, r.IPv6Prefix = nil, nil, 56 })
	h.banForAnHour("2001:db8:0:100::1")
	h.sync(m)
	h.want(dropped, web6, "2001:db8:0:1ff::1")
	h.want(served, web6, "2001:db8:0:200::1")

	listener.Close()
	for port := range 100 {
		h.listen(netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(9000+port)).String())
	}
	h.sync(m)
	wantTables(t, "seawall_9000")
	h.want(dropped, "127.0.0.1:9099", "127.0.1.1")
}

func TestBanEndsInTheKernelByItself(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	h := newHost(t)
	h.listen(":8080")
	m := h.mirror()
	then := h.Table.Now()
	h.ban(counters.ScoreSpec{BanTime: 50 * time.Millisecond}, netip.MustParseAddr("127.0.1.1"))
	if check(t, m.sync(then)); len(m.held.automatic) != 1 {
		t.Fatal("the ban was not mirrored")
	}
	eventually(t, "the end of the ban", func() bool { return h.try("127.0.1.1", web4) == served })
	before := m.held
	if h.sync(m); m.held != before || len(m.held.automatic) != 0 {
		t.Error("lifting a ban that had expired failed")
	}
}

func TestTakeOver(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	h, neighbour := newHost(t), newHost(t)
	h.listen(":8080")
	neighbour.listen("127.0.0.1:9090")
	h.banForAnHour("127.0.1.1")
	other, old, successor := neighbour.mirror(), h.mirror(), h.mirror()
	wantTables(t, "seawall_8080", "seawall_9090_127_0_0_1")
	h.want(served, "127.0.0.1:9090", "127.0.1.1")
	check(t, other.Close())

	h.banForAnHour("127.0.1.2")
	if err := old.sync(h.Table.Now()); !errors.Is(err, errTakenOver) {
		t.Fatalf("the old process got %v, want it to stand back", err)
	}
	h.want(reset, web4, "127.0.1.2")

	// An upgrade that fails gives the table back.
	check(t, successor.Close())
	h.sync(old)
	h.want(dropped, web4, "127.0.1.1", "127.0.1.2")

	successor = h.mirror()
	check(t, old.Close())
	h.want(dropped, web4, "127.0.1.1", "127.0.1.2")
	check(t, successor.Close())
	wantTables(t)
}

func TestTableOfAKilledProcess(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	h := newHost(t)
	h.listen(":8080")
	h.banForAnHour("127.0.1.1")
	killed := h.mirror()
	h.want(dropped, web4, "127.0.1.1")
	killed.table.leaseTime = 20 * time.Millisecond
	check(t, killed.table.renew())
	eventually(t, "the end of the lease", func() bool { return h.try("127.0.1.1", web4) == reset })
	check(t, killed.sync(h.Table.Now().Add(killed.leaseTime/renewalsPerLease)))
	killed.table.leaseTime = time.Hour
	check(t, killed.table.renew())
	h.want(dropped, web4, "127.0.1.1")

	h.pardonAll()
	h.mirror()
	h.want(served, web4, "127.0.1.1")
}

func TestRunningMirrorSurvivesAFirewallReload(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	h := newHost(t)
	h.listen(":8080")
	m := must(Start(h.Options))
	h.banForAnHour("127.0.1.1")
	eventually(t, "the ban", func() bool { return h.try("127.0.1.1", web4) == dropped })
	c := connect()
	c.FlushRuleset()
	c.AddTable(&nftables.Table{Name: "filter", Family: nftables.TableFamilyINet})
	check(t, c.Flush())
	eventually(t, "a new table", func() bool { return len(must(connect().ListTables())) == 2 })
	eventually(t, "the ban again", func() bool { return h.try("127.0.1.1", web4) == dropped })
	h.pardonAll()
	eventually(t, "the unban", func() bool { return h.try("127.0.1.1", web4) == served })
	check(t, m.Close())
	wantTables(t, "filter")
}

func TestSetsAreBounded(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	h := newHost(t)
	var events strings.Builder
	h.Log = slog.New(slog.NewTextHandler(&events, nil))
	var ranges []netip.Prefix
	const capacity = addsPerSync + 100 // listing a set takes the kernel the square of its size
	for i := range maxManual + 500 {
		addr := netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 0, byte(i >> 16), byte(i >> 8), byte(i)})
		if ranges = append(ranges, netip.PrefixFrom(addr, 96)); i < capacity+500 {
			h.ban(counters.ScoreSpec{BanTime: time.Hour}, addr)
		}
	}
	h.rules.Banned = netedge.NewAddrSet(ranges)
	h.listen(":8080")
	m := h.mirror()
	m.capacity = capacity
	h.sync(m)
	// A listing can repeat or skip elements while the kernel resizes the set.
	eventually(t, "full sets", func() bool {
		return len(elements(m.table.ipv6.automatic)) == capacity && len(elements(m.table.ipv6.manual)) == 2*maxManual
	})
	if count := strings.Count(events.String(), "sets are full"); count != 1 || strings.Count(events.String(), "are mirrored") != 1 {
		t.Errorf("want one table and one warning:\n%s", &events)
	}
	h.pardonAll()
	if h.sync(m); len(elements(m.table.ipv6.automatic)) != 0 {
		t.Error("bans are left after the pardon")
	}
}

func TestWithoutTheCapability(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	h := newHost(t)
	h.listen(":8080")
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // capabilities are a thread's, and this one ends with the goroutine
		header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
		err := unix.Capset(&header, &sets[0])
		if err == nil {
			_, err = Start(h.Options)
		}
		result <- err
	}()
	if err := <-result; err == nil || !strings.Contains(err.Error(), "AmbientCapabilities=CAP_NET_ADMIN") {
		t.Errorf("got %v, want to be told of the capability", err)
	}
	wantTables(t)
}

func TestSpansAgainstEachAddress(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	at := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{255, 255, 255, byte(i)}) }
	someSet := func(most int) *netedge.AddrSet {
		var ranges []netip.Prefix
		for range random.IntN(most) {
			ranges = append(ranges, netip.PrefixFrom(at(random.IntN(256)), 24+random.IntN(9)).Masked())
		}
		return netedge.NewAddrSet(ranges)
	}
	for range 2000 {
		l := lists{someSet(8), []*netedge.AddrSet{someSet(4), someSet(3)}}
		var want []netipx.IPRange
		for i := range 256 {
			switch addr := at(i); {
			case !l.banned.Contains(addr) || l.spared[0].Contains(addr) || l.spared[1].Contains(addr):
			case len(want) > 0 && want[len(want)-1].To().Next() == addr:
				want[len(want)-1] = netipx.IPRangeFrom(want[len(want)-1].From(), addr)
			default:
				want = append(want, netipx.IPRangeFrom(addr, addr))
			}
		}
		if got, whole := l.spans(maxManual); !whole || !slices.Equal(got, want) {
			t.Fatalf("spans %v, want %v", got, want)
		}
	}
}
