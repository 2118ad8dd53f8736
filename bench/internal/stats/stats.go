package stats

import (
	"math"
	"slices"
)

// Quantile is the value a share q of the way through the sorted values,
// interpolated between its two neighbours.
func Quantile[T ~int64 | ~float64](values []T, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below := float64(sorted[int(whole)])
	if part == 0 {
		return below
	}
	return below + part*(float64(sorted[int(whole)+1])-below)
}

// Median is the middle value.
func Median[T ~int64 | ~float64](values []T) float64 { return Quantile(values, 0.5) }

// Ratios divides each round's value by the baseline's in the same round, which
// cancels whatever slowed the whole machine at that time.
func Ratios(values, baseline []float64) []float64 {
	ratios := make([]float64, len(values))
	for round := range values {
		ratios[round] = values[round] / baseline[round]
	}
	return ratios
}
