package screen

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7/policy"
)

const addressLimitName = "ip"

// A balance lasts for ever and may start with free credits, so those that a client can invent are rationed
// by the day: values_per_ip for an address, and accountsPerSite for an IPv6 /48. The rest share one.
const (
	accountPeriod   = 24 * time.Hour
	accountsPerSite = counters.SiteMultiple * policy.UsualValuesPerIP
)

// limit is a limit of the policy, or one per address, with its counters.
type limit struct {
	policy.Limit
	name string
	by   []*key
	// anonymous counts the requests that lack the key. It is own unless they have a rate of their own.
	own, anonymous *counter
	tally          *tally
	// accounts is set if new balances are free; see accountsPerSite.
	accounts *counters.Values
	// item names the limit in a field.
	item     string
	detached *limit
}

// counter is a rate, a gauge or a balance. With none, it is off.
type counter struct {
	rate    *counters.Limit
	gauge   *counters.Concurrency
	credits *cluster.CreditSpec
	// setting governs it, and terms describes it in RateLimit-Policy.
	setting, terms string
}

func (c *counter) isOff() bool { return c.rate == nil && c.gauge == nil && c.credits == nil }

func (s *Screen) rateCounter(spec counters.LimitSpec, setting string) *counter {
	if spec.Rate.Off() {
		return &counter{}
	}
	rate := s.table.Limit(spec)
	s.rates = append(s.rates, rate)
	return newRateCounter(rate, setting)
}

func newRateCounter(l *counters.Limit, setting string) *counter {
	rate := l.Spec().Rate
	return &counter{rate: l, setting: setting, terms: fmt.Sprintf(";q=%d;w=%d", rate.Count, wholeSeconds(rate.Per))}
}

func (s *Screen) addressLimit(route *policy.Route, suffix, setting string) *limit {
	if route.Rate.Off() {
		return nil
	}
	spec := counters.LimitSpec{
		Name: addressLimitName + suffix, Algorithm: counters.TokenBucket, Rate: route.Rate, Burst: route.Burst,
		DryRun: s.policy.DryRun, OnRedisError: s.policy.OnRedisError, IPv6Sites: true,
	}
	l := &limit{name: addressLimitName, own: s.rateCounter(spec, setting), tally: s.tallies.of(spec.Name), item: `"` + addressLimitName + `"`}
	l.detached = l
	return l
}

func (s *Screen) bindLimits() {
	for _, name := range slices.Sorted(maps.Keys(s.policy.Limits)) {
		if l := s.newLimit(name, s.policy.Limits[name]); !l.own.isOff() || !l.anonymous.isOff() {
			s.limits[name] = l
		}
	}
	for name, settings := range s.policy.Keys {
		if settings.Listed && settings.Field == "" && settings.Claim == "" {
			s.listedKeys = append(s.listedKeys, s.bindKey(name, 0))
		}
	}
	for _, k := range s.keys {
		if k.isCapped() {
			k.values = s.table.Values(counters.ValuesSpec{Name: k.name, PerAddress: k.ValuesPerIP, Period: k.period})
		}
	}
}

func (s *Screen) newLimit(name string, terms policy.Limit) *limit {
	l := &limit{Limit: terms, name: name, tally: s.tallies.of(name), item: `"` + name + `"`}
	if len(l.By) == 0 {
		l.By = []string{"ip"}
	}
	period := max(l.Rate.Per, l.AnonymousRate.Per)
	if l.Credits > 0 && l.Initial >= l.Credits {
		period = accountPeriod
		l.accounts = s.table.Values(counters.ValuesSpec{Name: name + ":accounts", PerAddress: accountsPerSite, Period: period})
	}
	for _, keyName := range l.By {
		l.by = append(l.by, s.bindKey(keyName, period))
	}
	spec := counters.LimitSpec{
		Name: name, Algorithm: l.Algorithm, Rate: l.Rate, Burst: l.Burst, DryRun: l.DryRun || s.policy.DryRun,
		Sync: l.Sync, OnRedisError: l.OnRedisError, WarnAt: l.WarnAt, IPv6Sites: !l.goesBy(fromSubnet) && !l.goesBy(fromNowhere),
	}
	setting := "limits." + name
	l.own = s.rateCounter(spec, setting+".rate")
	if l.Concurrent > 0 {
		l.own = &counter{
			gauge: s.table.Concurrency(counters.ConcurrencySpec{
				Name: name, Max: l.Concurrent, DryRun: spec.DryRun, Sync: spec.Sync, OnRedisError: spec.OnRedisError,
			}),
			setting: setting + ".concurrent", terms: fmt.Sprintf(`;q=%d;qu="concurrent-requests"`, l.Concurrent),
		}
	}
	if l.Credits > 0 {
		credits := &cluster.CreditSpec{Name: name, Cost: l.Credits, Initial: l.Initial, OnRedisError: l.OnRedisError}
		if spec.DryRun {
			// A trial spends nobody's real balance.
			credits.Name, credits.OnRedisError = name+":dry-run", counters.FailLocal
		}
		l.own = &counter{credits: credits, setting: setting + ".credits", terms: fmt.Sprintf(`;q=%d;qu="credits"`, l.Initial)}
	}
	l.anonymous = l.own
	if !l.AnonymousRate.Off() {
		spec.Name, spec.Rate, spec.Burst = name+":anonymous", l.AnonymousRate, l.anonymousBurst()
		l.anonymous = s.rateCounter(spec, setting+".anonymous_rate")
	}
	l.detach()
	return l
}

// anonymousBurst is to the anonymous rate what the burst is to the rate.
func (l *limit) anonymousBurst() int64 {
	if l.Burst == 0 || l.Rate.Off() {
		return 0
	}
	return max(1, int64(float64(l.Burst)*perSecond(l.AnonymousRate)/perSecond(l.Rate)+0.5))
}

func perSecond(r counters.Rate) float64 {
	if r.Off() {
		return 0
	}
	return float64(r.Count) / r.Per.Seconds()
}

// goesBy reports whether the limit's whole key has that source.
func (l *limit) goesBy(from source) bool { return len(l.by) == 1 && l.by[0].source == from }

// compareBreadth puts first the limits that the fewest others share, since what is taken from them is
// what may have to be given back. Those that ask Redis follow, and those that only report come last.
func compareBreadth(a, b *limit) int {
	rank := func(l *limit) int {
		switch {
		case l.DryRun:
			return 4
		case l.Credits > 0:
			return 3
		case l.Sync == counters.Strict:
			return 2
		case l.goesBy(fromNowhere), l.goesBy(fromHost), l.goesBy(fromPath), l.goesBy(fromASN), l.goesBy(fromCountry), l.goesBy(fromCohort):
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(perSecond(a.Rate), perSecond(b.Rate)))
}

// wholeSeconds rounds up.
func wholeSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
