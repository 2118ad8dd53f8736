package stats

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestQuantile(t *testing.T) {
	values := []float64{40, 10, 30, 20}
	for q, want := range map[float64]float64{0: 10, 0.25: 17.5, 0.5: 25, 1: 40} {
		if got := Quantile(values, q); got != want {
			t.Errorf("quantile %v is %v, want %v", q, got, want)
		}
	}
	if values[0] != 40 || !math.IsNaN(Median([]float64{})) {
		t.Error("want the input left alone, and NaN for none")
	}
}

func TestMedianHasHalfOnEachSide(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		values := make([]int64, 1+random.IntN(20))
		for i := range values {
			values[i] = random.Int64N(10)
		}
		median, below, above := Median(values), 0, 0
		for _, v := range values {
			if float64(v) < median {
				below++
			} else if float64(v) > median {
				above++
			}
		}
		if max(below, above) > len(values)/2 {
			t.Fatalf("%v is no median of %v", median, values)
		}
	}
}

func TestRatiosCancelASlowRound(t *testing.T) {
	if got := Ratios([]float64{120, 60, 150}, []float64{100, 50, 100}); !slices.Equal(got, []float64{1.2, 1.2, 1.5}) {
		t.Errorf("got %v", got)
	}
}
