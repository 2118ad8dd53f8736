package crawler

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"seawall/counters"
	"seawall/l7/policy"
	"seawall/netedge"
)

func TestANameMustLieUnderTheDomainAndLeadBack(t *testing.T) {
	w := newWorld(t)
	w.Configure(byName)
	w.name("192.0.2.1", "a.Crawl.Example")
	w.name("2001:db8::1", "crawl.example")
	w.name("192.0.2.2", "notcrawl.example")
	w.name("192.0.2.3", "crawl.example.other.example")
	w.reverse["192.0.2.4"] = "a.Crawl.Example"
	w.name("192.0.2.5", "a.googlebot.com")
	same(t, "at first", w.ask(bot, "192.0.2.1"), Pending)
	for addr, want := range map[string]Verdict{
		"192.0.2.1": Verified, "::ffff:192.0.2.1": Verified, "2001:db8::1": Verified,
		"192.0.2.2": Unverified, "192.0.2.3": Unverified, "192.0.2.4": Unverified, "192.0.2.5": Unverified, "192.0.2.6": Unverified,
	} {
		same(t, addr, w.settle(bot, addr), want)
	}
	same(t, "look-ups", w.asked, 7)
	same(t, "a browser there", w.ask(browser, "192.0.2.1"), NoClaim)

	w.Configure(map[string]policy.Crawler{"example": {Agents: []string{"*bot*"}, Domains: []string{"notcrawl.example"}}})
	same(t, "under the old domain", w.settle(bot, "192.0.2.1"), Unverified)
	same(t, "under the new", w.settle(bot, "192.0.2.2"), Verified)
}

func TestAnAgentThatNamedNobodyMayNameANewCrawler(t *testing.T) {
	w := newWorld(t)
	w.Configure(byName)
	for range 2 {
		same(t, "a browser", w.ask(browser, "192.0.2.1"), NoClaim)
	}
	w.Configure(map[string]policy.Crawler{"example": {Agents: []string{"*"}}})
	same(t, "after a reload", w.ask(browser, "192.0.2.1"), Unverified)
}

func TestAVerifiedAddressIsKeptUntilDNSDeniesIt(t *testing.T) {
	w := newWorld(t)
	w.Configure(byName)
	w.name("192.0.2.1", "a.crawl.example")
	w.settle(bot, "192.0.2.1")
	w.dnsDown = true
	w.pass(renewAfter)
	same(t, "while it is renewed", w.ask(bot, "192.0.2.1"), Verified)
	same(t, "while DNS fails", w.settle(bot, "192.0.2.1"), Verified)
	same(t, "look-ups", w.asked, 2)
	same(t, "warnings", strings.Count(w.events.String(), "WARN"), 1)
	w.dnsDown = false
	clear(w.reverse)
	w.pass(retryAfter)
	same(t, "without its name", w.settle(bot, "192.0.2.1"), Unverified)
}

func fleetAddress(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)})
}

func TestAFleetCausesATrickleAndStarvesNobody(t *testing.T) {
	const seconds, rate = 30, 8000
	w := newWorld(t)
	w.Configure(byName)
	for i := range seconds {
		w.name(fmt.Sprint("192.0.2.", i), fmt.Sprint("host", i, ".crawl.example"))
	}
	firstVerified := 0
	for n := range seconds * rate {
		w.pass(time.Second / rate)
		w.Check([]byte(bot), fleetAddress(n), w.now)
		w.running.Wait()
		if n%rate != rate/3 {
			continue
		}
		if firstVerified > 0 {
			same(t, "a neighbour's first request", w.settle(bot, fmt.Sprint("192.0.2.", n/rate)), Verified)
		} else if w.settle(bot, fmt.Sprint("192.0.2.", n/rate%3)) == Verified {
			firstVerified = n
		}
	}
	same(t, "verified by coming again", firstVerified > 0, true)
	if most := lookupBurst + seconds*int(time.Second/lookupInterval) + seconds; w.asked > most {
		t.Errorf("%d look-ups, want at most %d", w.asked, most)
	}
}

func TestSilentNameServersHoldOnlyTheirLane(t *testing.T) {
	w := newWorld(t)
	w.silent = netip.MustParsePrefix("10.0.0.0/8")
	w.Configure(byName)
	pending := 0
	for n := range 1000 {
		w.pass(time.Second)
		if w.ask(bot, fleetAddress(n).String()) == Pending {
			pending++
		}
	}
	same(t, "look-ups at once", pending, lookupsAtOnce)
	same(t, "after a long wait", w.ask(bot, "10.0.0.0"), Unverified)
	same(t, "a first visit", w.ask(bot, "192.0.2.1"), Unverified)
	w.pass(visitGap + time.Second)
	same(t, "a second visit", w.ask(bot, "192.0.2.1"), Pending)
}

