package counters

import (
	"testing"
	"time"
)

// BenchmarkDecisions times one call on a table of the default size. Time moves on 10 µs between calls.
func BenchmarkDecisions(b *testing.B) {
	table := openTable(b, Options{})
	vast := Rate{1_000_000, time.Second}
	bucket, window := table.Limit(LimitSpec{Rate: vast, IPv6Sites: true}), table.Limit(LimitSpec{Rate: vast, Algorithm: SlidingWindow})
	scarce := table.Limit(exactly(2, TokenBucket))
	risk, score := table.Risk(RiskSpec{Size: 1 << 20, Rate: vast}), table.Score(ScoreSpec{})
	now, n := start, 0
	for _, c := range []struct {
		name string
		call func()
	}{
		{"clock", func() { table.Now() }},
		{"bucket", func() { bucket.Take(victim, now) }},
		{"sliding_window", func() { window.Take(victim, now) }},
		{"refusal", func() { scarce.Take(victim, now) }},
		{"joint_rule", func() { risk.Observe(victim, 0, now) }},
		{"ban_check", func() { score.Banned(victim, now) }},
		{"slot_and_release", func() { slot, _ := table.AcquireSlot(victim, 9, now); slot.Release() }},
		{"new_key_in_a_full_table", func() { n++; scarce.Take(numbered(n), now) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				now += 10_000
				c.call()
			}
		})
	}
}
