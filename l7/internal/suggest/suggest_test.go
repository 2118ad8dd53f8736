package suggest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/recent"
	"seawall/l7/internal/recent/recenttest"
	"seawall/l7/internal/rulewords"
)

const start = counters.Instant(1e18)

// world makes a site's traffic: 50 honest requests a second, and a flood of 400.
type world struct {
	*rand.Rand
	addresses   int
	membersOnly bool
}

func (w *world) fresh(path, agent string) *recent.Request {
	w.addresses++
	return recenttest.Request(recenttest.Address(w.addresses), path, "User-Agent: "+agent)
}

func (w *world) browser() string {
	return []string{"chrome", "chrome", "chrome", "safari", "firefox"}[w.IntN(5)]
}

func (w *world) topic() string { return fmt.Sprint("/topics/", w.IntN(1e6)) }

func (w *world) honest() *recent.Request {
	r := w.fresh([]string{w.topic(), "/site.css", "/site.js"}[w.IntN(3)], w.browser())
	switch w.IntN(10) {
	case 0:
		r = w.fresh(w.topic(), "Finder")
		r.Rank = classifier.Crawler
	case 1, 2, 3:
		r.Rank = classifier.Member
	case 4, 5:
		r.Rank = classifier.Returning
	}
	if w.membersOnly {
		r.Rank = classifier.Member
	}
	return r
}

// play has the flood begin after calm, and show as an overload a second later.
func (w *world) play(calm time.Duration, bot func() *recent.Request) (found *Finding, bots, honest []*recent.Request) {
	const step = 20 * time.Millisecond
	t := Traffic{Since: start.Add(max(calm-time.Second, 0)), Now: start.Add(calm + 3*time.Second), HasRanks: true}
	for at := start; at < t.Now; at = at.Add(step) {
		batch := []*recent.Request{w.honest()}
		honest = append(honest, batch...)
		for i := 0; at.Sub(start) >= calm && bot != nil && i < 8; i++ {
			batch = append(batch, bot())
		}
		for _, r := range batch {
			r.At, r.Upstream = at, time.Millisecond
		}
		bots, t.Recent = append(bots, batch[1:]...), append(t.Recent, batch...)
		if at.Sub(start) < calm+time.Second {
			t.Calm = append(t.Calm, batch...)
		}
	}
	return Derive(t), bots, honest
}

func TestTheRuleCoversTheFloodAndSparesTheRest(t *testing.T) {
	const usual = 10 * time.Second
	for seed := range uint64(3) {
		w := &world{Rand: rand.New(rand.NewPCG(seed, 1))}
		blame := func() string { return fmt.Sprintf("/r/blame/%010x/a.c", w.Int64N(1<<40)) }
		for name, c := range map[string]struct {
			calm time.Duration
			bot  func() *recent.Request
			want string
		}{
			"one agent":                   {usual, func() *recent.Request { return w.fresh(w.topic(), "Harvester") }, "deny --cohort"},
			"twenty agents":               {usual, func() *recent.Request { return w.fresh(w.topic(), fmt.Sprint("old", w.IntN(20))) }, "deny --cohort"},
			"poses as the crawler":        {usual, func() *recent.Request { return w.fresh(w.topic(), "Finder") }, "--rank stranger"},
			"copies browsers, deep pages": {usual, func() *recent.Request { return w.fresh(blame(), w.browser()) }, "--path '/r/blame/*'"},
			"invents agents, deep pages":  {usual, func() *recent.Request { return w.fresh(blame(), fmt.Sprint(w.Int64())) }, "demote --path '/r/blame/*'"},
			"one network": {usual, func() *recent.Request {
				return recenttest.Request(recenttest.Address(1<<23), w.topic(), "User-Agent: "+w.browser())
			}, "--from 128.0.0.0/24"},
			"a crowd from one app": {usual, func() *recent.Request { return w.fresh("/launch", "InApp") }, "demote --cohort"},
			"there from the start": {0, func() *recent.Request { return w.fresh(w.topic(), "Harvester") }, "demote --cohort"},

			"like newcomers":            {usual, func() *recent.Request { return w.fresh(w.topic(), w.browser()) }, ""},
			"like them, from the start": {0, func() *recent.Request { return w.fresh(w.topic(), w.browser()) }, ""},
			"a crowd on one page":       {usual, func() *recent.Request { return w.fresh("/launch", w.browser()) }, ""},
			"half of it has a shape":    {usual, func() *recent.Request { return w.fresh(w.topic(), []string{"Harvester", w.browser()}[w.IntN(2)]) }, ""},
			"a star for an agent":       {usual, func() *recent.Request { return w.fresh(w.topic(), "*") }, "deny --cohort"},
			"only a slow upstream":      {usual, nil, ""},
		} {
			found, bots, honest := w.play(c.calm, c.bot)
			if found == nil {
				if c.want != "" {
					t.Errorf("%s: no rule", name)
				}
				continue
			}
			command := rulewords.Command(found.Action, &found.Match)
			caught, harmed := len(recent.Select(bots, found.Match, nil)), len(recent.Select(honest, found.Match, nil))
			if c.want == "" || !strings.Contains(command, c.want) || 100*caught < 95*len(bots) || 100*harmed >= len(honest) {
				t.Errorf("%s: %s matches %d of %d bots, and %d of %d others", name, command, caught, len(bots), harmed, len(honest))
			}
		}
	}
}

// Whatever was served in the first moments, or to one monitor, says nothing of where real people go.
func TestAThinCalmGivesNoRuleByPath(t *testing.T) {
	w := &world{Rand: rand.New(rand.NewPCG(1, 1))}
	for name, c := range map[string]struct {
		gap     time.Duration
		request func() *recent.Request
	}{
		"a moment": {time.Millisecond, func() *recent.Request { return w.fresh("/", w.browser()) }},
		"a monitor": {time.Second, func() *recent.Request {
			return recenttest.Request(recenttest.Address(0), "/", "User-Agent: "+w.browser())
		}},
	} {
		traffic := Traffic{Now: start, HasRanks: true}
		for range 300 {
			r := c.request()
			r.At, traffic.Now = traffic.Now, traffic.Now.Add(c.gap)
			traffic.Calm = append(traffic.Calm, r)
		}
		traffic.Since, traffic.Now = traffic.Now, traffic.Now.Add(100*time.Millisecond)
		for range 2000 {
			r := w.fresh(w.topic(), w.browser())
			r.At, traffic.Recent = traffic.Since, append(traffic.Recent, r)
		}
		if found := Derive(traffic); found != nil {
			t.Errorf("%s: %s", name, rulewords.Command(found.Action, &found.Match))
		}
	}
}

func TestACrowdOnASiteForMembersGetsNoRule(t *testing.T) {
	w := &world{Rand: rand.New(rand.NewPCG(1, 1)), membersOnly: true}
	if found, _, _ := w.play(10*time.Second, func() *recent.Request { return w.fresh("/launch", w.browser()) }); found != nil {
		t.Error(rulewords.Command(found.Action, &found.Match))
	}
}
