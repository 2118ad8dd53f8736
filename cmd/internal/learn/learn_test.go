package learn

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"seawall/cmd/internal/accesslog"
	"seawall/configs"
	"seawall/counters"
	"seawall/l7"
)

var usual = Options{Headroom: 2, Upstream: "127.0.0.1:3000", IPv6Prefix: 64}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(log []byte, visit func(*accesslog.Entry)) *accesslog.Tally {
	return must(accesslog.Read([]accesslog.Source{{Name: "log", Reader: bytes.NewReader(log)}}, accesslog.Options{}, visit))
}

// smallTable holds the tests' clients, and is quick to walk under the race detector.
const smallTable = 1 << 16

func learnFrom(log []byte, o Options) string { return newLearner(o, smallTable).learn(log) }

func (l *Learner) learn(log []byte) string {
	return must(l.Policy(read(log, l.Add).Notes()))
}

// load reads a policy as seawall check does.
func load(t *testing.T, policy string) (config *configs.Config) {
	t.Helper()
	path, set := filepath.Join(t.TempDir(), "policy.yaml"), pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := configs.AddFlags(set)
	if err := os.WriteFile(path, []byte(policy), 0o600); err != nil || set.Parse([]string{"--config", path}) != nil {
		t.Fatal(err)
	}
	err := configs.NewLoader(flags, configs.Host{OpenFiles: 1024}).Load(func(c *configs.Config) error {
		config = c
		return nil
	})
	if err != nil || len(config.Warnings) > 0 {
		t.Fatalf("%v, %+v in:\n%s", err, config, policy)
	}
	return config
}

func replay(t *testing.T, policy string, log []byte, visit func(*accesslog.Entry, l7.Verdict)) {
	config := load(t, policy)
	r := must(l7.NewReplay(config.Policy, config.Listeners[0].Rules, 100_000))
	defer r.Close()
	read(log, func(e *accesslog.Entry) {
		visit(e, r.Judge(&l7.LoggedRequest{
			At: counters.Instant(e.Clock), Client: e.Client, Method: e.Method, Target: e.Target, BodySize: e.BodySize - e.Excess, Status: e.Status,
		}))
	})
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func addAbusers(day *traffic) {
	day.hammer(5, "203.0.113.1", 300, "GET", "/search?q=a", 200, 0)
	day.hammer(5, "203.0.113.2", 200, "GET", "/items/1", 200, 0)
	day.hammer(5, "203.0.113.3", 100, "GET", "/.env", 404, 0)
	for i := range 8 {
		day.hammer(5, fmt.Sprint("203.0.113.1", i), 30+10*i, "POST", "/login", 401, 900_000)
	}
}

func TestOneDayTeachesTheNext(t *testing.T) {
	const visitors = 1000
	hostile := netip.MustParsePrefix("203.0.113.0/24")
	for day, format := range []string{"combined", "seawall"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			first, next := newDay(2*day, visitors), newDay(2*day+1, visitors)
			addAbusers(first)
			policy := learnFrom(first.log(format), usual)
			// The median visitor clicks every 8 seconds. These do the same ten times as fast, or repeat one request.
			next.visit(netip.MustParseAddr("203.0.113.101"), next.start.Add(time.Hour), 0.8, 1000)
			next.hammer(30, "203.0.113.102", 75, "GET", "/search?q=a", 200, 0)
			next.hammer(30, "203.0.113.103", 20, "POST", "/login", 401, 80)
			next.hammer(30, "203.0.113.104", 1, "POST", "/login", 401, 900_000)
			var honest, wronged int
			sent, refused := map[netip.Addr]int{}, map[netip.Addr]int{}
			replay(t, policy, next.log(format), func(e *accesslog.Entry, v l7.Verdict) {
				if hostile.Contains(e.Client) {
					sent[e.Client]++
					refused[e.Client] += min(1, len(v.Reason))
				} else {
					honest, wronged = honest+1, wronged+min(1, len(v.Reason))
				}
			})
			t.Logf("refused %d of %d honest requests, and of the abusers' %v: %v", wronged, honest, sent, refused)
			if wronged*1000 >= honest || len(sent) != 4 {
				t.Errorf("too many honest requests are refused under:\n%s", policy)
			}
			// The first spreads over all routes, where P99 is three times the median, so it is held to the limits with less to lose.
			for i, leastPercent := range []int{10, 75, 45, 100} {
				if client := netip.AddrFrom4([4]byte{203, 0, 113, byte(101 + i)}); 100*refused[client] < leastPercent*sent[client] {
					t.Errorf("%s is not stopped by:\n%s", client, policy)
				}
			}
		})
	}
}

