package learn

import (
	"cmp"
	"math"
	"slices"

	"github.com/DataDog/sketches-go/ddsketch"
)

const (
	// accuracy is the relative error of a percentile.
	accuracy = 0.01
	// Outliers are a few clients, beyond a gap above all others, and far above the median.
	outlierGap      = 2.5
	outlierOverHalf = 5
)

// distribution is a sketch of positive values.
type distribution struct {
	sketch *ddsketch.DDSketch
	count  int64
}

// The sketches fail only for an accuracy or a value out of range, and for mixing accuracies.
func (d *distribution) ready() *ddsketch.DDSketch {
	if d.sketch == nil {
		d.sketch, _ = ddsketch.LogUnboundedDenseDDSketch(accuracy)
	}
	return d.sketch
}

func (d *distribution) add(value int64) {
	_ = d.ready().Add(float64(value))
	d.count++
}

func (d *distribution) merge(other *distribution) {
	if other.count > 0 {
		_ = d.ready().MergeWith(other.sketch)
		d.count += other.count
	}
}

// without returns a copy that lacks some values which were added.
func (d *distribution) without(some *distribution) (rest distribution) {
	gone := map[int64]int64{}
	for _, b := range some.bins() {
		gone[b.value] += b.count
	}
	for _, b := range d.bins() {
		count := b.count - min(b.count, gone[b.value])
		gone[b.value] -= b.count - count
		_ = rest.ready().AddWithCount(float64(b.value), float64(count))
		rest.count += count
	}
	return rest
}

type bin struct{ value, count int64 }

func (d *distribution) bins() (bins []bin) {
	d.ready().ForEach(func(value, count float64) bool {
		bins = append(bins, bin{int64(math.Round(value)), int64(count)})
		return false
	})
	slices.SortFunc(bins, func(a, b bin) int { return cmp.Compare(a.value, b.value) })
	return bins
}

// summary is the percentiles of the values that are not outliers.
type summary struct {
	p50, p95, p99, max int64
	// outliers were set aside, and the least of them is outliersFrom.
	outliers, outliersFrom int64
}

// summarize sets the outliers aside. Values up to harmless are never among them.
func (d *distribution) summarize(harmless int64) summary {
	bins := d.bins()
	few, median := min(d.count/5, max(10, d.count*3/100)), summaryOf(bins).p50
	above := d.count
	for i := 1; i < len(bins); i++ {
		above -= bins[i-1].count
		value := bins[i].value
		if above <= few && value >= outlierOverHalf*median && float64(value) > outlierGap*float64(max(bins[i-1].value, harmless)) {
			s := summaryOf(bins[:i])
			s.outliers, s.outliersFrom = above, value
			return s
		}
	}
	return summaryOf(bins)
}

// summarizeUpTo leaves out the values that another distribution has found to be outliers.
func (d *distribution) summarizeUpTo(most int64) summary {
	return summaryOf(slices.DeleteFunc(d.bins(), func(b bin) bool { return b.value > most }))
}

// summaryOf goes by nearest rank, so that with under a hundred values P99 is the largest.
func summaryOf(bins []bin) summary {
	var total int64
	for _, b := range bins {
		total += b.count
	}
	percentile := func(percent int64) int64 {
		rank := (total*percent + 99) / 100
		for _, b := range bins {
			rank -= b.count
			if rank <= 0 {
				return b.value
			}
		}
		return 0
	}
	return summary{p50: percentile(50), p95: percentile(95), p99: percentile(99), max: percentile(100)}
}
