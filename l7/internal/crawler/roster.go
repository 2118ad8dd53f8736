package crawler

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"seawall/l7/internal/glob"
	"seawall/l7/policy"
	"seawall/netedge"
)

// builtIn are verified as their owners document. No domain here may be one under which customers get names.
var builtIn = map[string]policy.Crawler{
	"googlebot": {
		Agents: []string{"*googlebot*", "*google-inspectiontool*"}, Domains: []string{"googlebot.com", "google.com"},
		AddressesURL: "https://developers.google.com/static/crawling/ipranges/common-crawlers.json",
	},
	"bingbot":     {Agents: []string{"*bingbot*"}, Domains: []string{"search.msn.com"}, AddressesURL: "https://www.bing.com/toolbox/bingbot.json"},
	"applebot":    {Agents: []string{"*applebot*"}, Domains: []string{"applebot.apple.com"}, AddressesURL: "https://search.developer.apple.com/applebot.json"},
	"duckduckbot": {Agents: []string{"*duckduckbot*"}, AddressesURL: "https://duckduckgo.com/duckduckbot.json"},
	// Each of Yandex's many robots gives this page; its browser and apps do not.
	"yandexbot":   {Agents: []string{"*yandex.com/bots*"}, Domains: []string{"yandex.ru", "yandex.net", "yandex.com"}},
	"baiduspider": {Agents: []string{"*baiduspider*"}, Domains: []string{"baidu.com", "baidu.jp"}},
}

// BuiltIn returns the names of the built-in crawlers.
func BuiltIn() []string { return slices.Sorted(maps.Keys(builtIn)) }

// roster is the crawlers in force, the operator's first. They do not change once it is in use.
type roster struct {
	entries []entry
	// domains are those of all the entries.
	domains []string
	// nameless holds the hashes of agents that name none of them, as nearly all do.
	nameless [256]atomic.Uint64
	seed     maphash.Seed
}

type entry struct {
	policy.Crawler
	name    string
	agents  glob.List
	builtIn bool
	listID  listID
	// list is nil without a URL.
	list *publishedList
}

func newRoster(crawlers map[string]policy.Crawler) *roster {
	r, replaced := &roster{seed: maphash.MakeSeed()}, map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(crawlers)) {
		r.add(name, crawlers[name], false)
		replaced[strings.ToLower(name)] = true
	}
	for _, name := range BuiltIn() {
		if !replaced[name] {
			r.add(name, builtIn[name], true)
		}
	}
	return r
}

func (r *roster) add(name string, c policy.Crawler, isBuiltIn bool) {
	r.domains = append(r.domains, c.Domains...)
	r.entries = append(r.entries, entry{
		Crawler: c, name: name, builtIn: isBuiltIn,
		agents: glob.CompileList(c.Agents, strings.ToLower), listID: sha256.Sum256([]byte(c.AddressesURL)),
	})
}

// match judges the entries that the agent names, and returns the one with the best verdict.
func (r *roster) match(agent []byte, judge func(*entry) Verdict) (best *entry, verdict Verdict) {
	hash := maphash.Bytes(r.seed, agent)
	cell := &r.nameless[hash%uint64(len(r.nameless))]
	if cell.Load() == hash|1 {
		return nil, NoClaim
	}
	if best, verdict = r.search(agent, judge); best == nil {
		cell.Store(hash | 1)
	}
	return best, verdict
}

func (r *roster) search(agent []byte, judge func(*entry) Verdict) (best *entry, verdict Verdict) {
	var buffer [longestAgent]byte
	agent = lower(&buffer, agent)
	for i := 0; i < len(r.entries) && verdict != Verified; i++ {
		e := &r.entries[i]
		if !e.agents.Match(agent) {
			continue
		}
		if found := judge(e); found != Unverified || verdict == NoClaim {
			best, verdict = e, found
		}
	}
	return best, verdict
}

// unrouted are the ranges kept for examples, benchmarks and later use (RFC 6890).
var unrouted = netedge.NewAddrSet([]netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("203.0.113.0/24"), netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("2001:db8::/32"),
})

// mayLookUp keeps a site that only its own network visits from calling on search engines.
func (e *entry) mayLookUp(addr netip.Addr) bool {
	if !e.builtIn {
		return addr.IsValid()
	}
	return addr.IsGlobalUnicast() && !netedge.IsPrivate(addr) && !unrouted.Contains(addr)
}

// isUnder reports whether a name is one of the domains, or lies below one.
func isUnder(name string, domains []string) bool {
	for _, domain := range domains {
		start := len(name) - len(domain)
		if start >= 0 && strings.EqualFold(name[start:], domain) && (start == 0 || name[start-1] == '.') {
			return true
		}
	}
	return false
}

// longestAgent is over twice the longest of a real crawler. The rest of an agent is not read.
const longestAgent = 512

// lower folds ASCII letters, eight at a time, since every request pays for it.
func lower(buffer *[longestAgent]byte, text []byte) []byte {
	const ones = 0x0101010101010101
	size := copy(buffer[:], text)
	for i := 0; i < size; i += 8 {
		word := binary.LittleEndian.Uint64(buffer[i:])
		ascii := word & (0x7f * ones)
		fromA, pastZ := ascii+(0x80-'A')*ones, ascii+(0x7f-'Z')*ones
		capitals := fromA &^ pastZ &^ word & (0x80 * ones)
		binary.LittleEndian.PutUint64(buffer[i:], word|capitals>>2)
	}
	return buffer[:size]
}