func TestTheBudgetAgreesWithAPlainBucket(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var b budget
		var spent [lanes]time.Duration
		var now counters.Instant
		for range 300 {
			step := rapid.SampledFrom([]time.Duration{0, 0, 0, 0, time.Millisecond, lookupInterval / 2}).Draw(t, "step")
			best, want := lane(rapid.IntRange(0, int(lanes)-1).Draw(t, "lane")), lane(-1)
			now = now.Add(step)
			for l := range lanes {
				spent[l] = max(0, spent[l]-step)
				if l <= best && spent[l] <= (lookupBurst-1)*lookupInterval {
					want = l
				}
			}
			got, ok := b.take(best, now)
			if ok != (want >= 0) || ok && got != want {
				t.Fatalf("got lane %d, %v; want %d", got, ok, want)
			}
			if ok {
				spent[got] += lookupInterval
				b.release(got)
			}
		}
	})
}

func TestMemoryHasCaps(t *testing.T) {
	w := newWorld(t)
	for n := range maxVerified + 100 {
		w.verified.add(fleetAddress(n<<8), host{"a.crawl.example", w.now})
		w.refuse(fleetAddress(n), w.now)
	}
	same(t, "sizes", [3]int{len(w.verified.hosts), len(w.verified.networks), len(w.refused)}, [3]int{maxVerified, maxVerified, maxRefused})
}

func TestPublishedRangesAreRefreshedAndOutliveFailures(t *testing.T) {
	w := newWorld(t)
	w.publish(`{"prefixes": [{"ipv4Prefix": "192.0.2.0/28"}]}`)
	w.Configure(byList)
	w.running.Wait()
	w.Configure(byList)
	same(t, "listed", w.ask(bot, "192.0.2.1"), Verified)
	same(t, "not listed", w.settle(bot, "192.0.2.99"), Unverified)
	same(t, "downloads", w.downloads, 1)

	w.pass(refreshAfter)
	for name, fail := range map[string]func(){
		"missing": func() { w.handle(http.NotFound) }, "empty": func() { w.publish("") }, "a page": func() { w.publish("<html>") },
		"too large":  func() { w.publish("192.0.2.99\n" + strings.Repeat(" ", maxDocument)) },
		"plain HTTP": func() { w.handle(http.RedirectHandler("http://crawl.example/", http.StatusFound).ServeHTTP) },
	} {
		before := w.downloads
		fail()
		w.pass(longestBackoff)
		same(t, name, w.settle(bot, "192.0.2.1"), Verified)
		same(t, name+": downloads", w.downloads, before+1)
	}
	same(t, "warnings", strings.Count(w.events.String(), "WARN"), 1)
	same(t, "logs a secret", strings.Contains(w.events.String(), "hunter2"), false)

	w.publish("192.0.2.99\n")
	w.pass(firstBackoff)
	same(t, "while it backs off", w.settle(bot, "192.0.2.99"), Unverified)
	w.pass(longestBackoff)
	same(t, "newly listed", w.settle(bot, "192.0.2.99"), Verified)
	same(t, "no longer listed", w.settle(bot, "192.0.2.1"), Unverified)
}

func TestBuiltInCrawlersWaitForAPublicClaim(t *testing.T) {
	const google, public = "Mozilla/5.0 (compatible; Googlebot/2.1)", "11.0.0.1"
	w := newWorld(t)
	for _, addr := range []string{"127.0.0.9", "::1", "10.0.0.1", "100.64.0.1", "fd00::1", "fe80::1", "203.0.113.1", "0.0.0.0"} {
		same(t, addr, w.settle(google, addr), Unverified)
	}
	same(t, "calls", w.asked+w.downloads, 0)

	release := make(chan struct{})
	w.handle(func(reply http.ResponseWriter, _ *http.Request) {
		<-release
		_, _ = io.WriteString(reply, public)
	})
	same(t, "during the download", w.ask("DuckDuckBot/1.1", public), Pending)
	w.pass(MaxPending)
	same(t, "during a slow one", w.ask("DuckDuckBot/1.1", public), Unverified)
	close(release)
	same(t, "after it", w.settle("DuckDuckBot/1.1", public), Verified)
	same(t, "downloads", w.downloads, 1)

	w.name("11.0.0.2", "crawl-1.googlebot.com")
	same(t, "by name", w.settle(google, "11.0.0.2"), Verified)
	same(t, "under another's name", w.settle("bingbot/2.0", "11.0.0.2"), Unverified)
	same(t, "Yandex's app", w.ask(browser+" YandexSearch/7.5", public), NoClaim)

	own := netedge.NewAddrSet([]netip.Prefix{netip.MustParsePrefix("127.0.0.0/24")})
	w.Configure(map[string]policy.Crawler{"Googlebot": {Agents: []string{"*googlebot*"}, Addresses: own}, "bingbot": {}})
	same(t, "replaced", [2]Verdict{w.ask(google, "127.0.0.9"), w.ask(google, "11.0.0.2")}, [2]Verdict{Verified, Unverified})
	same(t, "off", w.ask("bingbot/2.0", public), NoClaim)
}

