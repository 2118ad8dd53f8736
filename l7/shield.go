package l7

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"seawall/counters"
	"seawall/l7/internal/cohort"
	"seawall/l7/internal/gate"
	"seawall/l7/internal/member"
	"seawall/l7/internal/sinking"
	"seawall/l7/policy"
)

// lookEvery is the time between looks at the upstreams for the start and the end of an overload.
const lookEvery = 250 * time.Millisecond

// shieldPolicy is a snapshot's part.
type shieldPolicy struct {
	on, dryRun bool
	// members are there with the shield off too, as the upstream's field is never passed on.
	members      *member.Rules
	memberHeader string
}

func newShieldPolicy(rules *policy.Policy) shieldPolicy {
	p := shieldPolicy{on: rules.Shield, dryRun: rules.Shield && rules.DryRun, members: member.NewRules(rules.Members)}
	if rules.Members != nil {
		p.memberHeader = strings.ToLower(rules.Members.Header)
	}
	return p
}

// guard is what is known of an upstream's load. It outlives policies, and Proxy.applying guards its fields.
type guard struct {
	// gate is nil until the upstream first has seats. Without them, watch looks for signs that it needs some.
	gate  *gate.Gate
	watch *sinking.Watch

	// overloadSince is 0 outside an overload.
	overloadSince, watchedAt counters.Instant
	sinking                  bool
}

// watchLoad reports overloads and sinking upstreams, until ctx ends.
func (p *Proxy) watchLoad(ctx context.Context) {
	for ticks := time.Tick(lookEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		p.lookAtLoad()
	}
}

func (p *Proxy) lookAtLoad() {
	p.applying.Lock()
	defer p.applying.Unlock()
	for name, g := range p.guards {
		p.reportOverload(name, g)
		p.reportSinking(name, g)
	}
	p.reportLaxCheck()
}

// reportLaxCheck logs what would otherwise show only in the status: that nobody can become a member.
func (p *Proxy) reportLaxCheck() {
	current := p.current.Load()
	if current == nil {
		return
	}
	// The text names a host, which clients choose, so a change of text alone is no news.
	warning := p.members.Warning(current.shield.members, p.options.Edge.Now())
	if warning != "" && !p.checkIsLax {
		p.options.Log.Warn(warning)
	}
	p.checkIsLax = warning != ""
}

func (p *Proxy) reportOverload(name string, g *guard) {
	now, shield := p.options.Edge.Now(), p.current.Load().shield
	overloaded := g.gate != nil && g.gate.Overloaded(now)
	switch {
	case overloaded && g.overloadSince == 0:
		g.overloadSince = now
		details := []any{"upstream", name}
		if !shield.on {
			details = append(details, "try", "seawall shield on")
		} else if most := g.gate.MostWaiting(); most.ID != 0 {
			details = append(details, "cohort", cohort.Name(most.ID), "agent", most.Agent)
		} else if most.Waiting > 0 {
			details = append(details, "cohort", "new shapes", "agent", most.Agent)
		}
		if shield.dryRun {
			details = append(details, "dry_run", true)
		}
		p.options.Log.Warn("overload began", details...)
	case !overloaded && g.overloadSince != 0:
		p.options.Log.Info("overload ended", "upstream", name, "lasted", now.Sub(g.overloadSince).Round(time.Second))
		g.overloadSince = 0
	}
}

func (p *Proxy) reportSinking(name string, g *guard) {
	now := p.options.Edge.Now()
	if now.Sub(g.watchedAt) < time.Second-lookEvery/2 {
		return
	}
	was := g.sinking
	g.watchedAt, g.sinking = now, g.watch.Tick(now) && !p.current.Load().shield.on
	if g.sinking && !was {
		p.options.Log.Warn(sinkingWarning(name))
	}
}

func sinkingWarning(name string) string {
	return fmt.Sprintf("the upstream %s is falling behind; to keep it up for your real users, run: seawall shield on", name)
}

// shieldWarnings are those that hold now.
func (p *Proxy) shieldWarnings() (warnings []string) {
	p.applying.Lock()
	defer p.applying.Unlock()
	shield := p.current.Load().shield
	for _, name := range slices.Sorted(maps.Keys(p.guards)) {
		if g := p.guards[name]; !shield.on && g.sinking {
			warnings = append(warnings, sinkingWarning(name))
		}
	}
	if warning := p.members.Warning(shield.members, p.options.Edge.Now()); warning != "" {
		warnings = append(warnings, warning)
	}
	return warnings
}
