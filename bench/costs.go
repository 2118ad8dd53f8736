package main

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/golang-jwt/jwt/v5"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
	"seawall/bench/internal/store"
)

// comparison is Seawall against itself, under the same requests.
type comparison struct {
	name, title string
	prepare     func(*lab, *pair) error
}

// pair begins as a small GET, and two sets of open limits.
type pair struct {
	work              load.Work
	baseline, variant proxy.Settings
	limit             string // if set, the variant's replies must name it, which shows that the policy is met
	redis             bool   // the variant gets one
}

func comparisons() []comparison {
	return []comparison{
		{"saas", "saas.yaml and a remembered token, over flags alone", (*lab).saasPair},
		{"routes", "1,000 routes, over 10", func(_ *lab, p *pair) error {
			p.baseline.Policy, p.variant.Policy = manyRoutes(10), manyRoutes(1000)
			p.work.Path, p.limit = "/api/last/7", "last"
			return nil
		}},
		{"sites", "1,000 sites, over one", func(_ *lab, p *pair) error {
			p.baseline.Policy, p.variant.Policy = manySites(1), manySites(1000)
			p.limit = "last.own"
			return nil
		}},
		{"rules", "1,000 rules that do not match, over none", func(_ *lab, p *pair) error {
			p.variant.Policy, p.work.Path, p.work.Field = manyRules(1000), "/core/engine/issues/17", browserAgent
			return nil
		}},
		{"auto", "--upstream-concurrency auto, over off", func(_ *lab, p *pair) error {
			p.variant.Flags = []string{"--upstream-concurrency", "auto"}
			return nil
		}},
		{"shield", "--shield, over off", func(_ *lab, p *pair) error {
			p.variant.Flags, p.work.Field = []string{"--shield"}, browserAgent
			return nil
		}},
		{"metrics", "Metrics, top lists and groups, over --admin off", func(_ *lab, p *pair) error {
			p.work.Field = browserAgent
			p.baseline.Flags = []string{"--admin", "off"}
			return nil
		}},
		{"log", "An access log in a file, over none", func(_ *lab, p *pair) error {
			p.variant.Flags = []string{"--access-log", "access.log"} // in the proxy's own folder
			return nil
		}},
		{"redis", "An async limit with Redis, over none", sharedLimit(0, false)},
		{"redis-keys", "The same, with 100,000 live keys", sharedLimit(100_000, false)},
		{"redis-fleet", "The same, with a new key for every request", sharedLimit(0, true)},
	}
}

// raised is a count that no run reaches.
const raised = "1000000000"

// manyRoutes mixes whole paths and prefixes. The requests match the last route.
func manyRoutes(n int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "limits:\n  other: {rate: %[1]s/m}\n  last: {rate: %[1]s/m}\nroutes:\n", raised)
	for i := range n - 1 {
		fmt.Fprintf(&text, "  - {path: \"/api/part%d%s\", methods: GET, limits: other}\n", i, []string{"", "/*"}[i%2])
	}
	return text.String() + "  - {path: \"/api/last/*\", methods: GET, limits: last}\n"
}

const browserAgent = "User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0 Safari/537.36"

// manyRules goes by agents, paths, ranges and cohorts in turn, so that a request pays for every index.
func manyRules(n int) string {
	var text strings.Builder
	text.WriteString("rules:\n")
	for i := range n {
		matcher := []string{
			fmt.Sprintf(`agent: "*spider%d/*"`, i), fmt.Sprintf(`path: "*/part%d/*"`, i), fmt.Sprintf("from: 10.%d.%d.0/24", i>>8, i&255), fmt.Sprintf(`cohort: "%08x"`, i),
		}[i%4]
		fmt.Fprintf(&text, "  - {%s, action: deny}\n", matcher)
	}
	return text.String()
}

