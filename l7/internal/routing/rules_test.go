package routing

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"seawall/l7/internal/classifier"
	"seawall/l7/internal/cohort"
	"seawall/l7/internal/glob"
	"seawall/l7/policy"
	"seawall/netedge"
)

type fingerprints [2]string

func (f fingerprints) JA4() []byte       { return []byte(f[0]) }
func (f fingerprints) SteadyJA4() []byte { return []byte(f[1]) }

func TestWhichRuleActs(t *testing.T) {
	agents := func(patterns ...string) policy.Match { return policy.Match{Agents: patterns} }
	list := []policy.Rule{
		{Name: "ended", Match: paths("*"), Action: policy.ActionDeny, Until: time.Unix(100, 0)},
		{Name: "trial", Match: agents("*bot*"), Action: policy.ActionDeny, DryRun: true},
		{Name: "monitor", Match: agents("Monitor/*"), Action: policy.ActionTrust},
		{Name: "open", Match: paths("/open/*"), Action: policy.ActionTrust},
		{Name: "slow", Match: paths("/slow/*"), Action: policy.ActionLimit},
		{Name: "admin", Match: paths("/admin/*"), Action: policy.ActionDeny},
		{Name: "spider", Match: agents("*BYTEspider*"), Action: policy.ActionDeny},
		{Name: "nameless", Match: policy.Match{Agents: []string{""}, Not: []policy.Match{paths("/public/*"), {Methods: []string{"POST"}}}}, Action: policy.ActionChallenge},
	}
	rules, m := NewRules(list), new(Match)
	const agent = "\nUser-Agent: "
	for request, want := range map[string]string{
		"GET /" + agent + "reader":                              "",
		"GET /" + agent + "a ByteSpider bot":                    "trial spider",
		"GET /admin" + agent + "monitor/1":                      "monitor",
		"GET /admin" + agent + "monitor/1" + agent + "other":    "admin",
		"GET /" + agent + "reader" + agent + "bytespider":       "spider",
		"GET /open/x" + agent + "bytespider":                    "open",
		"GET /open/..;/admin" + agent + "reader":                "admin",
		"GET /open/%2e%2e/x" + agent + "reader":                 "",
		"GET /slow/..;/admin" + agent + "reader":                "slow admin",
		"GET //admin/x" + agent + "monitor/1":                   "monitor",
		"GET /":                                                 "nameless",
		"GET /public/a":                                         "",
		"POST /":                                                "",
		"GET /public/..;/private":                               "nameless",
		"GET /" + agent + strings.Repeat("byte", 5000) + "spid": "",
	} {
		subject, _ := parse(request)
		acting, ok := rules.Find(m, subject, 100, Thorough)
		var got []string
		for _, i := range append(m.Rules, acting) {
			if i >= 0 {
				got = append(got, list[i].Name)
			}
		}
		if !ok || strings.Join(got, " ") != want {
			t.Errorf("%.80q meets %v, want %q", request, got, want)
		}
		if n := testing.AllocsPerRun(10, func() { rules.Find(m, subject, 100, Thorough) }); n > 0 {
			t.Errorf("%.80q allocates %v times", request, n)
		}
	}
}

func TestTheRankIsAskedForOnlyWhereItDecides(t *testing.T) {
	rules := NewRules([]policy.Rule{{Match: policy.Match{Paths: []string{"/blame/*"}, Not: []policy.Match{{Ranks: []string{"Member"}}}}, Action: policy.ActionDeny}})
	for request, want := range map[string]bool{"GET /": false, "GET /blame/a": true} {
		subject, _ := parse(request)
		if rules.Find(new(Match), subject, 0, Quick); subject.WantsRank != want {
			t.Errorf("%s: the rank is wanted: %v", request, subject.WantsRank)
		}
	}
}

// plainlyMatches is the matchers as the manual words them.
func plainlyMatches(m *policy.Match, s *Subject) bool {
	fits := func(patterns []string, texts ...string) bool {
		return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
			return slices.ContainsFunc(texts, regexp.MustCompile("(?i)^"+strings.ReplaceAll(pattern, "*", ".*")+"$").MatchString)
		})
	}
	path := string(s.Request.Path())
	return fits(m.Agents, string(s.Request.Named("user-agent"))) && fits(m.JA4s, string(s.TLS.JA4()), string(s.TLS.SteadyJA4())) &&
		fits(m.Hosts, string(s.Request.Host)) && fits(m.Paths, path, path+"/") && fits(m.Ranks, s.Rank.String()) && fits(m.Cohorts, cohort.Name(s.KnownCohort)) &&
		(m.From == nil || m.From.Contains(s.Client)) && !slices.ContainsFunc(m.Not, func(not policy.Match) bool { return plainlyMatches(&not, s) })
}

