package counters

import (
	"sync/atomic"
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

// BenchmarkScaling has every core spend a bucket, on 256 keys of its own and then all on one key. Run it with -cpu 1,2.
func BenchmarkScaling(b *testing.B) {
	for _, c := range []struct {
		name        string
		keys, apart int
	}{{"distinct_keys", 256, 256}, {"one_key", 1, 0}} {
		b.Run(c.name, func(b *testing.B) {
			l := openTable(b, Options{}).Limit(LimitSpec{Rate: Rate{100_000_000, time.Second}, Burst: 1 << 40})
			var cores atomic.Int64
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				first := int(cores.Add(1)) * c.apart
				var d Decision
				for i := 0; pb.Next(); i++ {
					if l.TakeInto(&d, numbered(first+i&(c.keys-1)), start); !d.Admitted() {
						b.Error("a refusal updates no count")
						return
					}
				}
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "updates/s")
		})
	}
}
