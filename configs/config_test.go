package configs

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"seawall/counters"
	"seawall/l7/policy"
	"seawall/netedge"
)

const upstream = "--upstream 127.0.0.1:3000 "

// newLoader takes a command line as in a shell, with the variables first.
func newLoader(t *testing.T, line string) *Loader {
	t.Helper()
	host, args := Host{UserID: 1000, OpenFiles: 1024}, strings.Fields(line)
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		host.Environ, args = append(host.Environ, args[0]), args[1:]
	}
	set := pflag.NewFlagSet("seawall", pflag.ContinueOnError)
	flags := AddFlags(set)
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	return NewLoader(flags, host)
}

func keep(config **Config) func(*Config) error {
	return func(c *Config) error { *config = c; return nil }
}

func load(t *testing.T, line string) (config *Config) {
	t.Helper()
	if err := newLoader(t, line).Load(keep(&config)); err != nil {
		t.Fatal(err)
	}
	return config
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error with %q, got: %v", part, err)
		}
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func perSecond(count int64) counters.Rate { return counters.Rate{Count: count, Per: time.Second} }

func TestDefaults(t *testing.T) {
	c := load(t, upstream)
	same(t, "listeners", c.Listeners, []Listener{{Addr: ":8080", Rules: netedge.Rules{
		ConnsPerIP: 256, ConnRate: perSecond(200), IPv6Prefix: 64, HeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
		StreamIdleTimeout: time.Hour, MinRate: 256, MinRateGrace: 15 * time.Second, BanTime: time.Minute,
		StreamsPerIP: 1024, ResetRate: perSecond(200),
	}}})
	same(t, "route", c.Policy.Default, policy.Route{
		Upstream: "default", UpstreamTimeout: time.Minute, MaxBody: 10 << 20, Rate: perSecond(100), Burst: 3000,
		RiskSize: 5 << 20, RiskRate: perSecond(70), RiskBurst: 3000,
	})
	same(t, "table", c.Table, Table{Path: "/dev/shm/seawall-1000-8080", IsDefault: true, MaxKeys: 500000})
	same(t, "redis", c.Redis, Redis{Prefix: "seawall", SyncInterval: 100 * time.Millisecond})
	same(t, "header", c.Policy.ClientIPHeader, "X-Forwarded-For")
	same(t, "connections", c.MaxConns, 480)
	same(t, "warnings", c.Warnings, nil)
}

func TestDerivedTerms(t *testing.T) {
	for flags, want := range map[string]string{
		"--rate 60/m":                    "60 42/m 5MiB",
		"--rate 100/s":                   "200 70/s 5MiB",
		"--rate 1/m":                     "1 7/10m 5MiB",
		"--rate 5r/s --max-body 1":       "10 7/2s 1B",
		"--rate 5/s --burst 20":          "20 7/2s 5MiB",
		"--rate off --burst 20":          "0 off 5MiB",
		"--max-body OFF":                 "3000 70/s off",
		"--risk-rate off --risk-size 2k": "3000 off 2KiB",
		"--rate off --max-body off --risk-rate 10/s --risk-size 500": "0 10/s 500B",
	} {
		route := load(t, upstream+flags).Policy.Default
		same(t, flags, fmt.Sprint(route.Burst, " ", route.RiskRate, " ", formatSize(route.RiskSize)), want)
	}
}

func TestOnlyDefaultsGrowForPagesAndOffices(t *testing.T) {
	for flags, want := range map[string]string{
		"--max-conns 4000":                 "500 1024 3000",
		"--max-conns 100000":               "1024 4096 3000",
		"--max-conns off --risk-rate 70/s": "1024 4096 0",
		"--max-conns 100000 --conns-per-ip 9 --streams-per-ip off --burst 5000": "9 0 0",
	} {
		c := load(t, upstream+flags)
		same(t, flags, fmt.Sprint(c.Listeners[0].Rules.ConnsPerIP, c.Listeners[0].Rules.StreamsPerIP, c.Policy.Default.RiskBurst), want)
	}
	routes := loadFile(t, "routes: [{path: /a}, {path: /b, rate: 5/s}]").Policy.Routes
	same(t, "bursts of routes", fmt.Sprint(routes[0].Burst, routes[1].Burst, routes[1].RiskBurst), "3000 10 0")
}