func anyMatch(t *rapid.T, depth int) (m policy.Match) {
	some := func(form string) []string {
		if rapid.IntRange(0, 2).Draw(t, "odds") > 0 {
			return nil
		}
		return rapid.SliceOfN(rapid.StringMatching(form), 1, 2).Draw(t, "values")
	}
	m = policy.Match{
		Agents: some(`\*?[abB]{2,5}\*?`), JA4s: some(`[ab]{4}\*?`), Hosts: some(`\*?[ab]{3,4}`), Paths: some(`(/|\*)[ab]{2,4}\*?`),
		Ranks: some(`member|stranger`), Cohorts: some(`0000000[12]`),
	}
	for _, prefix := range some(`10\.0\.(0\.0/16|[01]\.0/24|0\.[01]/32)`) {
		m.From = m.From.With([]netip.Prefix{netip.MustParsePrefix(prefix)})
	}
	if depth == 0 && rapid.Bool().Draw(t, "not") {
		m.Not = []policy.Match{anyMatch(t, 1)}
	}
	return m
}

func TestIndexedRulesAgreeWithAPlainModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) policy.Rule {
			return policy.Rule{Match: anyMatch(t, 0), Action: policy.ActionDeny, DryRun: rapid.IntRange(0, 3).Draw(t, "dry") > 0}
		}), 0, 25).Draw(t, "rules")
		rules := NewRules(list)
		for range 5 {
			s, _ := parse(rapid.StringMatching(`GET /[ab]{2,5}\nHost: [ab]{3,5}(\nUser-Agent: [aAb]{2,8})?`).Draw(t, "request"))
			s.Client = netip.MustParseAddr(rapid.StringMatching(`10\.[01]\.[01]\.[01]`).Draw(t, "client"))
			s.TLS = fingerprints{rapid.StringMatching(`[ab]{4}`).Draw(t, "exact"), rapid.StringMatching(`[ab]{4,5}`).Draw(t, "steady")}
			s.KnownCohort = rapid.Uint64Range(1, 3).Draw(t, "cohort") << 32
			s.SetRank(rapid.SampledFrom([]classifier.Rank{classifier.Member, classifier.Stranger}).Draw(t, "rank"))
			want, wantDry := -1, []int{}
			for i := 0; i < len(list) && want < 0; i++ {
				if matches := plainlyMatches(&list[i].Match, s); matches && list[i].DryRun {
					wantDry = append(wantDry, i)
				} else if matches {
					want = i
				}
			}
			var m Match
			if got, _ := rules.Find(&m, s, 0, Quick); got != want || !slices.Equal(m.Rules, wantDry) {
				t.Fatalf("rule %d after %v, want %d after %v", got, m.Rules, want, wantDry)
			}
		}
	})
}

func TestLiteralsMissNoPatternAtAnyStride(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shortest := rapid.IntRange(gramSize, gramSize+longestStride).Draw(t, "shortest")
		words := rapid.SliceOfN(rapid.StringMatching(fmt.Sprintf(`[a-c]{%d,9}`, shortest)), 1, 20).Draw(t, "words")
		var l literals
		for i, word := range words {
			l.add(glob.CompileList([]string{"*" + word + "*"}, nil), int32(i))
		}
		l.seal()
		around := rapid.StringMatching(`[a-d]{0,7}`)
		text := around.Draw(t, "before") + rapid.SampledFrom(words).Draw(t, "word") + around.Draw(t, "after")
		found := l.appendFound(nil, []byte(text))
		for i, word := range words {
			if strings.Contains(text, word) && !slices.Contains(found, int32(i)) {
				t.Fatalf("%s is not found in %s", word, text)
			}
		}
	})
}

func BenchmarkRules(b *testing.B) {
	list := make([]policy.Rule, 1000)
	for i := range list {
		list[i] = policy.Rule{Action: policy.ActionDeny, Match: []policy.Match{
			{Agents: []string{fmt.Sprintf("*spider%d/*", i)}}, {Paths: []string{fmt.Sprintf("*/part%d/*", i)}}, {Cohorts: []string{fmt.Sprintf("%08x", i)}},
			{From: netedge.NewAddrSet([]netip.Prefix{netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 0}), 24)})},
		}[i%4]}
	}
	rules, m := NewRules(list), new(Match)
	parsed, _ := parse("GET /core/engine/issues/17\nUser-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0 Safari/537.36")
	for b.Loop() {
		rules.Find(m, &Subject{Request: parsed.Request, Client: netip.AddrFrom4([4]byte{192, 0, 2, 1})}, 0, Quick)
	}
}