// manySites gives each a route and a limit. The requests name the proxy's address, which is the last site's host.
func manySites(n int) string {
	const terms = "limits: {own: {rate: " + raised + "/m}}, routes: [{path: \"/*\", limits: own}]}\n"
	text := "sites:\n"
	for i := range n - 1 {
		text += fmt.Sprintf("  - {hosts: [site%d.example, \"*.site%[1]d.example\"], %s", i, terms)
	}
	return text + "  - {name: last, hosts: [127.0.0.1, localhost, site.example], " + terms
}

func sharedLimit(clients int, fleet bool) func(*lab, *pair) error {
	return func(_ *lab, p *pair) error {
		// Over an hour, so that every key stays live.
		policy := "limits:\n  shared: {rate: " + raised + "/h, sync: async}\nroutes:\n  - {limits: shared}\n"
		if clients > 0 || fleet {
			policy += "trusted_proxy: 127.0.0.1\n"
		}
		p.baseline.Policy, p.variant.Policy = policy, policy
		p.work.Clients, p.work.Fleet, p.limit, p.redis = clients, fleet, "shared", true
		return nil
	}
}

// saasPair takes the sample as it is, but for its rates and for a key whose private half is known.
func (l *lab) saasPair(p *pair) error {
	text, err := os.ReadFile(l.saas)
	if err != nil {
		return fmt.Errorf("%w (-saas)", err)
	}
	var sample struct {
		JWT struct {
			Issuer, Audience string
			File             string `yaml:"jwks_file"`
		}
	}
	if err := yaml.Unmarshal(text, &sample); err != nil {
		return err
	}
	p.variant.Policy = regexp.MustCompile(`(rate: +)\d+/`).ReplaceAllString(string(text), "${1}"+raised+"/")
	p.variant.Files = map[string][]byte{}
	for _, match := range regexp.MustCompile(`_file: +([\w./-]+)`).FindAllStringSubmatch(string(text), -1) {
		if !filepath.IsLocal(match[1]) {
			return fmt.Errorf("%s names %s, which is outside its folder", l.saas, match[1])
		}
		if p.variant.Files[match[1]], err = os.ReadFile(filepath.Join(filepath.Dir(l.saas), match[1])); err != nil {
			return err
		}
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	if p.variant.Files[sample.JWT.File] == nil {
		return fmt.Errorf("%s has no jwks_file", l.saas)
	}
	p.variant.Files[sample.JWT.File] = fmt.Appendf(nil, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "use": "sig", "x": %q}]}`,
		base64.RawURLEncoding.EncodeToString(public))
	token, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
		"iss": sample.JWT.Issuer, "aud": sample.JWT.Audience, "exp": time.Now().Add(24 * time.Hour).Unix(), "sub": "user-1", "tenant": "tenant-1",
	}).SignedString(private)
	// The tenant's limit is skipped unless the token is verified.
	p.work.Path, p.work.Field, p.limit = "/api/items", "Authorization: Bearer "+token, "tenant"
	return err
}

func (l *lab) costs(ctx context.Context, origin *loopback.Port) (err error) {
	// Held back until the end, so that the lines of progress do not split it.
	var text strings.Builder
	defer fmt.Fprint(l.out, &text)
	t := newTable(&text, "Costs",
		fmt.Sprintf("Seawall against itself: medians of %d interleaved rounds of %v, compared round by round, with quartiles.", l.rounds, l.duration),
		"Comparison", "Proxy", "CPU per request: baseline", "Variant", "Variant over baseline", "Requests per second", "Of the baseline's", "Redis, each second")
	for _, c := range l.comparisons {
		err = errors.Join(err, l.eachBuild(func(build proxy.Contender) error { return named(c.name, l.compare(ctx, t, c, build, origin)) }))
	}
	return err
}

func (l *lab) compare(ctx context.Context, t table, c comparison, build proxy.Contender, origin *loopback.Port) error {
	r := row{name: c.name, work: load.Work{Path: "/", Connections: 128}}
	p := pair{work: r.work, baseline: r.settings(), variant: r.settings()}
	if err := c.prepare(l, &p); err != nil {
		return err
	}
	r.work, r.wholeTurns = p.work, p.work.Clients > 0 || p.work.Fleet // Redis works on while the load is stopped
	base, variant := &runner{Contender: proxy.Contender{Name: "baseline"}}, &runner{Contender: proxy.Contender{Name: "variant"}}
	var meter redisMeter
	if p.redis {
		redis, err := store.Start(ctx, l.dir)
		if err != nil {
			return err
		}
		defer redis.Close()
		p.variant.Flags = append(p.variant.Flags, "--redis", redis.URL())
		variant.watch = func() func() { return meter.watch(ctx, redis) }
	}
	var err error
	if base.server, err = l.startProxy(ctx, build, origin, p.baseline); err != nil {
		return err
	}
	defer base.server.Close()
	if variant.server, err = l.startProxy(ctx, build, origin, p.variant); err != nil {
		return err
	}
	defer variant.server.Close()
	if err := p.checkLimit(ctx, variant.server); err != nil {
		return err
	}
	if err := errors.Join(l.playRounds(ctx, r, []*runner{base, variant}), meter.err); err != nil {
		return err
	}
	if p.redis && stats.Median(meter.scripts) == 0 {
		return errors.New("nothing reached Redis")
	}
	cost := stats.Ratios(base.perCPUSecond, variant.perCPUSecond)
	over := func(q float64) float64 { return 100 * (stats.Quantile(cost, q) - 1) }
	perRequest := func(r *runner) string { return fmt.Sprintf("%.2f µs", 1e6/stats.Median(r.perCPUSecond)) }
	t.row(c.title, build.Name, perRequest(base), perRequest(variant), fmt.Sprintf("%+.1f%% (%+.1f to %+.1f)", over(0.5), over(0.25), over(0.75)),
		count(stats.Median(variant.perSecond)), fmt.Sprintf("%.1f%%", 100*stats.Median(stats.Ratios(variant.perSecond, base.perSecond))), meter.String())
	return nil
}

func (p pair) checkLimit(ctx context.Context, s server) error {
	var fields []string
	if p.work.Field != "" {
		fields = append(fields, p.work.Field)
	}
	answer := load.Ask(ctx, s.Port, loopback.Client{}, p.work.Path, fields...)
	if _, found := remaining(answer, p.limit); answer.Status != http.StatusOK || p.limit != "" && !found {
		return fmt.Errorf("got status %d and RateLimit %q, want 200 under the limit %q", answer.Status, answer.Fields.Get("RateLimit"), p.limit)
	}
	return nil
}

// remaining is what a reply says is left of a limit.
func remaining(answer load.Answer, limit string) (left int, found bool) {
	_, rest, found := strings.Cut(answer.Fields.Get("RateLimit"), `"`+limit+`";r=`)
	_, err := fmt.Sscanf(rest, "%d", &left)
	return left, found && err == nil
}

// redisMeter has a value a second for each round.
type redisMeter struct {
	scripts, commands, cpu []float64
	err                    error
}

func (m *redisMeter) watch(ctx context.Context, redis *store.Redis) (end func()) {
	start := time.Now()
	before, beforeErr := redis.Work(ctx)
	return func() {
		after, err := redis.Work(ctx)
		m.err = errors.Join(m.err, beforeErr, err)
		seconds := time.Since(start).Seconds()
		m.scripts = append(m.scripts, float64(after.Scripts-before.Scripts)/seconds)
		m.commands = append(m.commands, float64(after.Commands-before.Commands)/seconds)
		m.cpu = append(m.cpu, (after.CPU-before.CPU).Seconds()/seconds)
	}
}

func (m *redisMeter) String() string {
	if len(m.scripts) == 0 {
		return "-"
	}
	return fmt.Sprintf("%s script calls, %s commands, %.1f%% of a core",
		count(stats.Median(m.scripts)), count(stats.Median(m.commands)), 100*stats.Median(m.cpu))
}
