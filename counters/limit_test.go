package counters

import (
	"fmt"
	"testing"
	"time"
)

func TestParallelRequestsAreCountedExactly(t *testing.T) {
	table := openTable(t, Options{MaxKeys: 1 << 14})
	for _, algorithm := range algorithms {
		l := table.Limit(exactly(10, algorithm))
		for client := range 30 {
			got := inParallel(200, func(int) bool { return l.Take(numbered(client), start).Admitted() })
			want(t, fmt.Sprint(algorithm, " admits"), got, 10)
		}
	}
}

// Threads that run through the same new keys insert each at about the same moment.
func TestRacingInsertsMakeNoTwins(t *testing.T) {
	const keys = 40_000
	l := openTable(t, Options{MaxKeys: 8 * keys}).Limit(exactly(1, FixedWindow))
	var passes [4]int
	inParallel(len(passes), func(worker int) bool {
		for i := range keys {
			passes[worker] += admitted(l, numbered(i), 1, start)
		}
		return true
	})
	want(t, "admitted", passes[0]+passes[1]+passes[2]+passes[3], keys)
}

func TestParallelRequestsAcrossAWindowsEnd(t *testing.T) {
	l := smallTable(t).Limit(LimitSpec{Algorithm: SlidingWindow, Rate: Rate{100, time.Second}})
	for client := range 50 {
		admitted(l, numbered(client), 100, start)
		got := inParallel(200, func(worker int) bool {
			return l.Take(numbered(client), start.Add(time.Duration(999+worker%2*496)*time.Millisecond)).Admitted()
		})
		want(t, "admitted just before the middle of the next window", got, 50)
	}
}

func TestDefaultBurst(t *testing.T) {
	table := smallTable(t)
	want(t, "60/m", admitted(table.Limit(LimitSpec{Rate: Rate{60, time.Minute}}), numbered(1), 999, start), 60)
	want(t, "100/s", admitted(table.Limit(LimitSpec{Rate: Rate{100, time.Second}}), numbered(1), 999, start), 200)
	want(t, "3/s", admitted(table.Limit(LimitSpec{Rate: Rate{3, time.Second}}), numbered(1), 999, start), 6)
	want(t, "off", admitted(table.Limit(LimitSpec{}), numbered(1), 999, start), 999)
	for _, algorithm := range algorithms {
		l := table.Limit(LimitSpec{Algorithm: algorithm, Rate: Rate{maxRateCount, time.Second}})
		want(t, "a vast limit", admitted(l, numbered(1), 999, start), 999)
	}
	if err := (LimitSpec{Rate: Rate{1, day}, Burst: 1000}).Check(); err == nil {
		t.Error("a bucket that fills in 1000 days is accepted")
	}
}

func TestWhichSpecsShareCounts(t *testing.T) {
	table, k := smallTable(t), numbered(1)
	spec := LimitSpec{Name: "a", Algorithm: SlidingWindow, Rate: Rate{2, time.Hour}}
	admitted(table.Limit(spec), k, 2, start)
	for _, c := range []struct {
		name   string
		change func(*LimitSpec)
		left   int
	}{
		{"the same", func(*LimitSpec) {}, 0},
		{"a higher count", func(s *LimitSpec) { s.Rate.Count = 5 }, 3},
		{"another name", func(s *LimitSpec) { s.Name = "b" }, 2},
		{"another period", func(s *LimitSpec) { s.Rate.Per = time.Second }, 2},
		{"another algorithm", func(s *LimitSpec) { s.Algorithm = FixedWindow }, 2},
		{"dry-run", func(s *LimitSpec) { s.DryRun = true }, 2},
	} {
		changed := spec
		c.change(&changed)
		want(t, c.name, admitted(table.Limit(changed), k, 9, start), c.left)
	}
}

func TestAnEarlierTimeRefillsNothing(t *testing.T) {
	for _, algorithm := range algorithms {
		l, k := smallTable(t).Limit(LimitSpec{Algorithm: algorithm, Rate: Rate{2, time.Second}}), numbered(1)
		admitted(l, k, 9, start)
		want(t, algorithm.String(), admitted(l, k, 1, start.Add(-10*time.Second))+admitted(l, k, 9, start), 0)
	}
}

func TestRefund(t *testing.T) {
	for _, algorithm := range algorithms {
		l, k := smallTable(t).Limit(exactly(3, algorithm)), numbered(1)
		l.Refund(k, start)
		want(t, "after a refund of nothing", admitted(l, k, 9, start), 3)
		l.Refund(k, start)
		want(t, "after a refund", admitted(l, k, 9, start), 1)
	}
}

