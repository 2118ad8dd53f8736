package cluster

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"seawall/counters"
)

// InForce is the changes that apply now. Its lists are sorted, and must not be modified.
type InForce struct {
	Bans, Allows []Range
	Overrides    []Override
	// A nil switch is left to the settings.
	DryRun, Shield *Switch
	// Rules has the newest first.
	Rules []Rule
}

// Rule is a live rule, in a text that this package does not read.
type Rule struct {
	Name, Text  string
	Made, Until time.Time
}

// Range is a banned or allowed range of addresses. Here and below, a zero Until means for ever.
type Range struct {
	Prefix netip.Prefix
	Until  time.Time
}

// Override replaces the rate of a named limit.
type Override struct {
	Name  string
	Rate  counters.Rate
	Until time.Time
}

// Switch turns something on or off.
type Switch struct {
	On    bool
	Until time.Time
}

// publish leaves out records that it does not understand, which a newer version may have written.
func (c *Changes) publish() {
	if !c.isOpen {
		return
	}
	var f InForce
	now := c.now()
	c.nextEnd = 0
	for _, id := range slices.Sorted(maps.Keys(c.records)) {
		r := c.records[id]
		if r.value == removed || !r.inForce(now) {
			continue
		}
		var until time.Time
		if r.until != 0 {
			until = time.UnixMicro(r.until).UTC()
			c.nextEnd = min(cmp.Or(c.nextEnd, r.until), r.until)
		}
		if name, isRule := strings.CutPrefix(id, ruleID); isRule {
			f.Rules = append(f.Rules, Rule{name, r.value, time.UnixMicro(r.version).UTC(), until})
		}
		f.add(id, r.value, until)
	}
	slices.SortStableFunc(f.Rules, func(a, b Rule) int { return b.Made.Compare(a.Made) })
	if old := c.inForce.Swap(&f); c.options.OnChange != nil && (old == nil || !reflect.DeepEqual(*old, f)) {
		c.options.OnChange(f)
	}
}

func (f *InForce) add(id, value string, until time.Time) {
	kind, subject, _ := strings.Cut(id, ":")
	clients, rangeErr := netip.ParsePrefix(subject)
	kind += ":"
	switch {
	case kind == banID && rangeErr == nil:
		f.Bans = append(f.Bans, Range{clients, until})
	case kind == allowID && rangeErr == nil:
		f.Allows = append(f.Allows, Range{clients, until})
	case kind == dryRunID:
		f.DryRun = &Switch{value == "on", until}
	case kind == shieldID:
		f.Shield = &Switch{value == "on", until}
	case kind == limitID:
		if rate, err := counters.ParseRate(value); err == nil {
			f.Overrides = append(f.Overrides, Override{subject, rate, until})
		}
	}
}
