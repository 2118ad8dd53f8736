// Package suggest derives the narrowest rule that covers what has grown in an overload, if one does that and spares the usual traffic.
//
// The usual traffic is that of calm times. Where there were none, or the flood was in them already, it is that of members and
// returning visitors. That is weaker evidence, so the rule then only demotes.
package suggest

import (
	"cmp"
	"slices"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/geo"
	"seawall/l7/internal/groups"
	"seawall/l7/internal/recent"
	"seawall/l7/internal/screen"
	"seawall/l7/policy"
)

const (
	// A rule matches at least leastCover of what has grown, and less than mostHarm of the usual requests.
	leastCover, mostHarm = 0.95, 0.01
	// It also matches leastShare of all requests or of the upstream's time, or the overload has another cause.
	leastShare = 1.0 / 3
	// slack is how far the usual traffic may be above its rate before that counts as growth: people retry.
	slack = 1.5
	// No fewer requests are evidence of anything. To deny, or to go by path alone, takes a calm time with sureRequests from sureAddresses.
	leastSample, sureRequests, sureAddresses = 30, 100, 10
	// A shorter calm is only the start of a flood that was there first.
	leastCalm = 2 * time.Second
)

// Traffic is what a rule is derived from.
type Traffic struct {
	// Recent goes back further than Since, from which the requests count as the overload's.
	Recent, Calm []*recent.Request
	Since, Now   counters.Instant
	Atlas        *geo.Atlas
	// HasRanks is set under the shield.
	HasRanks bool
}

// Finding is a suggested rule, and the evidence for it.
type Finding struct {
	Match  policy.Match
	Action policy.Action
	// Rate is the requests that it matches each second, and Share their part of all.
	Rate, Share float64
	Addresses   int64
	// Usual is the part of the usual requests that it would have matched.
	Usual float64
	Words string
}

// Derive returns nil if there is no such rule.
func Derive(t Traffic) *Finding {
	// What a rule or a limit has turned away is not what overloads the upstream.
	flood := only(t.Recent, func(r *recent.Request) bool {
		isStopped := r.Verdict == recent.Refused && r.Refusal.Reason != screen.Overload
		return r.At >= t.Since && !isStopped && r.Action == 0 && len(r.Method()) > 0
	})
	if len(flood) < leastSample {
		return nil
	}
	span := t.Now.Sub(t.Since).Seconds()
	found := t.againstCalm(flood, span)
	if found == nil && t.HasRanks {
		found = t.againstRegulars(flood)
	}
	if found == nil {
		return nil
	}
	count := recent.Count(found.matched)
	return &Finding{
		Match: found.match, Action: found.action, Rate: count / span, Share: count / recent.Count(flood), Addresses: recent.Addresses(found.matched),
		Usual: found.harm, Words: groups.Portray(found.matched, t.Atlas).Words,
	}
}

func only(sample []*recent.Request, keep func(*recent.Request) bool) []*recent.Request {
	return slices.DeleteFunc(slices.Clone(sample), func(r *recent.Request) bool { return !keep(r) })
}

func (t *Traffic) againstCalm(flood []*recent.Request, span float64) *candidate {
	usual, rate := baseline(t.Calm)
	if len(usual) < leastSample {
		return nil
	}
	s := search{atlas: t.Atlas, flood: flood, usual: usual, expected: rate * span, leastValue: 0.02}
	kinds := []string{"cohort", "agent", "ja4", "network", "asn", "country", "path"}
	var found *candidate
	if t.HasRanks {
		found = s.narrowest(amongStrangers(), kinds)
	}
	if found == nil {
		found = s.narrowest(policy.Match{}, kinds)
	}
	if found == nil {
		return nil
	}
	// Many people who follow one link look just like a flood of that page. A scraper's pages all differ.
	pages := recent.Distinct(found.matched, func(r *recent.Request) string { return string(r.Path()) })
	isSure := recent.Count(usual) >= sureRequests && recent.Addresses(usual) >= sureAddresses
	mayBeCrowd := float64(pages) < recent.Count(found.matched)/4
	if !found.bySender && (!isSure || mayBeCrowd) {
		return nil
	}
	found.action = policy.ActionDemote
	if found.bySender && isSure && !mayBeCrowd {
		found.action = policy.ActionDeny
	}
	return found
}

func amongStrangers() policy.Match {
	return policy.Match{Ranks: []string{classifier.Stranger.String()}}
}

// baseline leaves out the end of the calm, in which the flood had begun unnoticed. It also returns the last rate before that.
func baseline(calm []*recent.Request) (usual []*recent.Request, perSecond float64) {
	const unnoticed, ratePeriod, longestGap = time.Minute, 5 * time.Minute, 30 * time.Second
	calm = slices.SortedFunc(slices.Values(calm), func(a, b *recent.Request) int { return cmp.Compare(a.At, b.At) })
	// Longer gaps are overloads, or nights.
	elapsed := make([]time.Duration, len(calm))
	for i := 1; i < len(calm); i++ {
		elapsed[i] = elapsed[i-1] + min(calm[i].At.Sub(calm[i-1].At), longestGap)
	}
	if len(calm) == 0 || elapsed[len(calm)-1] < leastCalm {
		return nil, 0
	}
	total := elapsed[len(calm)-1]
	until := total - min(total/2, unnoticed)
	from := max(until-ratePeriod, 0)
	first, _ := slices.BinarySearch(elapsed, from)
	end, _ := slices.BinarySearch(elapsed, until)
	return calm[:end], recent.Count(calm[first:end]) / (until - from).Seconds()
}

// againstRegulars looks for a few shapes that two thirds of the strangers have, and hardly any regular.
func (t *Traffic) againstRegulars(flood []*recent.Request) *candidate {
	var regulars []*recent.Request
	for _, r := range t.Recent {
		if r.Rank >= classifier.Returning {
			unknown := *r
			unknown.Rank = classifier.Stranger
			regulars = append(regulars, &unknown)
		}
	}
	if len(regulars) < leastSample || recent.Addresses(regulars) < sureAddresses {
		return nil
	}
	flood = only(flood, func(r *recent.Request) bool { return r.Rank == classifier.Stranger })
	s := search{atlas: t.Atlas, flood: flood, usual: regulars, expected: recent.Count(flood) / 3 / slack, leastValue: 0.05}
	found := s.narrowest(amongStrangers(), []string{"cohort", "agent"})
	if found != nil {
		found.action = policy.ActionDemote
	}
	return found
}