func TestHeaderNumbersAndWarning(t *testing.T) {
	l := smallTable(t).Limit(LimitSpec{Algorithm: SlidingWindow, Rate: Rate{5, time.Minute}, WarnAt: 80})
	for i, wanted := range []Decision{
		{Remaining: 4, Reset: 60 * time.Second},
		{Remaining: 3, Reset: 54 * time.Second},
		{Remaining: 2, Reset: 48 * time.Second},
		{Remaining: 1, Reset: 42 * time.Second, Warn: true, First: true},
		{Remaining: 0, Reset: 36 * time.Second, Warn: true},
		{Outcome: Refuse, First: true, Reset: 30 * time.Second, RetryAfter: 30 * time.Second},
		{Outcome: Refuse, Reset: 24 * time.Second, RetryAfter: 24 * time.Second},
	} {
		want(t, fmt.Sprint("request ", i), l.Take(numbered(1), start.Add(time.Duration(i)*6*time.Second)), wanted)
	}
}

func TestARunOfRefusalsHasOneFirstAndFloodsPastTenfold(t *testing.T) {
	l := smallTable(t).Limit(LimitSpec{Rate: Rate{10, time.Second}})
	offer := func(perSecond int, from Instant) (firsts, floods int) {
		for i := range 100 * perSecond {
			d := l.Take(numbered(1), from.Add(time.Duration(i)*time.Second/time.Duration(perSecond)))
			if d.First {
				firsts++
			}
			if d.Flood {
				floods++
			}
		}
		return firsts, floods
	}
	firsts, floods := offer(100, start)
	want(t, "events at tenfold", firsts, 1)
	want(t, "floods at tenfold", floods, 0)
	firsts, floods = offer(200, start.Add(140*time.Second))
	want(t, "events after a pause", firsts, 1)
	if floods < 8900 || floods > 9000 {
		t.Errorf("%d floods in 100 s at twentyfold, want 90 a second", floods)
	}
}

func TestIPv6SiteIsHeldToItsMultiple(t *testing.T) {
	spec := exactly(2, TokenBucket)
	spec.IPv6Sites = true
	table := smallTable(t)
	l := table.Limit(spec)
	in := func(site, n int) Key { return addr(fmt.Sprintf("2001:db8:%x:%x::1", site, n)) }
	total := admitted(l, in(1, 0), 10_000, start)
	want(t, "one flooding address", total, 2)
	for n := 1; n < 3000; n++ {
		total += admitted(l, in(1, n), 1, start)
	}
	want(t, "the whole /48", total, 2*SiteMultiple)
	want(t, "cells used", table.Stats(start).Live, 2*SiteMultiple)
	want(t, "another /48", admitted(l, in(2, 0), 9, start), 2)
	total = 0
	for n := range 1000 {
		total += admitted(l, numbered(n), 1, start)
	}
	want(t, "IPv4 neighbours", total, 1000)
}

func TestInventedValuesBuyNoMoreThanTheirShare(t *testing.T) {
	table := smallTable(t)
	v := table.Values(ValuesSpec{Name: "session", PerAddress: 16, Period: time.Hour})
	client := numbered(1)
	value := func(n int) Key { return TextKey(fmt.Append(nil, n)) }
	own := func(from, to int, now Instant) int {
		return inParallel(to-from, func(n int) bool { return v.Key(client, value(from+n), now) == value(from+n) })
	}
	want(t, "parallel requests with one value", inParallel(100, func(int) bool { return v.Key(client, value(0), start) == value(0) }), 100)
	want(t, "further values", own(1, 500, start), 15)
	want(t, "the same values later", own(0, 500, start.Add(59*time.Minute)), 16)
	want(t, "the rest count as", v.Key(client, value(999), start), client)
	want(t, "from another address", v.Key(numbered(2), value(999), start), value(999))
	want(t, "in the next period", own(0, 1000, start.Add(61*time.Minute)), 16)
}