func TestAbusersDoNotSetTheNumbers(t *testing.T) {
	numbers := func(day *traffic) map[string]int64 {
		p := load(t, learnFrom(day.log("seawall"), usual)).Policy
		found := map[string]int64{"rate": p.Default.Rate.Count}
		for _, route := range p.Routes {
			found[route.Name+" rate"], found[route.Name+" body"] = cmp.Or(p.Limits[route.Name].Rate, route.Rate).Count, route.MaxBody
		}
		return found
	}
	for seed := range 2 {
		day := newDay(seed, 250)
		want := numbers(day)
		addAbusers(day)
		// One that does not stand out can move P99 on to the next honest client.
		if got := numbers(day); !maps.EqualFunc(got, want, func(got, want int64) bool { return math.Abs(float64(got)/float64(want)-1) < 0.2 }) {
			t.Errorf("with abusers %v, without %v", got, want)
		}
	}
}

func TestNumbers(t *testing.T) {
	day := &traffic{start: midnight}
	for i := 1; i <= 100; i++ {
		for range (i + 4) / 5 * 2 {
			day.requests = append(day.requests, request{midnight, netip.AddrFrom4([4]byte{198, 18, 0, byte(i)}), "POST", fmt.Sprint("/Items/", i), 200, 100 * i})
		}
	}
	day.hammer(5, "2001:db8::1", 400, "POST", "/items/1", 200, 1<<20)
	policy := learnFrom(day.log("seawall"), usual)
	wantParts(t, policy, "P50 20/m, P95 38/m, P99 40/m. Left out: 1 client at", "\nrate: 80/m\nrisk_rate: 50/m\n", "#   2001:db8::/64 ",
		"post-items-any: {rate: 80/m, by: ip, warn_at: 63%}", `path: "/items/*"`)
	route := load(t, policy).Policy.Routes[1]
	if math.Abs(float64(route.MaxBody)/(2*9900)-1) > 0.02 || math.Abs(float64(route.RiskSize)/(1.25*9900)-1) > 0.02 || route.RiskRate.Count != 50 {
		t.Errorf("got %+v from:\n%s", route, policy)
	}
	wider := usual
	wider.Headroom = 3
	wantParts(t, learnFrom(day.log("seawall"), wider), "post-items-any: {rate: 120/m, by: ip, warn_at: 42%}")
}

func TestAPageHeavierThanAnyInTheLogLoadsWhole(t *testing.T) {
	for _, logsAssets := range []bool{true, false} {
		quiet, editor := &traffic{start: midnight}, &traffic{start: midnight}
		for i := range 30 {
			client := fmt.Sprint("198.18.0.", i)
			quiet.hammer(1, client, 2, "GET", "/", 200, 0)
			quiet.hammer(1, client, 1, "GET", fmt.Sprint("/wp-json/wp/v2/", i), 200, 0)
			quiet.hammer(1, client, 1, "GET", fmt.Sprint("/wp-includes/", i), 200, 0)
			if logsAssets {
				quiet.hammer(1, client, 4, "GET", "/wp-content/style.css", 200, 0)
			}
		}
		for path, count := range map[string]int{"/wp-includes/js/%d.js?ver=1": 250, "/wp-json/wp/v2/%d": 30, "/?rest_route=/%d": 30, "/avatar/%d": 200} {
			for i := range count {
				editor.requests = append(editor.requests, request{midnight, netip.MustParseAddr("198.18.1.1"), "GET", fmt.Sprintf(path, i), 200, 0})
			}
		}
		policy := learnFrom(quiet.log("combined"), usual)
		replay(t, policy, editor.log("combined"), func(e *accesslog.Entry, v l7.Verdict) {
			if v.Reason != "" {
				t.Fatalf("%s is refused as %s by:\n%s", e.Target, v.Reason, policy)
			}
		})
		if !load(t, policy).Policy.Shield {
			t.Errorf("the shield is not proposed in:\n%s", policy)
		}
	}
}

