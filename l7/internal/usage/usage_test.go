package usage

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"seawall/counters"
)

// The run is long enough for several changes of unit, and the accounts share no cell.
func TestASketchIsLikeDecayingSums(t *testing.T) {
	const cells = 64
	for seed := range uint64(20) {
		random, now := rand.New(rand.NewPCG(seed, 0)), counters.Instant(1e18)
		sketch := Sketch{Cells: cells, HalfLife: time.Second}
		sketch.Advance(now)
		var model [8]float64
		for range 2000 {
			account, amount := random.Uint64N(8), time.Duration(random.Int64N(3e8)-1e8)
			sketch.Add(account<<32|account, time.Duration(max(float64(amount), -model[account])))
			model[account] = max(model[account]+float64(amount), 0)
			gap, total := time.Duration(random.Int64N(1e9)), 0.0
			now = now.Add(gap)
			sketch.Advance(now)
			for i := range model {
				model[i] *= math.Exp2(-gap.Seconds())
				total += model[i]
			}
			got, want := sketch.Recent(account<<32|account), time.Duration(max(model[account]-total/cells, 0))
			if (got - want).Abs() > time.Microsecond {
				t.Fatalf("seed %d: %v, want %v", seed, got, want)
			}
		}
	}
}

func TestWithdrawTakesBackOnlyWhatIsLeft(t *testing.T) {
	sketch, now := Sketch{Cells: 1 << 16, HalfLife: time.Second}, counters.Instant(1e18)
	sketch.Advance(now)
	sketch.Add(1, time.Second)
	sketch.Advance(now.Add(time.Second))
	sketch.Add(1, time.Second)
	sketch.Withdraw(1, time.Second, time.Second)
	if got := sketch.Recent(1).Round(time.Millisecond); got != time.Second {
		t.Errorf("%v is left, want the second that came later", got)
	}
}
