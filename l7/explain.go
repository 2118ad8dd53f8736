package l7

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/geo"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/shield"
	"seawall/l7/internal/vet"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// Validate reports the first fault in the meaning of a policy, as a [*policy.Error]. It opens no socket.
func Validate(p *policy.Policy) error { return vet.Check(p) }

// ValidateGeo reports why a file cannot be one of [policy.Policy.Geo].
func ValidateGeo(content []byte) error {
	if _, fault := geo.Open([][]byte{content}); fault != nil {
		return fault
	}
	return nil
}

// ValidateRules returns for each rule nil, or why the policy, which is valid, cannot take it.
func ValidateRules(p *policy.Policy, rules []policy.Rule) []error {
	var atlas *geo.Atlas
	faults := make([]error, len(rules))
	for i := range rules {
		if atlas == nil && rules[i].Match.Any(func(m *policy.Match) bool { return len(m.ASNs)+len(m.Countries) > 0 }) {
			atlas, _ = geo.Open(p.Geo)
		}
		faults[i] = vet.CheckRule(p, atlas, &rules[i])
	}
	return faults
}

// NeedsSecret reports whether the policy signs anything with [policy.Policy.Secret].
func NeedsSecret(p *policy.Policy) bool {
	for _, limit := range p.Limits {
		if slices.Contains(limit.By, "visitor") {
			return true
		}
	}
	for _, key := range p.Keys {
		if slices.Contains(key.FirstOf, "visitor") {
			return true
		}
	}
	return false
}

// ExplainRequest is a request that is only imagined.
type ExplainRequest struct {
	// URL is absolute, or a path on the first site.
	Method, URL string
	// Headers are lines such as "Content-Type: text/plain".
	Headers []string
	// Client may be left out.
	Client netip.Addr
}

// Explain returns, as lines of text, the route, limits, body cap and rank that a request would meet. It runs
// the code that screens traffic, on counts of its own, and opens no socket.
func Explain(p *policy.Policy, r ExplainRequest) (string, error) { return ExplainWith(p, r, Memory{}) }

// Memory is what a proxy has saved: see [Proxy.Standing] and [Proxy.Learned].
type Memory struct{ Standing, Learned map[string][]byte }

// ExplainWith is Explain for a proxy that has the memory, on which a request's rank may depend.
func ExplainWith(p *policy.Policy, r ExplainRequest, memory Memory) (string, error) {
	host := "localhost"
	if len(p.Sites) > 0 && len(p.Sites[0].Hosts) > 0 {
		host = strings.Replace(p.Sites[0].Hosts[0], "*", "any", 1)
	}
	request, err := r.parse(host)
	if err != nil {
		return "", err
	}
	quiet := slog.New(slog.DiscardHandler)
	table, err := counters.Open(counters.Options{MaxKeys: 1024, Log: quiet})
	if err != nil {
		return "", err
	}
	defer table.Close()
	s, err := screen.NewOffline(p, table, quiet)
	if err != nil {
		return "", err
	}
	describe := func(presumed classifier.Rank) (classifier.Rank, string) {
		var state screen.State
		state.Begin(request, r.Client.Unmap())
		state.SetRank(presumed)
		terms := s.Describe(&state, table.Now())
		rank, evidence := shield.Explain(p, s, &state, shield.Memory{History: memory.Standing, Learned: memory.Learned}, table.Now())
		return rank, terms + evidence
	}
	// Rules and routes may go by the rank, which in turn depends on the site.
	rank, text := describe(classifier.Stranger)
	if rank != classifier.Stranger {
		_, text = describe(rank)
	}
	return text, nil
}

func (r ExplainRequest) parse(usualHost string) (*wire.Request, error) {
	if !wire.IsToken([]byte(r.Method)) {
		return nil, fmt.Errorf("%q is not a method; write it like GET", r.Method)
	}
	target, _, _ := strings.Cut(r.URL, "#")
	if !strings.HasPrefix(target, "/") && !strings.Contains(target, "://") && target != "*" {
		target = "http://" + target
	}
	var lines string
	host := "Host: " + usualHost + "\r\n"
	for _, line := range r.Headers {
		name, value, found := strings.Cut(line, ":")
		if !found || !wire.IsToken([]byte(name)) || !wire.IsFieldValue([]byte(value)) {
			return nil, fmt.Errorf("%q is not a header; write it like 'Content-Type: text/plain'", name)
		}
		lines += line + "\r\n"
		if strings.EqualFold(name, "host") {
			host = ""
		}
	}
	head := strings.ToUpper(r.Method) + " " + strings.ReplaceAll(target, " ", "%20") + " HTTP/1.1\r\n" + host + lines + "\r\n"
	request := new(wire.Request)
	if _, err := new(wire.Parser).Request(request, []byte(head)); err != nil || !wire.IsFieldValue([]byte(target)) {
		return nil, fmt.Errorf("%s %q would be refused as malformed; write the URL like https://app.example/path or /path", r.Method, r.URL)
	}
	return request, nil
}
