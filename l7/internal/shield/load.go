package shield

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"seawall/counters"
	"seawall/l7/internal/cohort"
	"seawall/l7/internal/gate"
	"seawall/l7/internal/sinking"
)

// LookEvery is the time between calls of LookAtLoad.
const LookEvery = 250 * time.Millisecond

// load is what is known of an upstream's load.
type load struct {
	// gate is nil until the upstream first has seats. Without them, watch looks for signs that it needs some.
	gate     *gate.Gate
	watch    *sinking.Watch
	hasSeats bool

	// overloadSince is 0 outside an overload.
	overloadSince, watchedAt counters.Instant
	sinking                  bool
}

// Gate returns that of an upstream, or nil if it has no seats.
func (s *Shield) Gate(upstream string) *gate.Gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.loads[upstream]; l != nil && l.hasSeats {
		return l.gate
	}
	return nil
}

// LookAtLoad logs the start and the end of overloads, and sinking upstreams, and reports whether there is either.
// advise adds to the event of a start.
func (s *Shield) LookAtLoad(advise func() (details []any)) (strained bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.edge.Now()
	for name, l := range s.loads {
		s.reportOverload(name, l, advise, now)
		s.reportSinking(name, l, now)
		strained = strained || l.overloadSince != 0 || l.sinking
	}
	// That nobody can become a member would otherwise show only in the status. The text names a host,
	// which clients choose, so a change of text alone is no news.
	warning := s.laxCheck(now)
	if warning != "" && !s.checkIsLax {
		s.log.Warn(warning)
	}
	s.checkIsLax = warning != ""
	return strained
}

func (s *Shield) reportOverload(name string, l *load, advise func() []any, now counters.Instant) {
	overloaded := l.gate != nil && l.gate.Overloaded(now)
	switch {
	case overloaded && l.overloadSince == 0:
		l.overloadSince = now
		details := []any{"upstream", name}
		if !s.settings.on {
			details = append(details, "try", "seawall shield on")
		} else if most := l.gate.MostWaiting(); most.ID != 0 {
			details = append(details, "cohort", cohort.Name(most.ID), "agent", most.Agent)
		} else if most.Waiting > 0 {
			details = append(details, "cohort", "new shapes", "agent", most.Agent)
		}
		if s.settings.rehearses() {
			details = append(details, "dry_run", true)
		}
		s.log.Warn("overload began", append(details, advise()...)...)
	case !overloaded && l.overloadSince != 0:
		s.log.Info("overload ended", "upstream", name, "lasted", now.Sub(l.overloadSince).Round(time.Second))
		l.overloadSince = 0
	}
}

func (s *Shield) reportSinking(name string, l *load, now counters.Instant) {
	if now.Sub(l.watchedAt) < time.Second-LookEvery/2 {
		return
	}
	was := l.sinking
	l.watchedAt, l.sinking = now, l.watch.Tick(now) && !s.settings.on
	if l.sinking && !was {
		s.log.Warn(sinkingWarning(name))
	}
}

func sinkingWarning(name string) string {
	return fmt.Sprintf("the upstream %s is falling behind; to keep it up for your real users, run: seawall shield on", name)
}

// Warnings are those that hold now.
func (s *Shield) Warnings() (warnings []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.loads)) {
		if !s.settings.on && s.loads[name].sinking {
			warnings = append(warnings, sinkingWarning(name))
		}
	}
	if warning := s.laxCheck(s.edge.Now()); warning != "" {
		warnings = append(warnings, warning)
	}
	return warnings
}

// laxCheck returns the warning about a site's members.check, if one holds.
func (s *Shield) laxCheck(now counters.Instant) string {
	for _, rules := range s.settings.memberRules {
		if warning := s.members.Warning(rules, now); warning != "" {
			return warning
		}
	}
	return ""
}