func TestOtherDerivedDefaults(t *testing.T) {
	relay := load(t, upstream+"--mode TCP --first-byte-timeout 5s").Listeners[0]
	same(t, "floor of a relay", relay.Rules.MinRate, 0)
	same(t, "relay", *relay.Relay, Relay{netedge.UpstreamOptions{Servers: []string{"127.0.0.1:3000"}}, time.Minute, 5 * time.Second})
	same(t, "floor that was asked for", load(t, upstream+"--mode tcp --min-rate 1KiB/s").Listeners[0].Rules.MinRate, 1024)
	const balanced = upstream + "--proxy-protocol --trusted-proxy 10.0.0.0/8 "
	same(t, "header under PROXY", load(t, balanced).Policy.ClientIPHeader, "")
	same(t, "header that was asked for", load(t, balanced+"--client-ip-header Forwarded").Policy.ClientIPHeader, "Forwarded")
	same(t, "table of port 0", load(t, upstream+"--listen :0").Table.Path, "")
	same(t, "table off", load(t, upstream+"--shm off").Table, Table{MaxKeys: 500000})
	same(t, "no drain", load(t, upstream+"--drain-timeout 0s").DrainTimeout, 0)
	same(t, "endless drain", load(t, upstream+"--drain-timeout off").DrainTimeout, math.MaxInt64)
	same(t, "warnings at the cap", len(load(t, upstream+"--max-conns 480").Warnings), 0)
	same(t, "warnings over the cap", len(load(t, upstream+"--max-conns 481").Warnings), 1)
}

func TestAFlagBeatsTheEnvironment(t *testing.T) {
	c := load(t, "SEAWALL_UPSTREAM=a:1,b:2 SEAWALL_LISTEN=:1,:2 SEAWALL_RATE=bad SEAWALL_DRY_RUN=True SEAWALL_MAX_BODY= "+
		"SEAWALL_PORT=tcp://10.0.0.1:80 SEAWALL_SERVICE_HOST=10.0.0.1 SEAWALL_REDIS_PORT=tcp://10.0.0.2:6379 "+
		"--rate 1/s --rate 7/s --listen 81")
	same(t, "servers", c.Policy.Upstreams["default"].Servers, []string{"a:1", "b:2"})
	same(t, "listeners", fmt.Sprint(len(c.Listeners), c.Listeners[0].Addr), "1:81")
	same(t, "rate", c.Policy.Default.Rate, perSecond(7))
	same(t, "body", c.Policy.Default.MaxBody, 10<<20)
	same(t, "dry run", c.Policy.DryRun && c.Listeners[0].Rules.DryRun, true)
}

func TestWrongSettings(t *testing.T) {
	for flags, want := range map[string]string{
		"--proxy-protocol":           "needs --trusted-proxy",
		"--trusted-only":             "refuse everyone",
		"--listen :80 --listen 80":   "given twice",
		"--listen :3000":             "own address",
		"--max-body 0":               "or off",
		"--burst off":                `--burst: "off"`,
		"--body streaming":           "buffer or stream",
		"--ipv6-prefix 129":          "1 to 128",
		"--deny 203.0.113.0/33":      "203.0.113.0/24",
		"--allow 203.0.113.256":      "203.0.113.7",
		"--allow=":                   "203.0.113.7",
		"--deny " + t.TempDir():      "is a directory",
		"--client-ip-header X-Real:": "X-Real-IP",
		"--redis-prefix a{b}":        "--redis-prefix",
		"--dry-run=maybe":            "on or off",
	} {
		wantError(t, newLoader(t, upstream+flags).Load(keep(new(*Config))), want)
	}
}

func TestEverySettingIsDocumentedWithItsDefault(t *testing.T) {
	page, err := readText(filepath.Join("..", "docs", "reference", "settings.md"))
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]string{}
	for line := range strings.Lines(page) {
		if cells := strings.Split(strings.ReplaceAll(line, "`", ""), " | "); strings.HasPrefix(line, "| `--") {
			rows[strings.Fields(cells[0])[1]] = cells[1]
		}
	}
	want := map[string]string{}
	for _, s := range new(values).table().all() {
		want[s.flag()] = s.defaultText()
		same(t, s.flag(), rows[s.flag()], want[s.flag()])
	}
	same(t, "number of flags", len(rows), len(want))
}
