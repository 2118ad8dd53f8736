package l7

import (
	"sync"
	"time"

	"seawall/counters"
	"seawall/l7/internal/recent"
	"seawall/l7/internal/rulewords"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/suggest"
)

const (
	// A suggested rule is derived anew every adviceEvery, from up to adviceSpan of requests.
	adviceEvery, adviceSpan = time.Second, 10 * time.Second
	// onset is about how long an overload takes to show.
	onset = 2 * time.Second
)

// Insight is for package admin, which alone can use its parts.
type Insight struct {
	Recent *recent.Log
	Screen *screen.Screen
	// Suggestion is nil outside an overload, and where no rule fits it.
	Suggestion *suggest.Finding
}

// Insight returns what the proxy knows of its recent requests.
func (p *Proxy) Insight() Insight {
	p.adviser.mu.Lock()
	defer p.adviser.mu.Unlock()
	return Insight{Recent: p.recent, Screen: p.current.Load().screen, Suggestion: p.adviser.found}
}

// adviser holds the rule that is suggested for the present overload.
type adviser struct {
	// looking orders the calls of lookAtLoad, and guards the times. since is 0 in calm times.
	looking          sync.Mutex
	since, derivedAt counters.Instant
	isLogged         bool

	mu    sync.Mutex
	found *suggest.Finding
}

func (a *adviser) publish(found *suggest.Finding) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.found = found
}

// startOver disregards the requests so far, which met other rules.
func (a *adviser) startOver(now counters.Instant) {
	a.looking.Lock()
	defer a.looking.Unlock()
	if a.since != 0 {
		a.since = now
	}
	a.publish(nil)
}

// lookAtLoad collects the sample, logs overloads, and keeps the suggested rule up to date.
func (p *Proxy) lookAtLoad() {
	a, now := &p.adviser, p.options.Edge.Now()
	a.looking.Lock()
	defer a.looking.Unlock()
	strained := p.shield.LookAtLoad(func() []any { return p.advise(now) })
	p.recent.Collect(strained, now)
	switch {
	case !strained:
		a.since, a.isLogged = 0, false
		a.publish(nil)
	case a.since == 0 || now.Sub(a.derivedAt) >= adviceEvery:
		wasLogged := a.isLogged
		if details := p.advise(now); details != nil && !wasLogged {
			p.options.Log.Warn("a rule would stop what has grown", details...)
		}
	}
}

// advise derives the rule, and returns the details for an event if there is one.
func (p *Proxy) advise(now counters.Instant) []any {
	a, current := &p.adviser, p.current.Load()
	if a.since == 0 {
		a.since = now.Add(-onset)
	}
	a.derivedAt = now
	var found *suggest.Finding
	p.recent.Read(recent.Span, now, func(sample, calm []*recent.Request) {
		found = suggest.Derive(suggest.Traffic{
			Recent: sample, Calm: calm, Since: max(a.since, now.Add(-adviceSpan)), Now: now, Atlas: current.screen.Atlas, HasRanks: current.hasShield,
		})
	})
	a.publish(found)
	if found == nil {
		return nil
	}
	a.isLogged = true
	return []any{"grown", found.Words, "suggested", rulewords.Command(found.Action, &found.Match)}
}