func TestSlots(t *testing.T) {
	table, k := smallTable(t), numbered(1)
	c := table.Concurrency(ConcurrencySpec{Name: "export", Max: 10})
	for name, acquire := range map[string]func() (Slot, bool){
		"connections": func() (Slot, bool) { return table.AcquireSlot(k, 10, start) },
		"requests":    func() (Slot, bool) { s, d := c.Acquire(k, start); return s, d.Outcome == Pass },
	} {
		for range 20 {
			var slots [200]Slot
			want(t, name, inParallel(len(slots), func(i int) (ok bool) { slots[i], ok = acquire(); return ok }), 10)
			inParallel(len(slots), func(i int) bool { slots[i].Release(); return true })
		}
	}
	want(t, "peek", c.Peek(k, start), Decision{Remaining: 9})
}

func TestTheRequestPathAllocatesNothing(t *testing.T) {
	table := smallTable(t)
	link, err := table.Link()
	if err != nil {
		t.Fatal(err)
	}
	link.SetHealthy(true)
	link.SetNodes(3)
	var limits []*Limit
	for _, algorithm := range algorithms {
		spec := exactly(5, algorithm)
		spec.IPv6Sites, spec.WarnAt = true, 50
		limits = append(limits, table.Limit(spec))
	}
	strict := table.Limit(LimitSpec{Name: "strict", Rate: Rate{5, time.Second}, Sync: Strict})
	risk := table.Risk(RiskSpec{Size: 10, Rate: Rate{1, time.Second}})
	score := table.Score(ScoreSpec{BanTime: time.Minute})
	values := table.Values(ValuesSpec{PerAddress: 2})
	gauge := table.Concurrency(ConcurrencySpec{Max: 1})
	steady, text, n := addr("2001:db8::1"), make([]byte, 300), 0
	var answer Answer
	waker := new(countingWaker)
	allocations := testing.AllocsPerRun(1, func() {
		for range 2000 {
			n++
			now := table.Now()
			for _, k := range []Key{steady, numbered(n)} {
				for _, l := range limits {
					peekAt(l, k, now)
					l.Take(k, now)
					l.Refund(k, now)
					l.TakeUnsynced(k, now)
				}
				strict.Ask(k, now, &answer, waker)
				table.AwaitSync(waker)
				risk.Observe(k, int64(n%30)-1, now)
				risk.Oversize(k, 11, now)
				score.Record(k, Malformed, true, now)
				score.Banned(k, now)
				score.Vouch(k, steady, now)
				values.Key(k, TextKey(text).Join(numbered(n)), now)
				slot, _ := table.AcquireSlot(k, 1, now)
				slot.Release()
				slot, _ = gauge.Acquire(k, now)
				slot.Release()
			}
		}
	})
	want(t, "allocations", allocations, 0)
	link.Close(table.Now())
	want(t, "wakes, once the link has closed", waker.wakes, 2*2*2*2000)
}

type countingWaker struct{ wakes int }

func (w *countingWaker) Wake() { w.wakes++ }

func TestABucketKeepsItsLevelWhenItsTermsChange(t *testing.T) {
	buckets := []Algorithm{TokenBucket, IntervalBucket, LeakyBucket}
	for _, c := range []struct{ spent, burst, left int }{{10, 5, 0}, {10, 25, 15}, {3, 5, 5}, {8, 5, 2}, {3, 25, 22}, {10, 10, 0}} {
		for _, from := range buckets {
			for _, to := range buckets {
				table, k := smallTable(t), numbered(1)
				before, spec := table.Limit(exactly(10, from)), exactly(int64(c.burst), to)
				spec.Rate.Per = day
				before.KeepLevels(start)
				admitted(before, k, c.spent, start)
				after := table.Limit(spec)
				after.KeepLevels(start)
				want(t, fmt.Sprint(c, from, to), admitted(after, k, 99, start), c.left)
				want(t, "a newcomer", admitted(after, numbered(2), 99, start), c.burst)
				before.KeepLevels(start)
				want(t, "on the way back", admitted(before, k, 99, start), min(10-c.spent, max(0, 10-c.burst)))
			}
		}
	}
}

func TestACarriedLevelRefillsAtTheNewRate(t *testing.T) {
	table, k := smallTable(t), addr("2001:db8::1")
	slow := table.Limit(LimitSpec{Rate: Rate{2, day}, IPv6Sites: true})
	slow.KeepLevels(start)
	admitted(slow, k, 9, start)
	fast := table.Limit(LimitSpec{Rate: Rate{1, time.Second}, IPv6Sites: true})
	fast.KeepLevels(start)
	want(t, "at once", admitted(fast, k, 9, start), 0)
	want(t, "used by its site", fast.site.use(k.masked(sitePrefix), start).Used, 2)
	want(t, "a second later", admitted(fast, k, 9, start.Add(time.Second)), 1)
}