// savedByVersion1 must load for ever. Its digest is that of the URL of byList.
const savedByVersion1 = `{"version":1,"hosts":[{"addr":"192.0.2.1","name":"a.crawl.example","confirmed":1800000000}],` +
	`"lists":[{"url_sha256":"9b1209022b34a009f71dca8c0e9ece41e779d5f7c6710c18ff295e77794b562f","fetched":1800000000,"ranges":["198.51.100.0/24"]}]}`

func TestWhatIsLearnedSurvivesARestart(t *testing.T) {
	both := map[string]policy.Crawler{"a": byName["example"], "b": byList["example"]}
	for _, loadsFirst := range []bool{true, false} {
		w := newWorld(t)
		w.now, w.dnsDown = counters.Instant(1800000001*time.Second), true
		if !loadsFirst {
			w.Configure(both)
		}
		same(t, "error", w.Load([]byte(savedByVersion1), w.now), nil)
		w.Configure(both)
		same(t, "by name", w.ask(bot, "192.0.2.1"), Verified)
		same(t, "by list", w.ask(bot, "198.51.100.1"), Verified)
		same(t, "saved again", string(w.Save(w.now)), savedByVersion1)
	}
	w := newWorld(t)
	same(t, "error", w.Load([]byte(savedByVersion1), counters.Instant(1800000000*time.Second+forgetAfter)), nil)
	same(t, "a later version", w.Load([]byte(strings.Replace(savedByVersion1, ":1,", ":2,", 1)), 0) != nil, true)
	same(t, "cut off", w.Load([]byte(savedByVersion1[:99]), 0) != nil, true)
	same(t, "hosts", len(w.verified.hosts), 0)
}

// offline has no resolver or transport, and is closed, so it begins no work.
func offline() *Verifier {
	v := NewOn(slog.New(slog.DiscardHandler), nil, nil)
	v.Close()
	return v
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte(savedByVersion1))
	f.Fuzz(func(t *testing.T, data []byte) {
		const now = counters.Instant(1800000000 * time.Second)
		v := offline()
		_ = v.Load(data, now) // most are damaged
		same(t, "error of its own save", offline().Load(v.Save(now), now), nil)
	})
}

func FuzzLower(f *testing.F) {
	f.Add([]byte("@AZ[`az{\xc1\xda" + browser))
	f.Fuzz(func(t *testing.T, text []byte) {
		var want []byte
		for _, c := range text[:min(len(text), longestAgent)] {
			if 'A' <= c && c <= 'Z' {
				c += 'a' - 'A'
			}
			want = append(want, c)
		}
		same(t, "text", string(lower(new([longestAgent]byte), text)), string(want))
	})
}

func TestExplain(t *testing.T) {
	listed := map[string]policy.Crawler{"example": {
		Agents: []string{"*examplebot*"}, Addresses: netedge.NewAddrSet([]netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}),
	}}
	for _, c := range []struct {
		crawlers         map[string]policy.Crawler
		agent, addr, why string
		verdict          Verdict
	}{
		{nil, browser, "192.0.2.1", "names no known crawler", NoClaim},
		{nil, "Googlebot", "10.0.0.1", "googlebot, but 10.0.0.1 is not a public address", Unverified},
		{listed, bot, "192.0.2.1", "192.0.2.1 is among", Verified},
		{listed, bot, "10.0.0.1", "is not among", Unverified},
		{byName, bot, "10.0.0.1", "has a name under crawl.example", Pending},
		{byList, bot, "10.0.0.1", "the ranges at https://crawl.example/list", Pending},
	} {
		_, verdict, why := Explain(c.crawlers, []byte(c.agent), netip.MustParseAddr(c.addr))
		same(t, why, verdict == c.verdict && strings.Contains(why, c.why) && !strings.Contains(why, "hunter2"), true)
	}
}

func TestCheckAllocatesNothing(t *testing.T) {
	w := newWorld(t)
	w.Configure(byName)
	n, ordinary, claim := 0, []byte(browser), []byte(bot)
	ask := func() {
		n++
		w.Check(ordinary, fleetAddress(n), w.now)
		w.Check(claim, fleetAddress(n), w.now)
	}
	for range lookupBurst {
		ask()
	}
	w.running.Wait()
	same(t, "allocations", testing.AllocsPerRun(100, ask), 0)
}

func BenchmarkCheckOfABrowser(b *testing.B) {
	v, agent := offline(), []byte(browser)
	for b.Loop() {
		v.Check(agent, fleetAddress(1), 1)
	}
}