func TestRoutes(t *testing.T) {
	day := newDay(0, 300)
	addAbusers(day)
	var got []string
	for _, route := range load(t, learnFrom(day.log("combined"), usual)).Policy.Routes {
		got = append(got, route.Match.Methods[0]+" "+route.Match.Paths[0])
	}
	want := []string{"GET *.css", "GET /brands/*", "GET /items/*/reviews", "GET /items/*", "GET /search", "GET /", "POST /cart", "POST /items/*/reviews", "POST /login"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A request that met a limit which was measured without it could be refused for being usual.
func TestRequestsAreLimitedWhereTheyWereMeasured(t *testing.T) {
	names := []string{"a", "b", "A", "%62", "a.b", "7", "x-y-z-w", "c.css", "v1", ""}
	for seed := range uint64(6) {
		random, day := rand.New(rand.NewPCG(seed, 1)), &traffic{start: midnight}
		for i := range 3000 {
			path := ""
			for range 1 + random.IntN(4) {
				path += "/" + names[random.IntN(1+random.IntN(len(names)))]
			}
			client := netip.AddrFrom4([4]byte{198, 18, 0, byte(random.IntN(200))})
			day.requests = append(day.requests, request{midnight.Add(time.Duration(i) * time.Second), client, []string{"GET", "PUT"}[i%2], "/" + strings.TrimLeft(path, "/"), 200, 0})
		}
		log, l := day.log("seawall"), newLearner(usual, smallTable)
		read(log, l.Add)
		policy := must(l.Policy(nil))
		replay(t, policy, log, func(e *accesslog.Entry, v l7.Verdict) {
			g := l.paths.find(e)
			limited := v.Route != "" && !strings.HasPrefix(v.Route, "seldom")
			if limited && (g == nil || !strings.HasPrefix(v.Route, g.name())) {
				t.Fatalf("%s %s was measured in %+v, and meets %s of:\n%s", e.Method, e.Target, g, v.Route, policy)
			}
		})
	}
}

func TestMemoryDoesNotGrow(t *testing.T) {
	l, random := newLearner(usual, 1<<10), rand.New(rand.NewPCG(1, 2))
	e := accesslog.Entry{Method: []byte("POST"), Status: 200}
	feed := func(requests int) uint64 {
		for range requests {
			n := random.Uint32()
			e.Clock += int64(time.Millisecond)
			e.Client, e.BodySize = netip.AddrFrom4([4]byte{byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)}), int64(n%9999)
			e.Target = append(e.Target[:0], '/', 'a'+byte(n%26), '/', 'a'+byte(n>>5%26), 'a'+byte(n>>10%26), '/', 'a'+byte(n>>15%26))
			l.Add(&e)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	// The first part fills the table, and gives every group its sketches.
	if early, late := feed(100_000), feed(100_000); late > early+1<<19 {
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
	load(t, must(l.Policy(nil)))
}

func FuzzPolicyIsAccepted(f *testing.F) {
	f.Add("/a/1/b", "/a\"\n: #/*/..%2f", "note\nrate: off\u2028\x85", int64(1<<50))
	f.Add("/ip", "http://a/-/_", "", int64(1))
	f.Fuzz(func(t *testing.T, first, second, note string, size int64) {
		l := newLearner(Options{Headroom: 1000, Upstream: "unix:/run/a b.sock", IPv6Prefix: 56}, 64)
		for _, target := range []string{first, second} {
			l.Add(&accesslog.Entry{Client: netip.IPv6Loopback(), Method: []byte("PUT"), Target: []byte(target), Status: 200, BodySize: size % (1<<50 + 1)})
		}
		if load(t, must(l.Policy([]string{note}))).Policy.Default.Rate.Off() {
			t.Error("the rate is off")
		}
	})
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkLearn does all that the command does but read the disk, on one goroutine.
func BenchmarkLearn(b *testing.B) {
	day := newDay(0, 12_000)
	for _, format := range []string{"combined", "seawall", "caddy"} {
		b.Run(format, func(b *testing.B) {
			log := day.log(format)
			b.SetBytes(int64(len(log)))
			before := cpuTime()
			for b.Loop() {
				New(usual).learn(log)
			}
			b.ReportMetric(float64(b.N*len(day.requests))/(cpuTime()-before).Seconds(), "lines/cpu-s")
			b.ReportMetric(float64(b.N*len(day.requests))/b.Elapsed().Seconds(), "lines/s")
		})
	}
}
